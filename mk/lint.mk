# Static checks. Their tools are installed at pinned versions, outside the product's go.mod.

GOLANGCI_VERSION := v2.15.0
ACTIONLINT_VERSION := v1.7.12
GOLANGCI := $(CURDIR)/.cache/tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
ACTIONLINT := $(CURDIR)/.cache/tools/actionlint-$(ACTIONLINT_VERSION)/actionlint
GO_MODULES := cluster-autoscaler scripts tools/protogen

$(GOLANGCI):
	$(INSTALL_TOOL) github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(ACTIONLINT):
	$(INSTALL_TOOL) github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)

.PHONY: lint vet lint-go lint-shell lint-workflows check-tidy
lint: vet lint-go lint-shell lint-workflows check-tidy ## Run all static checks (needs shellcheck)

vet:
	for module in $(GO_MODULES); do GOGC=300 go -C $$module vet ./...; done

lint-go: $(GOLANGCI)
	for module in $(GO_MODULES); do (cd $$module && '$(GOLANGCI)' run --config '$(CURDIR)/.golangci.yaml'); done

lint-shell:
	shellcheck .ci/run $(wildcard scripts/*.sh)

lint-workflows: $(ACTIONLINT)
	'$(ACTIONLINT)'

check-tidy:
	for module in $(GO_MODULES); do go -C $$module mod tidy -diff; done
