package policy

import (
	"slices"
	"strings"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// IsStartupTaint reports whether a node with that taint is still starting.
func (n *Nodes) IsStartupTaint(key string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return hasPrefix(wellknown.StartupTaintPrefix) || hasPrefix(wellknown.IgnoreTaintPrefix) ||
		slices.Contains(n.StartupTaints, key) || slices.ContainsFunc(n.StartupTaintPrefixes, hasPrefix)
}

// IsStatusTaint reports whether the taint concerns one ready node only.
func (n *Nodes) IsStatusTaint(key string) bool {
	return strings.HasPrefix(key, wellknown.StatusTaintPrefix) || slices.Contains(n.StatusTaints, key)
}
