# `make help` lists the targets. Each topic has its own file in mk/.

.DEFAULT_GOAL := help
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c

# One set of build settings everywhere, so that all targets and all checkouts share Go's
# build cache. go.work is for editors: each module builds from its own pins.
export CGO_ENABLED := 0
export GOWORK := off
export GOFLAGS := -trimpath -buildvcs=false

BIN := $(CURDIR)/bin
MODULE := tideline.internal/cluster-autoscaler
# Tools are built for a quick install: no debug data, and less garbage collection meanwhile.
INSTALL_TOOL = GOGC=300 GOBIN='$(@D)' go install -ldflags '-s -w'

# With LINE=1.36 on the command line, every goal is made in that release line's own tree.
OLDER_LINE := $(if $(findstring command line,$(origin LINE)),$(filter-out main $(shell scripts/line-of.sh .),$(LINE)))
include $(if $(OLDER_LINE),mk/series.mk mk/lines.mk,$(sort $(wildcard mk/*.mk)))

.PHONY: help clean
help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{ printf "  %-16s %s\n", $$1, $$2 }'

clean: ## Remove what was built
	rm -rf bin dist
