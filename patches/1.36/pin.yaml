version: 1
upstream: ../..
ref: 4c368e9a7bf5dac213c313c687e45a5e0f5094f4
commit: 4c368e9a7bf5dac213c313c687e45a5e0f5094f4
regenerate: scripts/repin.sh
check: make build
