version: 1
upstream: ../..
ref: 693352afe83a324b823cd4801da86d3ab77f4a7b
commit: 693352afe83a324b823cd4801da86d3ab77f4a7b
regenerate: scripts/repin.sh
check: make build
