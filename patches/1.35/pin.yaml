version: 1
upstream: ../..
ref: 5138cc7a80a420f67d00938a567650ef004f83be
commit: 5138cc7a80a420f67d00938a567650ef004f83be
regenerate: scripts/repin.sh
check: make build
