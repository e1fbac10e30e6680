#!/usr/bin/env bash
# Prints the release line of a source tree, such as 1.37.
# Usage: line-of.sh ROOT
set -euo pipefail

file=$1/cluster-autoscaler/internal/options/line.go
sed -n 's/^const KubernetesMinor = \([0-9][0-9]*\).*/1.\1/p' "$file" | grep . || {
	echo "line-of.sh: $file does not set KubernetesMinor" >&2
	exit 2
}
