export CGO_ENABLED := 0

.PHONY: build test test-long demo lab lint bench

build: ## bin/fluxstrap
	go build -o bin/fluxstrap ./cmd/fluxstrap

test: ## unit tests, then the end-to-end tests on the lab
	go test ./...
	cd lab && go test -count 1 -p 1 -timeout 60m -parallel 4 ./...

test-long: ## the large matrices
	cd lab && LAB_LONG=1 go test -count 1 -p 1 -timeout 180m -parallel 4 ./scheduler ./e2e

demo: build ## refuse, install, verify and rescue on a small node
	cd lab && go run ./cmd/demo ../bin/fluxstrap

lab: build ## a cluster and a Git host to try bin/fluxstrap on
	cd lab && go run ./cmd/lab

lint: ## go vet and golangci-lint, on both modules
	go vet ./...
	cd lab && go vet ./...
	bin=$$(cd lab && go run ./cmd/conda golangci-lint 2.12.2) && \
		"$$bin/golangci-lint" run && cd lab && "$$bin/golangci-lint" run --config ../.golangci.yaml

bench:
	cd lab && go test -timeout 60m -p 1 -run '^$$' -bench . -benchtime 5x ./e2e ./scale
