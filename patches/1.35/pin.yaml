version: 1
upstream: ../..
ref: b9e6526eb46a2874bcf3a23234554a5da2e83229
commit: b9e6526eb46a2874bcf3a23234554a5da2e83229
regenerate: scripts/repin.sh
check: make build
