version: 1
upstream: ../..
ref: 2c1b7efdfaf9f155e35a6000cc8edefa1be245c2
commit: 2c1b7efdfaf9f155e35a6000cc8edefa1be245c2
regenerate: scripts/repin.sh
check: make build
