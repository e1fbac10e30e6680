version: 1
upstream: ../..
ref: a68691ebf76c80c8e4547f7cd03f8a8a798aa815
commit: a68691ebf76c80c8e4547f7cd03f8a8a798aa815
regenerate: scripts/repin.sh
check: make build
