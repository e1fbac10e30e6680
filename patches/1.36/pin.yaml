version: 1
upstream: ../..
ref: ac6e469d123b5b3b226d51b44e1e45ded3078646
commit: ac6e469d123b5b3b226d51b44e1e45ded3078646
regenerate: scripts/repin.sh
check: make build
