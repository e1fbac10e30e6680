version: 1
upstream: ../..
ref: 382e2880306479db8e68fdc57aa2596d7a730ed4
commit: 382e2880306479db8e68fdc57aa2596d7a730ed4
regenerate: scripts/repin.sh
check: make build
