version: 1
upstream: ../..
ref: 27dd3c3895b9b8272e7c0f4ebd1697c624cd4391
commit: 27dd3c3895b9b8272e7c0f4ebd1697c624cd4391
regenerate: scripts/repin.sh
check: make build
