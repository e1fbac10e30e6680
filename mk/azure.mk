# The suite for a real cluster. See docs/testing-on-azure.md.

.PHONY: test-azure
test-azure: ## Scale a node group of your own cluster up and down, after asking

ifeq ($(value TEST_AZURE_KUBECONFIG)$(value TEST_AZURE_CONTEXT)$(value TEST_AZURE_NODE_GROUP),)
test-azure:
	@echo 'make test-azure is off. To turn it on, set TEST_AZURE_KUBECONFIG, TEST_AZURE_CONTEXT and TEST_AZURE_NODE_GROUP,'
	@echo 'besides the Azure variables. See docs/testing-on-azure.md.'
else
# With exec, a signal that make passes on reaches the suite, which then cleans up.
test-azure: $(if $(AUTOSCALER),,build)
	@go -C cluster-autoscaler build -ldflags '-s -w' -o '$(BIN)/test-azure' ./test/azure
	@AUTOSCALER="$${AUTOSCALER:-$(BIN)/cluster-autoscaler}" exec '$(BIN)/test-azure'
endif
