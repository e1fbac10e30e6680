version: 1
upstream: ../..
ref: 23951109c3544567570e7b7c41fd693a1bbaa42d
commit: 23951109c3544567570e7b7c41fd693a1bbaa42d
regenerate: scripts/repin.sh
check: make build
