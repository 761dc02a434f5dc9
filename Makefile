export CGO_ENABLED := 0
# fluxstrap reads these. A test or the demo must not take the job that runs it for its own.
unexport GITHUB_ACTIONS GITHUB_OUTPUT GITHUB_STEP_SUMMARY GITHUB_SERVER_URL
# golangci-lint 2.12 replays cached findings with the paths of the checkout that they were made in.
# If that checkout is gone, it cannot see their nolint comments. So each checkout has its own cache.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

# The path of a program from conda-forge, in a recipe: $(call conda,NAME,VERSION)
conda = "$$(cd "$(CURDIR)/lab" && go run ./cmd/conda $(1) $(2))/$(1)"
golangci-lint = $(call conda,golangci-lint,2.12.2)
actionlint = $(call conda,actionlint,1.7.12)
shellcheck = $(call conda,shellcheck,0.11.0)
goreleaser = $(call conda,goreleaser,2.11.2)

# make lint runs go vet. Here it would analyse every dependency again, for each way of building.
go-test = go test -vet=off
lab-test = $(go-test) -count 1 -p 1 -parallel 4

# The stories of lab/e2e that make test runs. docs/development/lab.md says how they are chosen.
core-stories = \
	TestRefusalsForLackOfRoom \
	TestRefusalsOfTokens \
	TestInstallOnASmallNode \
	TestInstallWithAToken \
	TestAdoptingWhatTheFluxCLIInstalled \
	TestAnInstallThatAnEarlierVersionMade \
	TestPullRequests \
	TestPassingFaultsAreRiddenOut \
	TestAnInterruptSaysWhereThingsStand \
	TestNoDataIsLostWithoutApproval \
	TestBeyondTheRoot \
	TestRescue
core-pattern = ^($(subst $() ,|,$(strip $(core-stories))))$$

.PHONY: build test test-lab test-race test-long test-release demo lab lint lint-workflows snapshot release bench bench-parts

build: ## bin/fluxstrap
	go build -o bin/fluxstrap ./cmd/fluxstrap

test: ## the unit tests, and the core stories on the lab
	$(go-test) ./...
	cd lab && $(lab-test) -timeout 30m -run '$(core-pattern)' ./e2e

test-lab: test ## every story once, and the comparisons with the real programs
	cd lab && $(lab-test) -timeout 60m -skip '$(core-pattern)' ./...

test-long: ## the slow stories, the large matrices, many random seeds, and a kill at every write
	cd lab && LAB_LONG=1 $(lab-test) -timeout 300m ./scheduler ./impact ./sops ./startup ./e2e

test-race: ## unit tests with the race detector, which needs a C compiler
	CGO_ENABLED=1 $(go-test) -race -timeout 30m ./...

test-release: snapshot ## look inside dist/, and run its binary and one from go install on the lab
	go mod download
	cd lab && go test -count 1 -timeout 60m -tags snapshot -run '^TestRelease' ./e2e

demo: build ## refuse, install, verify and rescue on a small node; start a node with no network
	cd lab && go run ./cmd/demo ../bin/fluxstrap

lab: build ## a cluster and a Git host to try bin/fluxstrap on
	cd lab && go run ./cmd/lab

lint: lint-workflows ## go vet and golangci-lint, on both modules
	for story in $(core-stories); do \
		grep -q "^func $$story(" lab/e2e/*_test.go || { echo "the core story $$story is not in lab/e2e" >&2; exit 1; }; \
	done
	go vet ./...
	cd lab && go vet -tags snapshot ./...
	$(golangci-lint) run
	cd lab && $(golangci-lint) run --config ../.golangci.yaml --build-tags snapshot

lint-workflows: ## the workflows, the example workflow and the shell scripts
	$(actionlint) -shellcheck $(shellcheck) .github/workflows/*.yaml docs/example-workflow.yaml
	$(shellcheck) .ci/run .github/*/*.sh

# goreleaser reads the commit and its date only from a checkout that has a remote, so it is told of one.
snapshot: ## dist/: everything in a release except the image, with nothing published
	GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=remote.origin.url GIT_CONFIG_VALUE_0="file://$(CURDIR)" \
		$(goreleaser) release --snapshot --skip docker --clean --timeout 2h

release: ## publish the tag that is checked out; the release workflow runs this
	$(goreleaser) release --clean --timeout 2h

# BENCH='-baseline /absolute/path' compares with that fluxstrap binary in place of the flux CLI.
bench: build ## fluxstrap against the flux CLI; BENCH='-rows fresh,rerun -pairs 3' measures less
	cd lab && go run ./cmd/bench $(BENCH) ../bin/fluxstrap

bench-parts: ## a refusal, a diagnosis, the controllers' own use, and a cluster of 5,000 nodes
	cd lab && go test -timeout 60m -p 1 -run '^$$' -bench . -benchtime 5x ./e2e ./scale
