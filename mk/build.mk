# The autoscaler binary.

VERSION ?= $(shell git describe --tags --match 'v*' --always --dirty 2>/dev/null || echo dev)
COMMIT ?= $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
# The commit's time, so that one commit always gives the same bytes.
BUILD_TIME ?= $(shell TZ=UTC git log -1 --date=format-local:%Y-%m-%dT%H:%M:%SZ --format=%cd 2>/dev/null || echo unknown)
STAMP = $(MODULE)/internal/version
LDFLAGS = -s -w -X $(STAMP).Version=$(VERSION) -X $(STAMP).Commit=$(COMMIT) -X $(STAMP).BuildTime=$(BUILD_TIME)

.PHONY: build
build: ## Build bin/cluster-autoscaler
	@scripts/compile.sh cluster-autoscaler ./cmd/cluster-autoscaler
	go -C cluster-autoscaler build -ldflags '$(LDFLAGS)' -o $(BIN)/cluster-autoscaler ./cmd/cluster-autoscaler
