# The kubectl plugin. See docs/plugin.md.

PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# Where the archives will be published, for the krew manifest. A release sets both.
PLUGIN_HOME ?= https://tideline.example
PLUGIN_URL ?= $(PLUGIN_HOME)/releases/download/$(VERSION)
PLUGIN_DIST = $(DIST)/plugin
# krew wants a semantic version, which an untagged commit does not have.
PLUGIN_VERSION = $(if $(filter v%,$(VERSION)),$(VERSION),v0.0.0-g$(VERSION))
BUILD_PLUGIN = go -C cluster-autoscaler build -ldflags '$(LDFLAGS)'

define KREW_HEAD
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: tideline
spec:
  version: $(PLUGIN_VERSION)
  homepage: $(PLUGIN_HOME)
  shortDescription: Ask the Tideline autoscaler why, and what if
  description: |
    Asks the running Tideline autoscaler why a pod is pending or a node stays,
    what it would do with your manifests, what it has done, and what that costs.
  platforms:
endef

.PHONY: build-plugin plugin
build-plugin: ## Build bin/kubectl-tideline
	@$(BUILD_PLUGIN) -o '$(BIN)/kubectl-tideline' ./cmd/kubectl-tideline

plugin: export KREW_MANIFEST = $(KREW_HEAD)
plugin: image-tool ## Write the plugin for each system to dist/plugin, with a krew manifest (PLATFORMS=)
	@rm -rf '$(PLUGIN_DIST)' && mkdir -p '$(PLUGIN_DIST)' && echo "$$KREW_MANIFEST" >'$(PLUGIN_DIST)/tideline.yaml'
	@for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/} binary=kubectl-tideline; \
		[[ $$os != windows ]] || binary+=.exe; \
		folder='$(PLUGIN_DIST)'/$$os-$$arch archive=kubectl-tideline-$(VERSION)-$$os-$$arch.tar.gz; \
		GOGC=300 GOOS=$$os GOARCH=$$arch $(BUILD_PLUGIN) -o "$$folder/$$binary" ./cmd/kubectl-tideline; \
		'$(IMAGE_TOOL)' archive '$(PLUGIN_DIST)'/$$archive "$$folder/$$binary" LICENSE; \
		sum=$$(cd '$(PLUGIN_DIST)' && $(SHA256) $$archive | tee -a 'kubectl-tideline-$(VERSION).sha256'); \
		printf '  - selector:\n      matchLabels: {os: %s, arch: %s}\n    uri: %s\n    sha256: "%s"\n    bin: %s\n' \
			$$os $$arch '$(PLUGIN_URL)'/$$archive "$${sum%% *}" $$binary >>'$(PLUGIN_DIST)/tideline.yaml'; \
	done
