version: 1
upstream: ../..
ref: a58fe8a81359b60b128b58a371bf5bf51f41748e
commit: a58fe8a81359b60b128b58a371bf5bf51f41748e
regenerate: scripts/repin.sh
check: make build
