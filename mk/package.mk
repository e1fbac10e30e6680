# The image, the release files and installation. See docs/packaging.md.

# One or more of amd64 and arm64, with commas between them.
ARCH := amd64
DIST := $(CURDIR)/dist
PREFIX ?= /usr/local

comma := ,
ARCHES = $(sort $(subst $(comma), ,$(ARCH)))
KUBERNETES_LINE = k8s$(shell scripts/line-of.sh .)
IMAGE_TAG = $(subst +,_,$(VERSION))-$(KUBERNETES_LINE)
# Helm wants a semantic version, which an untagged commit does not have.
CHART_VERSION = $(if $(filter v%,$(VERSION)),$(VERSION:v%=%),0.0.0-g$(VERSION))+$(KUBERNETES_LINE)
STAGE := $(CURDIR)/.cache/image
IMAGE_TOOL := $(STAGE)/image
RELEASE = $(DIST)/$(IMAGE_TAG)
SHA256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)
INSTALL_DIR = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))/bin

ifneq ($(filter push,$(MAKECMDGOALS)),)
$(if $(IMAGE),,$(error make push needs IMAGE=REGISTRY/NAME or IMAGE=REGISTRY/NAME:TAG))
endif

.PHONY: image-tool linux-binaries image push dist install
image-tool:
	@go -C scripts build -o '$(IMAGE_TOOL)' ./cmd/image

# The instruction sets are named, so that the caller's Go settings change no byte.
linux-binaries:
	$(if $(or $(filter-out amd64 arm64,$(ARCHES)),$(if $(ARCHES),,none)),$(error ARCH=$(ARCH): want amd64, arm64 or amd64$(comma)arm64))
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch GOAMD64=v1 GOARM64=v8.0 go -C cluster-autoscaler build -ldflags '$(LDFLAGS)' \
			-o '$(STAGE)'/$$arch/cluster-autoscaler ./cmd/cluster-autoscaler; \
	done

image: image-tool linux-binaries ## Write dist/image.tar (ARCH=amd64,arm64)
	@'$(IMAGE_TOOL)' build --out '$(DIST)/image.tar' --tag '$(IMAGE_TAG)' --version '$(VERSION)' --commit '$(COMMIT)' \
		--created '$(BUILD_TIME)' --license LICENSE $(foreach arch,$(ARCHES),'$(STAGE)/$(arch)/cluster-autoscaler')

push: image ## Build the image and push it (IMAGE=REGISTRY/NAME[:TAG])
	@'$(IMAGE_TOOL)' push '$(DIST)/image.tar' '$(IMAGE)'

dist: image helm ## Write the image, binary archives, chart and checksums of a release
	rm -rf '$(RELEASE)' && mkdir -p '$(RELEASE)'
	cp '$(DIST)/image.tar' '$(RELEASE)/tideline-$(IMAGE_TAG)-image.tar'
	for arch in $(ARCHES); do \
		'$(IMAGE_TOOL)' archive '$(RELEASE)/tideline-$(IMAGE_TAG)'-linux-$$arch.tar.gz '$(STAGE)'/$$arch/cluster-autoscaler LICENSE; \
	done
	'$(HELM)' package $(CHART) --version '$(CHART_VERSION)' --app-version '$(IMAGE_TAG)' --destination '$(RELEASE)'
	cd '$(RELEASE)' && $(SHA256) *.tar *gz >'tideline-$(IMAGE_TAG).sha256'

install: build build-plugin series ## Install cluster-autoscaler, the kubectl plugin and series (PREFIX=/usr/local, DESTDIR=)
	mkdir -p '$(INSTALL_DIR)'
	install -m 0755 '$(BIN)/cluster-autoscaler' '$(BIN)/kubectl-tideline' '$(BIN)/series' '$(INSTALL_DIR)'
	ln -sf kubectl-tideline '$(INSTALL_DIR)/kubectl_complete-tideline'
