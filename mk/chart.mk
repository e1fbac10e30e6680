# The Helm chart. See docs/chart.md.

CHART := charts/cluster-autoscaler
HELM_VERSION := v4.3.2
HELM ?= $(CURDIR)/.cache/tools/helm-$(HELM_VERSION)/helm

TEST_ENV += HELM='$(HELM)'
TEST_TOOLS += helm

$(CURDIR)/.cache/tools/helm-$(HELM_VERSION)/helm:
	$(INSTALL_TOOL) helm.sh/helm/v4/cmd/helm@$(HELM_VERSION)

.PHONY: helm test-chart chart-docs
helm: $(filter $(CURDIR)/%,$(HELM)) ## Install the pinned Helm in .cache/tools

test-chart: helm ## Render the chart and its examples, and check what comes out
	HELM='$(HELM)' go -C cluster-autoscaler test -vet=off ./test/chart

chart-docs: ## Generate the values schema and reference from values.yaml
	UPDATE_DOCS=1 go -C cluster-autoscaler test -vet=off -count=1 -run TestGeneratedFilesAreCurrent ./test/chart
