#!/usr/bin/env bash
# Rewrites go.mod and go.sum for the Kubernetes release in cluster-autoscaler/line.pins. It is the
# regenerate command of each older line. Only a line's patch adds that file, and no patch needs
# to touch go.mod, so a dependency change on main cannot conflict.
#
# Each row of line.pins is "MODULE VERSION". k8s.io/kubernetes is required; any other row holds
# that module at that version.
set -euo pipefail

cd "$(dirname "$0")/../cluster-autoscaler"
export GOWORK=off GOFLAGS=-mod=mod

fail() {
	echo "repin.sh: $*" >&2
	exit 2
}

[[ -f line.pins ]] || fail "cluster-autoscaler/line.pins is missing; a line's first patch adds it"
pins=$(LC_ALL=C tr -d '\000\r\357\273\277\376\377' <line.pins | sed 's/#.*//' | awk NF)
bad=$(awk 'NF != 2 || $2 !~ /^v[0-9]/' <<<"$pins")
[[ -z $bad ]] || fail "line.pins: want MODULE VERSION, not: $bad"
release=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' <<<"$pins")
[[ $release =~ ^v1\.[0-9]+\.[0-9]+$ ]] || fail "line.pins: want one row like: k8s.io/kubernetes v1.36.3"
line=$(../scripts/line-of.sh ..)
[[ $release == "v$line".* ]] || fail "line.pins has $release, but KubernetesMinor in internal/options/line.go says $line"

# Prints "MODULE VERSION direct|indirect" for each requirement of a go.mod.
requirements() {
	awk '/^require \($/ { block = 1; next } /^\)/ { block = 0 }
		sub(/^require /, "") || block && $2 ~ /^v/ { print $1, $2, (/\/\/ indirect/ ? "indirect" : "direct") }' "$1"
}

theirs=$(cd / && go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@$release")
edits=()
# What is dropped comes back from go mod tidy, at the version that this Kubernetes asks for.
while read -r module _ kind; do
	if [[ $kind == indirect || $module == k8s.io/* || $module == go.etcd.io/* ]]; then
		edits+=("-droprequire=$module")
	fi
done < <(requirements go.mod)
while read -r module; do
	edits+=("-dropreplace=$module")
done < <(awk '{ sub(/^replace /, "") } $1 ~ /^k8s\.io\// && $2 == "=>" { print $1 }' go.mod)
edits+=("-require=k8s.io/kubernetes@$release")

# Kubernetes keeps its own modules in its tree, and names them at v0.0.0.
staging=v0.${release#v1.}
while read -r module; do
	edits+=("-replace=$module=$module@$staging")
done < <(awk '$2 == "=>" && $3 ~ /^\.\/staging\// { print $1 }' "$theirs")
# These are developed in step with it, so nothing else that we require may raise them.
while read -r module version _; do
	if [[ $module == k8s.io/kube-openapi || $module == k8s.io/utils || $module == k8s.io/klog/v2 || $module == sigs.k8s.io/structured-merge-diff/* ]]; then
		edits+=("-replace=$module=$module@$version")
	fi
done < <(requirements "$theirs")
while read -r module version; do
	[[ $module == k8s.io/kubernetes ]] || edits+=("-replace=$module=$module@$version")
done <<<"$pins"

go mod edit "${edits[@]}"
go mod tidy
got=$(go list -m -f '{{.Version}}' k8s.io/kubernetes)
[[ $got == "$release" ]] || fail "another module raises k8s.io/kubernetes to $got; hold that module back in line.pins"
