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

include $(sort $(wildcard mk/*.mk))

.PHONY: help clean
help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{ printf "  %-16s %s\n", $$1, $$2 }'

clean: ## Remove what was built
	rm -rf bin dist
