version: 1
upstream: ../..
ref: 08f1bd5fa34454c1deb4745e06cc5968b799dcbf
commit: 08f1bd5fa34454c1deb4745e06cc5968b799dcbf
regenerate: scripts/repin.sh
check: make build
