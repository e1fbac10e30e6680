# What a release is made of, and whether any of it is known to be vulnerable. See docs/packaging.md.

CYCLONEDX_VERSION := v1.10.0
GOVULNCHECK_VERSION := v1.10.0
CYCLONEDX := $(CURDIR)/.cache/tools/cyclonedx-gomod-$(CYCLONEDX_VERSION)/cyclonedx-gomod
GOVULNCHECK := $(CURDIR)/.cache/tools/govulncheck-$(GOVULNCHECK_VERSION)/govulncheck

$(CYCLONEDX):
	$(INSTALL_TOOL) github.com/CycloneDX/cyclonedx-gomod/cmd/cyclonedx-gomod@$(CYCLONEDX_VERSION)

$(GOVULNCHECK):
	$(INSTALL_TOOL) golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION)

.PHONY: sbom vulncheck
# Each list is read from the binary that ships, so it names no module that was not linked.
sbom: $(CYCLONEDX) ## Write a CycloneDX SBOM beside each archive in dist/
	@mkdir -p '$(DIST)'; archives=$$(find '$(DIST)' -name '*.tar.gz'); \
	[[ -n $$archives ]] || { echo 'There is no archive in dist/: run make dist or make plugin first.' >&2; exit 1; }; \
	unpacked=$$(mktemp -d); trap 'rm -rf "$$unpacked"' EXIT; \
	while read -r archive; do \
		rm -f "$$unpacked"/*; tar -xzf "$$archive" -C "$$unpacked" --exclude LICENSE; \
		'$(CYCLONEDX)' bin -json -noserial -notimestamp -std -version '$(PLUGIN_VERSION)' -output "$${archive%.tar.gz}.cdx.json" "$$unpacked"/*; \
		echo "Wrote $${archive%.tar.gz}.cdx.json"; \
	done <<<"$$archives"

vulncheck: $(GOVULNCHECK) ## Fail if the shipped programs call code with a known vulnerability (needs the network)
	'$(GOVULNCHECK)' -C cluster-autoscaler $(if $(VULNDB),-db '$(VULNDB)') ./cmd/cluster-autoscaler ./cmd/kubectl-tideline
