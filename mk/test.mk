# Tests and benchmarks. Other topics add what their tests need to TEST_ENV and TEST_TOOLS.

GO_TEST = $(SANDBOX_ENV) $(TEST_ENV) go -C cluster-autoscaler test -vet=off

.PHONY: test test-tools test-unit test-race soak bench-decide bench-shapes docs
test-tools: sandbox-binaries $(TEST_TOOLS)

# Go's test cache does not see that the binaries in bin/ have changed, so it is not used.
test: test-tools test-scripts ## Run all tests, end-to-end ones too
	$(GO_TEST) -count=1 -timeout 30m ./...

test-unit: ## Run the tests that need no server
	go -C cluster-autoscaler test -vet=off -short ./...

# The race detector needs cgo, and so a C compiler and a build cache of its own. It runs where
# goroutines are started, which covers the packages that those call.
WITH_GOROUTINES = $(shell cd cluster-autoscaler && grep -rlE --include='*.go' --exclude='*_test.go' '^\s*go |\.Go[^a-zA-Z]' internal | sed 's|\(.*\)/.*|./\1|' | sort -u)
RACE_TEST = CGO_ENABLED=1 go -C cluster-autoscaler test -vet=off -short -race -timeout 30m
test-race: ## Run the packages with goroutines, and the simulation, under the race detector
	$(RACE_TEST) $(WITH_GOROUTINES) ./test/armsim
	$(RACE_TEST) ./test/simulation -seeds=40

SEEDS ?= 50000
FIRST_SEED ?= 0
soak: ## Simulate the whole loop under faults (SEEDS=50000, FIRST_SEED=0)
	go -C cluster-autoscaler test -vet=off -count=1 -timeout 3h ./test/simulation -seeds=$(SEEDS) -first-seed=$(FIRST_SEED)

bench-decide: ## Benchmark deciding alone, up to 5,000 nodes
	go -C cluster-autoscaler test -vet=off -run '^$$' -bench . -skip BenchmarkShapes ./internal/decide

bench-shapes: ## Measure how deciding grows on each kind of workload (SHAPES=a regular expression)
	go -C cluster-autoscaler test -vet=off -timeout 2h -run '^$$' -bench 'BenchmarkShapes/$(SHAPES)' -benchtime 1x ./internal/decide

docs: ## Regenerate the reference pages of docs/
	UPDATE_DOCS=1 go -C cluster-autoscaler test -vet=off -count=1 -run TestReferenceIsCurrent ./internal/options ./internal/api/why ./internal/report/...
