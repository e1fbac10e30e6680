version: 1
upstream: ../..
ref: f0dacf5056fdc422adbccc495ede8c1e94e9ff60
commit: f0dacf5056fdc422adbccc495ede8c1e94e9ff60
regenerate: scripts/repin.sh
check: make build
