version: 1
upstream: ../..
ref: fb47d960d0cfba936ece617b7653517364da9a8b
commit: fb47d960d0cfba936ece617b7653517364da9a8b
regenerate: scripts/repin.sh
check: make build
