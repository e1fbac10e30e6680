version: 1
upstream: ../..
ref: 0c06bdbfda92102722db8090ee904f562cea7e5a
commit: 0c06bdbfda92102722db8090ee904f562cea7e5a
regenerate: scripts/repin.sh
check: make build
