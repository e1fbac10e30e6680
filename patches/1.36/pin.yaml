version: 1
upstream: ../..
ref: 302e554ca089d30231ff1fd3b5e43caab9a450ae
commit: 302e554ca089d30231ff1fd3b5e43caab9a450ae
regenerate: scripts/repin.sh
check: make build
