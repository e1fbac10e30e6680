# Release lines. Each folder in patches/ is an older line: a commit of main plus a patch series.
# See docs/releases.md.

LINES := $(notdir $(patsubst %/pin.yaml,%,$(sort $(wildcard patches/*/pin.yaml))))

ifdef OLDER_LINE

ifeq ($(filter $(OLDER_LINE),$(LINES)),)
$(error LINE=$(LINE) is not a release line; want one of: $(shell scripts/line-of.sh .) $(LINES))
endif

LINE_DIR := .cache/lines/$(OLDER_LINE)
LINE_GOALS := $(filter-out help clean series test-scripts bench-series,$(MAKECMDGOALS))
# The line's tree has no tags, and this checkout's commit decides all that is in it.
VERSION ?= $(shell git describe --tags --match 'v*' --always --dirty 2>/dev/null || echo dev)

.PHONY: on-line $(LINE_GOALS)
$(LINE_GOALS): on-line
	@:

# Binaries go to this bin/ and other output to this dist/, as they do for main.
on-line: series
	@'$(BIN)/series' apply patches/$(OLDER_LINE) --dir $(LINE_DIR)
	@rm -rf $(LINE_DIR)/dist
	$(MAKE) -C $(LINE_DIR) $(LINE_GOALS) LINE= VERSION='$(VERSION)' BIN='$(BIN)' \
		$(foreach name,PREFIX DESTDIR AUTOSCALER,$(if $($(name)),$(name)='$(abspath $($(name)))'))
	@if [[ -d $(LINE_DIR)/dist ]]; then mkdir -p dist && cp -R $(LINE_DIR)/dist/. dist/; fi

else

.PHONY: list-lines check-lines verify-lines test-lines versions check-versions
list-lines: ## Print the older release lines
	@echo $(LINES)

# No line builds or ships these, so a change to them need not reach one.
NOT_IN_A_LINE := patches VERSIONS.md docs README.md CONTRIBUTING.md SECURITY.md .github .ci

check-lines: series ## Fail if an older line lacks a commit or has an older dependency, and does not say why
	@[[ -z '$(LINES)' ]] || '$(BIN)/series' gate $(addprefix patches/,$(LINES)) $(addprefix --ignore=,$(NOT_IN_A_LINE)) || { \
		echo 'To bring every line up to date, run scripts/rebase.sh HEAD and commit. A module is held in line.pins. See docs/releases.md.' >&2; exit 1; }

verify-lines: series ## Check that each older line applies and compiles
	$(if $(LINES),'$(BIN)/series' verify $(addprefix patches/,$(LINES)),@echo 'There is no older line in patches/.')

test-lines: ## Build and test every line, main last
	for line in $(LINES) main; do $(MAKE) build test LINE=$$line; done

versions: series ## Regenerate VERSIONS.md
	SERIES='$(BIN)/series' scripts/versions.sh

check-versions: series ## Fail if VERSIONS.md is stale
	@SERIES='$(BIN)/series' scripts/versions.sh --check

endif
