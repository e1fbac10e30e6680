# Tests and benchmarks. Other topics add what their tests need to TEST_ENV and TEST_TOOLS.

GO_TEST = $(SANDBOX_ENV) $(TEST_ENV) go -C cluster-autoscaler test -vet=off

.PHONY: test test-tools test-unit test-race soak bench-decide
test-tools: sandbox-binaries $(TEST_TOOLS)

test: test-tools test-scripts ## Run all tests, end-to-end ones too
	$(GO_TEST) -timeout 30m ./...

test-unit: ## Run the tests that need no server
	go -C cluster-autoscaler test -vet=off -short ./...

# The race detector needs cgo, and so a C compiler and a build cache of its own.
test-race: ## Run the tests that need no server under the race detector
	CGO_ENABLED=1 go -C cluster-autoscaler test -vet=off -short -race -timeout 30m ./internal/... ./test/armsim ./test/simulation

SEEDS ?= 10000
FIRST_SEED ?= 0
soak: ## Simulate the whole loop under faults (SEEDS=10000, FIRST_SEED=0)
	go -C cluster-autoscaler test -vet=off -count=1 -timeout 3h ./test/simulation -seeds=$(SEEDS) -first-seed=$(FIRST_SEED)

bench-decide: ## Benchmark deciding alone, up to 5,000 nodes
	go -C cluster-autoscaler test -vet=off -run '^$$' -bench . ./internal/decide
