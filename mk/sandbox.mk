# The sandbox: a real control plane and a simulated Azure on loopback. See docs/sandbox.md.

# AUTOSCALER=path runs that binary in place of the one that `make build` writes.
# With MODE=provider it reaches Azure through ours, which then cannot stand in for it.
SANDBOX_ENV = CONTROLPLANE='$(BIN)/controlplane' PROVIDER='$(BIN)/cluster-autoscaler' PLUGIN='$(BIN)/kubectl-tideline' \
	AUTOSCALER='$(if $(AUTOSCALER),$(abspath $(AUTOSCALER)),$(if $(MODE),,$(BIN)/cluster-autoscaler))'
SANDBOX_NEEDS_OURS = $(or $(MODE),$(if $(AUTOSCALER),,yes))

.PHONY: sandbox-packages sandbox-binaries demo sandbox picture bench bench-cost

# Compiles what the binaries need, with a count, because the first time takes minutes.
sandbox-packages:
	@scripts/compile.sh cluster-autoscaler ./test/controlplane ./cmd/sandbox ./cmd/kubectl-tideline $(if $(SANDBOX_NEEDS_OURS),./cmd/cluster-autoscaler)

sandbox-binaries: sandbox-packages $(if $(SANDBOX_NEEDS_OURS),build) build-plugin
	@go -C cluster-autoscaler build -ldflags '-s -w' -o '$(BIN)/' ./test/controlplane ./cmd/sandbox

demo: sandbox-binaries ## Watch a cluster grow and shrink (AUTOSCALER=, MODE=provider, ARGS=)
	@$(SANDBOX_ENV) '$(BIN)/sandbox' demo --mode='$(MODE)' -- $(ARGS)

sandbox: sandbox-binaries ## Run a cluster for your own manifests, until Ctrl-C
	@$(SANDBOX_ENV) '$(BIN)/sandbox' up --mode='$(MODE)' -- $(ARGS)

picture: sandbox-binaries ## Draw the README's picture of the live view
	@$(SANDBOX_ENV) TZ=UTC '$(BIN)/sandbox' picture --file=docs/watch.svg

bench: sandbox-binaries ## Measure the binary on large clusters (CASES=, SCALE=, AUTOSCALER=, ARGS=)
	@$(SANDBOX_ENV) '$(BIN)/sandbox' bench --cases='$(CASES)' --scale='$(or $(SCALE),1)' -- $(ARGS)

bench-cost: sandbox-binaries ## Measure what seeded days cost (DAYS=5, DAY=15m, PARALLEL=10, AUTOSCALER=, ARGS=)
	@$(SANDBOX_ENV) '$(BIN)/sandbox' bench-cost --seeds='$(or $(DAYS),5)' --day='$(or $(DAY),15m)' --parallel='$(or $(PARALLEL),10)' -- $(ARGS)
