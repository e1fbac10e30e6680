version: 1
upstream: ../..
ref: a7e164c898841c8ec0365066ac46ef73df740d0f
commit: a7e164c898841c8ec0365066ac46ef73df740d0f
regenerate: scripts/repin.sh
check: make build
