# The sandbox: a real control plane and a simulated Azure on loopback. See docs/sandbox.md.

# AUTOSCALER=path runs that binary in place of the one that `make build` writes.
SANDBOX_ENV = CONTROLPLANE='$(BIN)/controlplane' AUTOSCALER='$(if $(AUTOSCALER),$(abspath $(AUTOSCALER)),$(BIN)/cluster-autoscaler)'

.PHONY: sandbox-packages sandbox-binaries demo sandbox bench

# Compiles what the binaries need, with a count, because the first time takes minutes.
sandbox-packages:
	@scripts/compile.sh cluster-autoscaler ./test/controlplane ./cmd/sandbox $(if $(AUTOSCALER),,./cmd/cluster-autoscaler)

sandbox-binaries: sandbox-packages $(if $(AUTOSCALER),,build)
	@go -C cluster-autoscaler build -ldflags '-s -w' -o '$(BIN)/' ./test/controlplane ./cmd/sandbox

demo: sandbox-binaries ## Watch a cluster grow and shrink
	@$(SANDBOX_ENV) '$(BIN)/sandbox' demo -- $(ARGS)

sandbox: sandbox-binaries ## Run a cluster for your own manifests, until Ctrl-C
	@$(SANDBOX_ENV) '$(BIN)/sandbox' up -- $(ARGS)

bench: sandbox-binaries ## Measure the binary on large clusters (CASES=, SCALE=, AUTOSCALER=, ARGS=)
	@$(SANDBOX_ENV) '$(BIN)/sandbox' bench --cases='$(CASES)' --scale='$(or $(SCALE),1)' -- $(ARGS)
