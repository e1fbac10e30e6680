version: 1
upstream: ../..
ref: 1a457efaf015c378fac32668c7c36881fabb6dfd
commit: 1a457efaf015c378fac32668c7c36881fabb6dfd
regenerate: scripts/repin.sh
check: make build
