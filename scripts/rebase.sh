#!/usr/bin/env bash
# Moves every release line to a commit of main, writes the per-release diffs and a summary to
# dist/, and regenerates VERSIONS.md. After resolving a conflict, run it again.
# Usage: rebase.sh [--dry-run | --no-check] COMMIT
# Exit codes: 0 done, 1 a conflict or a failed check, 2 an error.
set -euo pipefail
shopt -s nullglob

cd "$(dirname "$0")/.."
options=()
if [[ ${1-} == --dry-run || ${1-} == --no-check ]]; then
	options=("$1")
	shift
fi
if (($# != 1)); then
	echo "Usage: scripts/rebase.sh [--dry-run | --no-check] COMMIT" >&2
	exit 2
fi
# A hash, since a pin that named the branch would be refused as soon as that moved.
if ! commit=$(git rev-parse --quiet --verify --end-of-options "$1^{commit}"); then
	echo "rebase.sh: unknown commit: $1" >&2
	exit 2
fi
if [[ -z ${SERIES-} ]]; then
	make --no-print-directory series || exit 2
	export SERIES=$PWD/bin/series
fi

lines=()
for pin in patches/*/pin.yaml; do
	lines+=("${pin%/*}")
done
if ((${#lines[@]} == 0)); then
	echo "rebase.sh: there is no release line in patches/" >&2
	exit 2
fi

summary=dist/rebase.md
mkdir -p dist
: >"$summary"
worst=0
# Runs a series command, and adds its report to the summary.
report() {
	local code=0
	"$SERIES" "$@" -o markdown | tee -a "$summary" || code=$?
	echo | tee -a "$summary"
	worst=$((code > worst ? code : worst))
}

# One line's conflict does not hold up the others.
for line in "${lines[@]}"; do
	report rebase "$line" --onto "$commit" "${options[@]}"
done
if [[ ${options[0]-} != --dry-run ]]; then
	rm -rf dist/diffs
	((worst > 0)) || report diff "${lines[@]}" --out dist/diffs
	scripts/versions.sh || worst=2
fi
exit "$worst"
