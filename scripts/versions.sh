#!/usr/bin/env bash
# Writes VERSIONS.md from go.mod and the release lines. With --check, only fails if it is stale.
set -euo pipefail
shopt -s nullglob inherit_errexit

cd "$(dirname "$0")/.."
series=${SERIES:-bin/series}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Prints the table row of the source tree in $1, whose base is $2 and which has $3 patches.
row() {
	local module=$1/cluster-autoscaler line kubernetes newest sdk
	line=$(scripts/line-of.sh "$1")
	# Without the regenerate command, which needs the network, go.mod still has main's Kubernetes.
	kubernetes=$(cat "$module"/line.pin[s] "$module/go.mod" | tr -d '\r' |
		awk '{ sub(/^require /, "") } $1 == "k8s.io/kubernetes" && !found++ { print $2 }')
	newest=$(sed -n 's/^const newestUpstreamMinor = //p' "$module"/internal/options/*.go)
	sdk=$(awk '{ sub(/^require /, "") } $1 ~ /^github.com\/Azure\/azure-sdk-for-go\// && !/indirect/ {
		sub(/\/v[0-9]+$/, "", $1); sub(/.*\//, "", $1); printf "%s%s %s", (count++ ? ", " : ""), $1, $2 }' "$module/go.mod")
	if [[ -z $kubernetes || -z $newest ]]; then
		echo "versions.sh: the Kubernetes version or newestUpstreamMinor of line $line was not found" >&2
		exit 2
	fi
	echo "| $line | $kubernetes | 1.$((${line#1.} < newest ? ${line#1.} : newest)) | $2 | $3 | $sdk |"
}

page() {
	cat <<-'END'
		# Versions

		<!-- Generated. To update: make versions -->

		The autoscaler embeds the scheduler of one Kubernetes minor, so run the line that matches your cluster.
		[docs/releases.md](docs/releases.md) says how the lines are kept.

		| Line | Kubernetes | Flags of upstream | Base | Patches | Azure SDK |
		|---|---|---|---|---|---|
	END
	row . main 0
	local pins=(patches/*/pin.yaml) at dir tree patches=''
	for ((at = ${#pins[@]} - 1; at >= 0; at--)); do
		dir=${pins[at]%/*} tree=$scratch/$at
		"$series" apply "$dir" --no-regenerate --dir "$tree" -o json >"$tree.json"
		row "$tree" "\`$(sed -n 's/^  "base": "\(.\{12\}\).*/\1/p' "$tree.json")\`" "$(sed -n 's/^  "patches": \([0-9]*\).*/\1/p' "$tree.json")"
		patches+=$'\n'"## ${dir##*/}"$'\n\n'
		for file in "$dir"/*.patch; do
			patches+="- [\`${file##*/}\`](<$file>)"$'\n'
		done
	done
	printf '%s' "$patches"
}

page >"$scratch/VERSIONS.md"
if [[ ${1-} != --check ]]; then
	cp "$scratch/VERSIONS.md" VERSIONS.md
elif ! diff -u VERSIONS.md "$scratch/VERSIONS.md"; then
	echo "VERSIONS.md is stale: run make versions" >&2
	exit 1
fi
