version: 1
upstream: ../..
ref: 4b236007738db29cdf5cb878a9e665b9f8d578f2
commit: 4b236007738db29cdf5cb878a9e665b9f8d578f2
regenerate: scripts/repin.sh
check: make build
