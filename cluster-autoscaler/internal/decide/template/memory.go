package template

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Memory is what has been learned about one group's nodes.
type Memory struct {
	// Config names the group's configuration, which was first seen at Since. Only a node that
	// was created later is known to have been made from it.
	Config string    `json:"config,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Declared are the labels and taints of that configuration. Withdrawn are those of earlier
	// ones, which older nodes still carry.
	Declared  []string `json:"declared,omitempty"`
	Withdrawn []string `json:"withdrawn,omitempty"`
	// Witnesses holds the resources of which nodes have had far less than is declared.
	Witnesses map[corev1.ResourceName]Witness `json:"witnesses,omitempty"`

	// FirstSeen is how the newest nodes looked when we first saw them.
	FirstSeen   map[string]Sighting `json:"firstSeen,omitempty"`
	Learned     *Learned            `json:"learned,omitempty"`
	Corrections []Correction        `json:"corrections,omitempty"`
}

// Sighting is a node when it was first seen. A taint that came later is not the group's.
type Sighting struct {
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Edited is set if someone had already changed the taints by hand.
	Edited bool `json:"edited,omitempty"`
	// AtBirth is set if the node had only just registered.
	AtBirth  bool `json:"atBirth,omitempty"`
	Cordoned bool `json:"cordoned,omitempty"`
}

// Learned is how live nodes differ from the configuration.
type Learned struct {
	// Lost is when the group's last working node went, or zero while it has one.
	Lost time.Time `json:"lost,omitzero"`

	Labels      map[string]string         `json:"labels,omitempty"`
	Absent      []string                  `json:"absent,omitempty"`
	Taints      []corev1.Taint            `json:"taints,omitempty"`
	Capacity    corev1.ResourceList       `json:"capacity,omitempty"`
	Allocatable corev1.ResourceList       `json:"allocatable,omitempty"`
	StaticPods  corev1.ResourceList       `json:"staticPods,omitempty"`
	Drivers     []storagev1.CSINodeDriver `json:"drivers,omitempty"`
	Features    []string                  `json:"features,omitempty"`
}

func labelID(key string) string         { return "label " + key }
func taintID(taint corev1.Taint) string { return "taint " + taint.ToString() }

// follow forgets what was learned under another configuration.
func (m *Memory) follow(group *cloud.NodeGroup, now time.Time) {
	node := group.Template.Nodes[0]
	var declared []string
	for key := range node.Labels {
		declared = append(declared, labelID(key))
	}
	for _, taint := range node.Spec.Taints {
		declared = append(declared, taintID(taint))
	}
	slices.Sort(declared)

	text := fmt.Append(nil, group.VMSize, declared)
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		if key != corev1.LabelHostname {
			text = append(append(text, 0), node.Labels[key]...)
		}
	}
	for _, name := range slices.Concat(group.Template.Declared, []corev1.ResourceName{corev1.ResourcePods, corev1.ResourceEphemeralStorage}) {
		text = fmt.Append(text, name, node.Status.Capacity.Name(name, "").String())
	}
	if config := cluster.Digest(text); config != m.Config {
		withdrawn := slices.DeleteFunc(slices.Concat(m.Withdrawn, m.Declared), func(id string) bool { return slices.Contains(declared, id) })
		*m = Memory{Config: config, Since: now, Declared: declared, Withdrawn: withdrawn, FirstSeen: m.FirstSeen}
	}
}

// witnessed reports whether the node was made from the present configuration.
func (m *Memory) witnessed(node *corev1.Node) bool { return node.CreationTimestamp.After(m.Since) }

// bornHere reports whether we saw the node arrive, made from the present configuration.
func (m *Memory) bornHere(node *corev1.Node) bool {
	return m.witnessed(node) && m.FirstSeen[node.Name].AtBirth
}

// bornCordoned reports whether the group's nodes come up cordoned: every one is, and none that
// we saw arrive was cordoned only later, as in a drain for maintenance.
func (m *Memory) bornCordoned(nodes []Node) bool {
	for _, n := range nodes {
		seen, known := m.FirstSeen[n.Name]
		if !n.Spec.Unschedulable || known && !seen.Cordoned {
			return false
		}
	}
	// One cordoned node from before our time is far more likely to be someone's maintenance.
	return len(nodes) > 0 && m.bornHere(nodes[0].Node)
}

func (l *Learned) applyTo(node *corev1.Node, group *cloud.NodeGroup) {
	zone := node.Labels[corev1.LabelTopologyZone]
	for _, key := range l.Absent {
		delete(node.Labels, key)
	}
	for key, value := range l.Labels {
		if value == ownZone {
			value = zone
		}
		node.Labels[key] = value
	}
	for _, taint := range l.Taints {
		if !hasTaint(node, &taint) {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	overlay := func(declared, learned corev1.ResourceList) corev1.ResourceList {
		merged := corev1.ResourceList{}
		maps.Copy(merged, declared)
		for name, amount := range learned {
			// A tag outranks live nodes, unless it promises more than they have.
			if configured := declared[name]; !slices.Contains(group.Template.Declared, name) || isNative(name) && amount.Cmp(configured) < 0 {
				merged[name] = amount
			}
		}
		return merged
	}
	node.Status.Capacity = overlay(node.Status.Capacity, l.Capacity)
	node.Status.Allocatable = overlay(node.Status.Allocatable, l.Allocatable)
	l.dropOtherGPUs(node, group)
	node.Status.DeclaredFeatures = l.Features
}
