# The mock of the Azure provider's backends, which is committed. Only tests import it.

MOCKGEN_VERSION := v1.6.0
MOCKGEN := $(CURDIR)/.cache/tools/mockgen-$(MOCKGEN_VERSION)/mockgen
BACKEND_MOCK := $(CURDIR)/cluster-autoscaler/test/mockbackend/backend.go
GENERATE_MOCK = cd cluster-autoscaler && '$(MOCKGEN)' -source internal/cloud/azure/backend/backend.go -package mockbackend

$(MOCKGEN):
	$(INSTALL_TOOL) github.com/golang/mock/mockgen@$(MOCKGEN_VERSION)

.PHONY: mocks mocks-check
mocks: $(MOCKGEN) ## Generate the mock of the Azure backends
	$(GENERATE_MOCK) -destination '$(BACKEND_MOCK)'

# Blank lines do not count, since goimports adds one between the groups of imports.
mocks-check: $(MOCKGEN) ## Fail if that mock is stale
	@$(GENERATE_MOCK) | diff -B '$(BACKEND_MOCK)' - || \
		{ echo 'The generated mock is stale: run make mocks.' >&2; exit 1; }
