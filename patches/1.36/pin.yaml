version: 1
upstream: ../..
ref: 83cebbbb3c05cf37d5b66e05c1c3d8b7a3748495
commit: 83cebbbb3c05cf37d5b66e05c1c3d8b7a3748495
regenerate: scripts/repin.sh
check: make build
