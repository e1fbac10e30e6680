version: 1
upstream: ../..
ref: 87b77d2e3f97adee86b56fdddd97ac18ac5b8f96
commit: 87b77d2e3f97adee86b56fdddd97ac18ac5b8f96
regenerate: scripts/repin.sh
check: make build
