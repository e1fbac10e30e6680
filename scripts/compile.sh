#!/usr/bin/env bash
# Compiles the packages that some programs import into Go's build cache, and shows progress.
# Usage: compile.sh MODULE_DIR PACKAGE...
set -euo pipefail

cd "$1"
shift
stale=$(go list -deps -f '{{if and .Stale (ne .Name "main")}}{{.ImportPath}}{{end}}' "$@")
total=$(wc -w <<<"$stale")
if ((total < 50)); then
	exit 0
fi

echo "Compiling $((total)) packages. On two cores that takes about $((total / 250 + 1)) min; later builds take seconds."
count=0
# The compiler otherwise spends a fifth of its time collecting garbage.
# shellcheck disable=SC2086 # One word for each package.
GOGC=off GOMEMLIMIT=1GiB go build -v $stale 2>&1 | while IFS= read -r line; do
	if [[ $line == *[[:space:]]* ]]; then
		echo "$line" >&2
	elif count=$((count + 1)) && [[ -t 1 ]]; then
		printf '\r\033[K  %d of %d  %.60s' "$count" "$total" "$line"
	elif ((count % 100 == 0)); then
		echo "  $count of $((total))"
	fi
done
if [[ -t 1 ]]; then
	printf '\r\033[K'
fi
