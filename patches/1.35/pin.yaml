version: 1
upstream: ../..
ref: a5b80a5552a7431d01288b1ab038a6aecbdb0474
commit: a5b80a5552a7431d01288b1ab038a6aecbdb0474
regenerate: scripts/repin.sh
check: make build
