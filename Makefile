export CGO_ENABLED := 0

.PHONY: build test test-long demo lab lint bench

build: ## bin/fluxstrap
	go build -o bin/fluxstrap ./cmd/fluxstrap

test: ## unit tests, then the end-to-end tests on the lab
	go test ./...
	cd lab && go test -p 1 -timeout 60m -parallel 4 ./...

test-long: ## the large matrices
	cd lab && go test -timeout 180m -parallel 4 ./e2e -long

demo: build ## refuse, install, verify and rescue on a small node
	cd lab && go run ./cmd/demo ../bin/fluxstrap

lab: build ## a cluster and a Git host to try bin/fluxstrap on
	cd lab && go run ./cmd/lab

lint:
	go vet ./...
	golangci-lint run
	cd lab && go vet ./... && golangci-lint run --config ../.golangci.yaml

bench:
	cd lab && go test -timeout 60m ./e2e -run '^$$' -bench . -benchtime 5x
