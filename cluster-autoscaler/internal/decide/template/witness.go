package template

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// loneBelief is how long one node is believed when it has far less than its group declares.
const loneBelief = time.Hour

// Witness is the first node that had far less of a resource than its group declares.
type Witness struct {
	Node  string    `json:"node"`
	Since time.Time `json:"since"`
	// Confirmed is set once another node has had that little too.
	Confirmed bool `json:"confirmed,omitempty"`
}

// doubtLoneWitnesses forgets, after a while, a far lower amount that only one node has shown. That
// node may be broken, and a group that looks too small never gets the node that could show it.
func (b *Builder) doubtLoneWitnesses(group *cloud.NodeGroup, members []Member, memory *Memory) {
	if memory.Learned == nil {
		return
	}
	learned, witnesses := memory.Learned, map[corev1.ResourceName]Witness{}
	for name, declared := range group.Template.Nodes[0].Status.Allocatable {
		farLess := func(list corev1.ResourceList) bool {
			amount := list[name]
			return !amount.IsZero() && amount.AsApproximateFloat64() < 0.75*declared.AsApproximateFloat64()
		}
		witness, known := memory.Witnesses[name]
		_, isLearned := learned.Allocatable[name]
		// The declared number of pods is often only a default.
		if name == corev1.ResourcePods || !farLess(learned.Allocatable) && (isLearned || !known) {
			continue
		}
		shows := func(m Member) bool { return m.Working && m.Name != witness.Node && farLess(m.Status.Allocatable) }
		if !known {
			witness.Since = b.Clock.Now
			if i := slices.IndexFunc(members, shows); i >= 0 {
				witness.Node = members[i].Name
			}
		}
		witness.Confirmed = witness.Confirmed || slices.ContainsFunc(members, shows)
		if witnesses[name] = witness; !witness.Confirmed && b.Clock.Elapsed(witness.Since, loneBelief) {
			delete(learned.Capacity, name)
			delete(learned.Allocatable, name)
		}
	}
	memory.Witnesses = witnesses
}
