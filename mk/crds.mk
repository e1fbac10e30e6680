# The definitions and deep copies of the optional resources, which are committed. See docs/node-groups.md.

CONTROLLER_TOOLS_VERSION := v0.23.0
CONTROLLER_GEN := $(CURDIR)/.cache/tools/controller-gen-$(CONTROLLER_TOOLS_VERSION)/controller-gen
CRD_TYPES := $(CURDIR)/cluster-autoscaler/internal/api/v1alpha1
CRD_DIR := $(CURDIR)/charts/cluster-autoscaler/files/crds
generate-crds = cd '$(CRD_TYPES)' && '$(CONTROLLER_GEN)' object crd paths=. output:object:dir="$(1)" output:crd:dir="$(2)"

$(CONTROLLER_GEN):
	$(INSTALL_TOOL) sigs.k8s.io/controller-tools/cmd/controller-gen@$(CONTROLLER_TOOLS_VERSION)

.PHONY: crds crds-check
crds: $(CONTROLLER_GEN) ## Generate the CRDs and their deep copies
	$(call generate-crds,$(CRD_TYPES),$(CRD_DIR))

crds-check: $(CONTROLLER_GEN) ## Fail if those are stale
	@fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	$(call generate-crds,$$fresh,$$fresh/crds); \
	diff -r '$(CRD_DIR)' "$$fresh/crds" && diff zz_generated.deepcopy.go "$$fresh" || \
		{ echo 'The generated CRDs are stale: run make crds.' >&2; exit 1; }
