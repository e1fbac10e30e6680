version: 1
upstream: ../..
ref: 718de43121df0cc658ebfcdabeff33ddf21255ed
commit: 718de43121df0cc658ebfcdabeff33ddf21255ed
regenerate: scripts/repin.sh
check: make build
