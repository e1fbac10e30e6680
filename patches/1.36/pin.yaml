version: 1
upstream: ../..
ref: 4e60bf1062d9506003cc6686aaa8420edef69fb5
commit: 4e60bf1062d9506003cc6686aaa8420edef69fb5
regenerate: scripts/repin.sh
check: make build
