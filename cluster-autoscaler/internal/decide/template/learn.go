package template

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

const (
	// maxSamples bounds the work per node group. The newest nodes say most about the next one.
	maxSamples = 16
	// SettleTime is how long after a node turns ready its labels and taints may still change.
	SettleTime = time.Minute
)

// Settled reports whether a ready node has been ready for SettleTime.
func (b *Builder) Settled(node *corev1.Node) bool {
	since := cluster.FindCondition(node, corev1.NodeReady).LastTransitionTime.Time
	if since.IsZero() {
		since = node.CreationTimestamp.Time
	}
	return b.Clock.Elapsed(since, SettleTime)
}

// learn updates the checkpoint from the node group's nodes. It returns a node whose pods are typical, or nil.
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
	b.learnDevices(learned, nodes)
	// With no labels learned yet, those of unsettled nodes are better than none.
	if len(settled) > 0 {
		learnLabels(saved, group, settled, true)
		learnTaints(saved, settled, group.Template.AllTaints)
	} else if learned.Labels == nil {
		learnLabels(saved, group, working, false)
	}
	if len(settled) == 0 {
		return nil
	}
	b.learnMirrorPods(learned, settled[0])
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
		Taints: b.permanentTaints(node.Spec.Taints), Edited: edited, JustRegistered: b.Clock.Now.Sub(node.CreationTimestamp.Time) < 2*SettleTime,
		Cordoned: node.Spec.Unschedulable && cluster.FindTaint(node, wellknown.ToBeDeletedTaint) == nil,
	}
}

// isNative reports whether the kubelet knows the resource from its start, without a plugin.
func isNative(name corev1.ResourceName) bool { return !strings.Contains(string(name), "/") }

// learnResources takes native resources from the newest node. An extended resource counts if
// most nodes that have had time to advertise it do, or any node if none has had time.
func (b *Builder) learnResources(learned *checkpoint.Learned, working []*corev1.Node, nodes []Node) {
	var started []*corev1.Node
	for _, n := range nodes {
		if n.Working && len(started) < maxSamples && b.Clock.Elapsed(n.CreationTimestamp.Time, b.Policy.Nodes.MaxStartupTime) {
			started = append(started, n.Node)
		}
	}
	capacity, allocatable := corev1.ResourceList{}, corev1.ResourceList{}
	take := func(name corev1.ResourceName, fromCapacity, fromAllocatable corev1.ResourceList) {
		allocatable[name] = fromAllocatable[name]
		if amount, ok := fromCapacity[name]; ok {
			capacity[name] = amount
		}
	}
	samples, majority := started, (len(started)+1)/2
	if len(started) == 0 {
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
	learned.Capacity, learned.Allocatable, learned.Features = capacity, allocatable, cluster.DeclaredFeatures(newest)
}

func (b *Builder) learnDrivers(learned *checkpoint.Learned, working []*corev1.Node) {
	var drivers []storagev1.CSINodeDriver
	for _, node := range working {
		for _, driver := range lo.FromPtr(b.View.CSINodes.Named(node.Name)).Spec.Drivers {
			drivers = append(drivers, storagev1.CSINodeDriver{Name: driver.Name, Allocatable: driver.Allocatable})
		}
	}
	if len(drivers) > 0 {
		learned.Drivers = lo.UniqBy(drivers, driverName)
	}
}

func (b *Builder) learnMirrorPods(learned *checkpoint.Learned, sample *corev1.Node) {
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

// learnLabels keeps the labels on which the nodes agree. If one differs from the configuration, the configuration
// may be newer, so it wins until a node created from it disagrees. For Kubernetes' and Azure's own labels, which
// we only predict, the nodes always win.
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
			value = nodeNamePlaceholder
		case multiZone && value != "" && value == cluster.ZoneOf(node):
			value = zonePlaceholder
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
			return !ok || other != value || key == computeDomainLabel || slices.Contains(edited, key)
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

// learnTaints keeps the taints that nodes had when first seen and still have. If we saw the newest node register,
// its taints are used. Otherwise all nodes must agree, and the taint must not be one that may have come later:
// one that marks a repair, or any new one if the configuration names all that nodes register with.
func learnTaints(saved *checkpoint.Template, nodes []*corev1.Node, allDeclared bool) {
	var agreed []corev1.Taint
	first := true
	for _, node := range nodes {
		seen := saved.FirstSeen[node.Name]
		if seen.Edited {
			continue
		}
		sawRegister := first && seenRegistering(saved, node)
		if first {
			agreed, first = slices.Clone(seen.Taints), false
		}
		agreed = slices.DeleteFunc(agreed, func(taint corev1.Taint) bool {
			same := func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value }
			mayBeLater := repairTaints.MatchString(taint.Key) || allDeclared
			return !sawRegister && mayBeLater && !slices.ContainsFunc(saved.Learned.Taints, same) ||
				!slices.ContainsFunc(seen.Taints, same) || !slices.ContainsFunc(node.Spec.Taints, same) ||
				!sawRegister && slices.Contains(saved.Withdrawn, taintID(taint))
		})
		if sawRegister {
			break
		}
	}
	if !first {
		saved.Learned.Taints = agreed
	}
}

// RegisteredWithTaints reports whether the node already had its current taints when it registered. A taint that
// the template lacks is then probably an agent's startup taint, which goes once the agent runs.
func (b *Builder) RegisteredWithTaints(node *corev1.Node, saved *checkpoint.Template) bool {
	if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return b.Policy.Nodes.IsStatusTaint(taint.Key) }) {
		return false
	}
	seen, known := saved.FirstSeen[node.Name]
	return fromCurrentConfig(saved, node) && (!known || len(b.permanentTaints(node.Spec.Taints)) <= len(seen.Taints))
}

// unconfirmedLifetime is how long a single node with far less than its node group declares lowers the template.
const unconfirmedLifetime = time.Hour

// expireUnconfirmed forgets, after a while, a far lower amount that only one node has shown. That node may be
// broken, and a node group that looks too small would never get another node to correct it.
func (b *Builder) expireUnconfirmed(group *cloud.NodeGroup, nodes []Node, saved *checkpoint.Template) {
	if saved.Learned == nil {
		return
	}
	learned, lows := saved.Learned, map[corev1.ResourceName]checkpoint.LowAllocatable{}
	for name, declared := range group.Template.Nodes[0].Status.Allocatable {
		farLess := func(list corev1.ResourceList) bool {
			amount := list[name]
			return !amount.IsZero() && amount.AsApproximateFloat64() < 0.75*declared.AsApproximateFloat64()
		}
		low, known := saved.LowAllocatable[name]
		_, isLearned := learned.Allocatable[name]
		// The declared number of pods is often only a default.
		if name == corev1.ResourcePods || !farLess(learned.Allocatable) && (isLearned || !known) {
			continue
		}
		shows := func(n Node) bool { return n.Working && n.Name != low.Node && farLess(n.Status.Allocatable) }
		if !known {
			low.Since = b.Clock.Now
			if i := slices.IndexFunc(nodes, shows); i >= 0 {
				low.Node = nodes[i].Name
			}
		}
		low.Confirmed = low.Confirmed || slices.ContainsFunc(nodes, shows)
		if lows[name] = low; !low.Confirmed && b.Clock.Elapsed(low.Since, unconfirmedLifetime) {
			delete(learned.Capacity, name)
			delete(learned.Allocatable, name)
		}
	}
	saved.LowAllocatable = lows
}
