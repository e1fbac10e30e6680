version: 1
upstream: ../..
ref: d5e15d4b9d838d7bef3a7f8271f5be2b23a3c45e
commit: d5e15d4b9d838d7bef3a7f8271f5be2b23a3c45e
regenerate: scripts/repin.sh
check: make build
