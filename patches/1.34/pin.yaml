version: 1
upstream: ../..
ref: a33c1c699f60d70c774b56b90553b184f5006c33
commit: a33c1c699f60d70c774b56b90553b184f5006c33
regenerate: scripts/adapt-to-1.34.sh && scripts/repin.sh
check: make build
