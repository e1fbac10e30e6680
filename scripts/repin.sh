#!/usr/bin/env bash
# Rewrites go.mod and go.sum for the Kubernetes release in cluster-autoscaler/line.pins. It is the
# regenerate command of each older line. Only a line's patch adds that file, and no patch needs
# to touch go.mod, so a dependency change on main cannot conflict.
#
# Every module keeps main's version, but for Kubernetes, what is developed in step with it, and the
# rows of line.pins. A row is "MODULE VERSION # WHY", and k8s.io/kubernetes needs one.
set -euo pipefail

cd "$(dirname "$0")/../cluster-autoscaler"
export GOWORK=off GOFLAGS=-mod=mod

fail() {
	echo "repin.sh: $*" >&2
	exit 2
}

[[ -f line.pins ]] || fail "cluster-autoscaler/line.pins is missing; a line's first patch adds it"
pins=$(LC_ALL=C tr -d '\000\r\357\273\277\376\377' <line.pins | awk '{ sub(/#/, " # ") } NF && $1 != "#"')
bad=$(awk '$2 !~ /^v[0-9]/ || NF > 2 && $3 != "#"' <<<"$pins")
[[ -z $bad ]] || fail "line.pins: want MODULE VERSION, not: $bad"
bad=$(awk '$1 ~ /^(google\.golang\.org\/grpc|golang\.org\/x\/(net|crypto|sys|text|oauth2))$/ { print $1 }' <<<"$pins")
[[ -z $bad ]] || fail "line.pins: no line may hold $bad, which must get main's security fixes; patch the code that needs the old version"
release=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' <<<"$pins")
[[ $release =~ ^v1\.[0-9]+\.[0-9]+$ ]] || fail "line.pins: want one row like: k8s.io/kubernetes v1.36.3"
line=$(../scripts/line-of.sh ..)
[[ $release == "v$line".* ]] || fail "line.pins has $release, but KubernetesMinor in internal/options/line.go says $line"

# Prints "MODULE VERSION" for each requirement of a go.mod.
requirements() {
	awk '/^require \($/ { block = 1; next } /^\)/ { block = 0 } sub(/^require /, "") || block && $2 ~ /^v/ { print $1, $2 }' "$1"
}

theirs=$(cd / && go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@$release")
# The rows are "MODULE VERSION # WHY", and the first for a module counts.
held=$({
	echo "k8s.io/kubernetes $release # the line's own minor"
	echo "$pins"
	# Kubernetes keeps its own modules in its tree, and names them at v0.0.0.
	awk -v rest="v0.${release#v1.} # a part of Kubernetes $line" '$2 == "=>" && $3 ~ /^\.\/staging\// { print $1, rest }' "$theirs"
	requirements "$theirs" | awk -v why="# developed in step with Kubernetes $line" \
		'$1 ~ /^(k8s\.io\/(kube-openapi|utils|klog\/v2)$|sigs\.k8s\.io\/structured-merge-diff\/|go\.etcd\.io\/)/ { print $0, why }'
} | awk '!seen[$1]++' | LC_ALL=C sort)

edits=()
# What main replaces in k8s.io is its own Kubernetes, of which an older one may lack some modules.
while read -r module; do
	edits+=("-dropreplace=$module" "-droprequire=$module")
done < <(awk '{ sub(/^replace /, "") } $1 ~ /^k8s\.io\// && $2 == "=>" { print $1 }' go.mod)
required=$(requirements go.mod)
while read -r module version _; do
	edits+=("-dropreplace=$module")
	[[ $'\n'$required != *$'\n'"$module "* ]] || edits+=("-require=$module@$version")
done <<<"$held"
go mod edit "${edits[@]}"
# `series gate` takes the comment as the reason why a module may be older than main's.
awk 'BEGIN { print "replace (" } { $1 = $1 " => " $1; if (NF > 3) $3 = "// held:"; else $3 = ""; print } END { print ")" }' <<<"$held" >>go.mod
go mod tidy
got=$(go list -m -f '{{.Version}}' k8s.io/kubernetes)
[[ $got == "$release" ]] || fail "another module raises k8s.io/kubernetes to $got; hold that module back in line.pins"
