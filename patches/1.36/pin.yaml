version: 1
upstream: ../..
ref: 6d264c2164d135c7acd91798d029afe588d89379
commit: 6d264c2164d135c7acd91798d029afe588d89379
regenerate: scripts/repin.sh
check: make build
