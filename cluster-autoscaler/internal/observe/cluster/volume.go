package cluster

import (
	"slices"
	"strings"
)

var nodeSuffixes = []string{"node", "nodename", "node-name", "nodeid", "node-id", "hostname"}

// NamesNode reports whether a label, annotation or volume attribute is named like one whose value
// stands for one node. Each storage driver has a key of its own for that.
func NamesNode(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(nodeSuffixes, func(suffix string) bool { return strings.HasSuffix(key, suffix) })
}
