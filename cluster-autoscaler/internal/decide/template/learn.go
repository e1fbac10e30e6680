package template

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

const (
	// maxSamples bounds the work per group. The newest nodes say most about the next one.
	maxSamples = 16
	// SettleTime is how long a ready node's labels and taints may still be on their way.
	SettleTime = time.Minute
)

// Settled reports whether a ready node has been ready for long enough to look as it will stay.
func (b *Builder) Settled(node *corev1.Node) bool {
	since := cluster.FindCondition(node, corev1.NodeReady).LastTransitionTime.Time
	if since.IsZero() {
		since = node.CreationTimestamp.Time
	}
	return b.Clock.Elapsed(since, SettleTime)
}

// learn updates memory from the group's nodes. It returns one whose pods are typical, or nil.
func (b *Builder) learn(group *cloud.NodeGroup, nodes []Node, saved *checkpoint.Template) *corev1.Node {
	var working, settled []*corev1.Node
	firstSeen := map[string]checkpoint.InitialState{}
	for i, n := range nodes {
		if n.Working {
			if len(working) < maxSamples {
				working = append(working, n.Node)
			}
			if b.Settled(n.Node) {
				settled = append(settled, n.Node)
			}
		}
		if i < maxSamples || len(settled) > 0 && settled[len(settled)-1] == n.Node {
			firstSeen[n.Name] = b.firstSeen(n.Node, saved)
		}
		if len(settled) == maxSamples {
			break
		}
	}
	saved.FirstSeen = firstSeen

	if len(working) == 0 {
		if last := saved.Learned; last != nil && last.Lost.IsZero() {
			last.Lost = b.Clock.Now
		}
		if last := saved.Learned; last != nil && b.Clock.Elapsed(last.Lost, b.Policy.Nodes.TemplateCacheLifetime) {
			saved.Learned = nil
		}
		return nil
	}
	if saved.Learned == nil {
		saved.Learned = &checkpoint.Learned{}
	}
	learned := saved.Learned
	learned.Lost = time.Time{}
	b.learnResources(learned, working, nodes)
	b.learnDrivers(learned, working)
	// From an empty memory, unsettled nodes still say more than nothing about labels.
	if len(settled) > 0 {
		learnLabels(saved, group, settled, true)
		learnTaints(saved, settled)
	} else if learned.Labels == nil {
		learnLabels(saved, group, working, false)
	}
	if len(settled) == 0 {
		return nil
	}
	b.learnStaticPods(learned, settled[0])
	if len(saved.Withdrawn) > 0 && !fromCurrentConfig(saved, settled[0]) {
		return nil
	}
	return settled[0]
}

func (b *Builder) firstSeen(node *corev1.Node, saved *checkpoint.Template) checkpoint.InitialState {
	if seen, ok := saved.FirstSeen[node.Name]; ok {
		return seen
	}
	_, edited := cluster.ManualEdits(node)
	return checkpoint.InitialState{
		Taints: b.lastingTaints(node.Spec.Taints), Edited: edited, JustRegistered: b.Clock.Now.Sub(node.CreationTimestamp.Time) < 2*SettleTime,
		Cordoned: node.Spec.Unschedulable && cluster.FindTaint(node, wellknown.ToBeDeletedTaint) == nil,
	}
}

// isNative reports whether the kubelet knows the resource from its start, without a plugin.
func isNative(name corev1.ResourceName) bool { return !strings.Contains(string(name), "/") }

// learnResources takes native resources from the newest node. An extended resource counts if
// most nodes that have had time to advertise it do, or any node if none has had time.
func (b *Builder) learnResources(learned *checkpoint.Learned, working []*corev1.Node, nodes []Node) {
	var mature []*corev1.Node
	for _, n := range nodes {
		if n.Working && len(mature) < maxSamples && b.Clock.Elapsed(n.CreationTimestamp.Time, b.Policy.Nodes.MaxStartupTime) {
			mature = append(mature, n.Node)
		}
	}
	capacity, allocatable := corev1.ResourceList{}, corev1.ResourceList{}
	take := func(name corev1.ResourceName, fromCapacity, fromAllocatable corev1.ResourceList) {
		allocatable[name] = fromAllocatable[name]
		if amount, ok := fromCapacity[name]; ok {
			capacity[name] = amount
		}
	}
	samples, majority := mature, (len(mature)+1)/2
	if len(mature) == 0 {
		samples, majority = working, 1
		for name := range learned.Allocatable {
			if !isNative(name) {
				take(name, learned.Capacity, learned.Allocatable)
			}
		}
	}
	counts := map[corev1.ResourceName]int{}
	for _, node := range samples {
		for name, amount := range node.Status.Allocatable {
			if !isNative(name) && !amount.IsZero() {
				if counts[name]++; counts[name] == majority {
					take(name, node.Status.Capacity, node.Status.Allocatable)
				}
			}
		}
	}
	newest := working[0]
	for name := range newest.Status.Allocatable {
		if isNative(name) {
			take(name, newest.Status.Capacity, newest.Status.Allocatable)
		}
	}
	learned.Capacity, learned.Allocatable, learned.Features = capacity, allocatable, newest.Status.DeclaredFeatures
}

func (b *Builder) learnDrivers(learned *checkpoint.Learned, working []*corev1.Node) {
	found := &storagev1.CSINode{}
	for _, node := range working {
		registered := b.View.CSINodes.Named(node.Name)
		if registered == nil {
			continue
		}
		for _, driver := range registered.Spec.Drivers {
			if !HasDriver(found, driver.Name) {
				found.Spec.Drivers = append(found.Spec.Drivers, storagev1.CSINodeDriver{Name: driver.Name, Allocatable: driver.Allocatable})
			}
		}
	}
	if len(found.Spec.Drivers) > 0 {
		learned.Drivers = found.Spec.Drivers
	}
}

func (b *Builder) learnStaticPods(learned *checkpoint.Learned, sample *corev1.Node) {
	learned.StaticPods = nil
	for pod := range b.Snapshot.Node(sample.Name).Pods {
		if !pod.Source.IsMirror() || pod.Source.DeletionTimestamp != nil {
			continue
		}
		if learned.StaticPods == nil {
			learned.StaticPods = corev1.ResourceList{}
		}
		for name, amount := range pod.Source.Shape.Requests {
			total := learned.StaticPods[name]
			total.Add(amount)
			learned.StaticPods[name] = total
		}
	}
}

// learnLabels keeps the labels on which the nodes agree. Where one differs from the
// configuration, the configuration may be the newer of the two, so it stands until a node made
// from it says otherwise. That does not go for the labels that we only predict.
func learnLabels(saved *checkpoint.Template, group *cloud.NodeGroup, nodes []*corev1.Node, settled bool) {
	current := fromCurrentConfig(saved, nodes[0])
	if current {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *corev1.Node) bool { return !fromCurrentConfig(saved, n) })
	}
	declared, multiZone := group.Template.Nodes[0].Labels, len(group.Template.Nodes) > 1
	valueOn := func(node *corev1.Node, key string) (string, bool) {
		value, ok := node.Labels[key]
		switch {
		case value == node.Name:
			value = ownName
		case multiZone && value != "" && value == cluster.ZoneOf(node):
			value = ownZone
		}
		return value, ok
	}
	agreed := map[string]string{}
	for key := range nodes[0].Labels {
		agreed[key], _ = valueOn(nodes[0], key)
	}
	for _, node := range nodes {
		edited, _ := cluster.ManualEdits(node)
		maps.DeleteFunc(agreed, func(key, value string) bool {
			other, ok := valueOn(node, key)
			return !ok || other != value || slices.Contains(edited, key)
		})
	}
	maps.DeleteFunc(agreed, func(key, value string) bool {
		configured, isDeclared := declared[key]
		predicted := strings.Contains(key, "kubernetes.io/") || strings.Contains(key, ".azure.com/")
		return isDeclared && configured == value || !current && (isDeclared && !predicted || slices.Contains(saved.Withdrawn, labelID(key)))
	})
	saved.Learned.Labels, saved.Learned.Absent = agreed, nil
	if !settled {
		// Labels that plugins add are still to come, so look again next time.
		if len(agreed) == 0 {
			saved.Learned.Labels = nil
		}
		return
	}
	for _, key := range slices.Sorted(maps.Keys(declared)) {
		if current && !slices.ContainsFunc(nodes, func(n *corev1.Node) bool { _, ok := n.Labels[key]; return ok }) {
			saved.Learned.Absent = append(saved.Learned.Absent, key)
		}
	}
}

// learnTaints keeps the taints that a node had from the first and still has. A node that we saw
// arrive settles the matter; otherwise all nodes must agree.
func learnTaints(saved *checkpoint.Template, nodes []*corev1.Node) {
	var agreed []corev1.Taint
	first := true
	for _, node := range nodes {
		seen := saved.FirstSeen[node.Name]
		if seen.Edited {
			continue
		}
		decisive := first && seenRegistering(saved, node)
		if first {
			agreed, first = slices.Clone(seen.Taints), false
		}
		agreed = slices.DeleteFunc(agreed, func(taint corev1.Taint) bool {
			same := func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value }
			return !slices.ContainsFunc(seen.Taints, same) || !slices.ContainsFunc(node.Spec.Taints, same) ||
				!decisive && slices.Contains(saved.Withdrawn, taintID(taint))
		})
		if decisive {
			break
		}
	}
	if !first {
		saved.Learned.Taints = agreed
	}
}

// RegisteredWithTaints reports whether we saw the node arrive with the taints that it has now. One that
// the template lacks is then likely to be an agent's, and to go once that agent runs.
func (b *Builder) RegisteredWithTaints(node *corev1.Node, saved *checkpoint.Template) bool {
	for _, taint := range node.Spec.Taints {
		if b.Policy.Nodes.IsStatusTaint(taint.Key) {
			return false
		}
	}
	seen, known := saved.FirstSeen[node.Name]
	return fromCurrentConfig(saved, node) && (!known || len(b.lastingTaints(node.Spec.Taints)) <= len(seen.Taints))
}

func applyLearned(l *checkpoint.Learned, node *corev1.Node, group *cloud.NodeGroup) {
	zone := cluster.ZoneOf(node)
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
	dropOtherGPUs(l, node, group)
	node.Status.DeclaredFeatures = l.Features
}

// dropOtherGPUs takes away the VM size's whole GPUs where live nodes offer them in another form,
// such as MIG slices. A tag still stands.
func dropOtherGPUs(l *checkpoint.Learned, node *corev1.Node, group *cloud.NodeGroup) {
	offered := cluster.GPUsIn(l.Allocatable)
	for _, name := range cluster.GPUsIn(node.Status.Allocatable) {
		if len(offered) > 0 && !slices.Contains(offered, name) && !slices.Contains(group.Template.Declared, name) {
			delete(node.Status.Capacity, name)
			delete(node.Status.Allocatable, name)
		}
	}
}
