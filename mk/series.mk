# The patch series tool. It needs nothing of the autoscaler, so it builds in seconds.

.PHONY: series test-scripts bench-series
series: ## Build bin/series, the patch series tool
	@go -C scripts build -o '$(BIN)/series' ./cmd/series

test-scripts: ## Test the series tool and the release scripts
	go -C scripts test ./...

bench-series: ## Compare a long review and the rebase of a large patch with git (needs GNU time)
	go -C scripts test -run '^$$' -bench . -benchtime 5x ./cmd/series
