package consolidate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// keepsAffinity reports whether each preferred term that the one node meets is met by the other too.
func keepsAffinity(preferences cluster.Preferences, from, to *corev1.Node) bool {
	return !slices.ContainsFunc(preferences.Nodes, func(term corev1.PreferredSchedulingTerm) bool {
		selector := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term.Preference}})
		met, _ := selector.Match(from)
		stays, _ := selector.Match(to)
		return met && !stays
	})
}

// checkSpread says which workload that prefers to be spread would lose a zone, or end up on one node.
func (t *trial) checkSpread() *why.Reason {
	checked := map[cluster.Controller]bool{}
	for _, m := range t.moves {
		controller := m.pod.ControllerKey()
		if checked[controller] || controller.Kind == "" || !m.pod.Preferences().Spreads {
			continue
		}
		checked[controller] = true
		zonesBefore, zones, nodes := sets.New[string](), sets.New[string](), sets.New[*fit.Node]()
		running := t.replicasOf(m.pod).onNode
		for node := range running {
			zonesBefore.Insert(cluster.ZoneOf(node.Object))
			// The nodes of other replacements are going too.
			if cluster.FindTaint(node.Object, wellknown.ToBeDeletedTaint) == nil {
				zones.Insert(cluster.ZoneOf(node.Object))
				nodes.Insert(node)
			}
		}
		for node := range t.moved[controller] {
			// A zone that Azure has yet to pick may be one of the others.
			if nodes.Insert(node); t.zones[node] == nil || len(t.zones[node].Group.Zones) == 1 {
				zones.Insert(cluster.ZoneOf(node.Object))
			}
		}
		switch {
		case max(zones.Len(), 1) < zonesBefore.Len():
			return why.Because(why.PreferenceLost, "the pods of %s prefer to be spread, and would be in %d zones in place of %d", m.pod.Workload(), max(zones.Len(), 1), zonesBefore.Len()).
				WithFix("drop that preference")
		case nodes.Len() < min(len(running), 2):
			return why.Because(why.PreferenceLost, "the pods of %s prefer to be spread, and would all be on one node", m.pod.Workload()).WithFix("drop that preference")
		}
	}
	return nil
}
