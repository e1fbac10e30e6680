// Package template builds template nodes: what the next node of a node group will look like.
//
// A template starts from the node group's configuration, so that edits apply at once. It adds only what the live
// nodes agree on, so that one odd node cannot define the node group.
package template

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/dra"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

const (
	azureDiskDriver = "disk.csi.azure.com"
	// These stand for a label value that is the node's own name or zone.
	nodeNamePlaceholder = "(name)"
	zonePlaceholder     = "(zone)"
)

// Template describes the next node of a node group.
type Template struct {
	// Nodes has one entry for each zone that Azure may choose.
	Nodes []*corev1.Node
	// Declared is the first of Nodes as the configuration alone describes it.
	Declared *corev1.Node
	// Learned is set if live nodes have contributed.
	Learned bool
	Drivers *storagev1.CSINode
	// Devices are the pools that DRA drivers will publish on it.
	Devices *dra.Layout
	// Mismatches are between the configuration and the newest node that has settled.
	Mismatches []plan.TemplateDifference

	builder *Builder
	group   *cloud.NodeGroup
	// sample is a live node like a new one, whose DaemonSet pods show their real requests.
	sample            *corev1.Node
	mirrorPodRequests corev1.ResourceList
}

// Builder builds the templates of one decision.
type Builder struct {
	View     *cluster.View
	Snapshot *fit.Snapshot
	Policy   policy.Policy
	Clock    *deadline.Clock

	daemonSets []*cluster.DaemonSet
	// withPendingPod holds the DaemonSets that have a pod without a node.
	withPendingPod map[cluster.Key]bool
	// aksLabels are those of any node of AKS, once one has been looked for.
	aksLabels map[string]string
}

// Node is a node of the node group, of its current VM size.
type Node struct {
	*corev1.Node
	// Working is set for a ready node that is not being deleted.
	Working bool
}

// Build returns the node group's template, or why it has none. nodes must be sorted newest first.
func (b *Builder) Build(group *cloud.NodeGroup, nodes []Node, saved *checkpoint.Template) (*Template, *why.Reason) {
	if len(group.Template.Nodes) == 0 {
		return nil, why.Because(why.NoTemplate, "not ready for scale-up").WithFix("the group's configuration is not known; wait for it to be read")
	}
	resetOnConfigChange(saved, group, b.Clock.Now)
	b.dropExpiredCorrections(nodes, saved)
	sample := b.learn(group, nodes, saved)
	b.expireUnconfirmed(group, nodes, saved)
	learned := saved.Learned
	if group.Template.SizeErr != nil && learned == nil {
		return nil, why.Because(why.UnknownSize, "not ready for scale-up").
			WithFix("%s; give the group one node, or give it CPU and memory tags, or list the size in --azure-sku-file", group.Template.SizeErr.Message)
	}

	// Someone may have cordoned the node by hand just after it registered, so the cordon expires from the
	// template.
	cordoned := !b.Policy.Nodes.ScaleFromUnschedulable && registersCordoned(saved, nodes) &&
		!b.Clock.Elapsed(nodes[0].CreationTimestamp.Time, b.Policy.Nodes.MaxStartupTime)
	t := &Template{Declared: group.Template.Nodes[0], Learned: learned != nil, builder: b, group: group, sample: sample, Drivers: b.drivers(group, learned)}
	if t.Devices = b.layout(group, learned); t.Devices != nil && learned != nil {
		b.rememberClaimTemplates(learned)
	}
	if sample != nil {
		t.Mismatches = b.mismatches(group, sample)
	}
	for _, declared := range group.Template.Nodes {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: group.ID, Labels: b.predictedLabels(declared)},
			Spec:       corev1.NodeSpec{Taints: b.permanentTaints(declared.Spec.Taints)},
			Status:     corev1.NodeStatus{Capacity: declared.Status.Capacity, Allocatable: declared.Status.Allocatable},
		}
		if learned != nil {
			applyLearned(learned, node, group)
			t.mirrorPodRequests = learned.StaticPods
		} else {
			cluster.SetDeclaredFeatures(node, b.guessDeclaredFeatures())
		}
		dropGPUsOfDevices(node, t.Devices, learned)
		for _, correction := range saved.Corrections {
			applyDifference(correction.Difference, node)
		}
		node.Labels[corev1.LabelHostname] = nodeNamePlaceholder
		node.Labels[wellknown.TemplateNodeLabel] = "true"
		node.Spec.Unschedulable = cordoned
		t.Nodes = append(t.Nodes, node)
	}
	return t, nil
}

// In returns the template's node for a zone, or its first if the zone is not among them.
func (t *Template) In(zone string) *corev1.Node { return inZone(t.Nodes, zone) }

func inZone(nodes []*corev1.Node, zone string) *corev1.Node {
	return lo.FindOrElse(nodes, nodes[0], func(node *corev1.Node) bool { return cluster.ZoneOf(node) == zone })
}

// Named returns a copy of a template node under a new name. No volume that is tied to a real node can match it.
func Named(template *corev1.Node, name string) *corev1.Node {
	node := *template
	node.Name, node.Labels = name, maps.Clone(template.Labels)
	for key, value := range node.Labels {
		if value == nodeNamePlaceholder || slices.Contains(localstorage.NodeLabels, key) {
			node.Labels[key] = name
		}
	}
	return &node
}

// drivers returns the CSI drivers of a new node. Azure's disk driver is assumed, because a pod
// that needs it and finds no limit would seem to fit without end.
func (b *Builder) drivers(group *cloud.NodeGroup, learned *checkpoint.Learned) *storagev1.CSINode {
	known := lo.FromPtr(learned).Drivers
	// A node of an instance mix may have room for more disks than the next.
	drivers := slices.DeleteFunc(slices.Clone(known), func(d storagev1.CSINodeDriver) bool {
		return d.Name == azureDiskDriver && group.Template.Largest != nil && group.Template.MaxDataDisks > 0
	})
	if limit := int32(group.Template.MaxDataDisks); limit > 0 {
		drivers = append(drivers, storagev1.CSINodeDriver{Name: azureDiskDriver, Allocatable: &storagev1.VolumeNodeResources{Count: &limit}})
	}
	if len(known) == 0 {
		for _, driver := range b.View.CSIDrivers.Sorted() {
			drivers = append(drivers, storagev1.CSINodeDriver{Name: driver.Name})
		}
	}
	return &storagev1.CSINode{Spec: storagev1.CSINodeSpec{Drivers: lo.UniqBy(drivers, driverName)}}
}

func driverName(driver storagev1.CSINodeDriver) string { return driver.Name }

// HasDriver reports whether the node, which can be nil, has registered the driver.
func HasDriver(node *storagev1.CSINode, name string) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == name })
}

// guessDeclaredFeatures borrows the features of any node, for a node group whose kubelet has never been seen.
func (b *Builder) guessDeclaredFeatures() []string {
	if nodes := b.Snapshot.Nodes(); len(nodes) > 0 {
		return cluster.DeclaredFeatures(nodes[0].Object)
	}
	return nil
}

// OfSize reports whether the node is of the node group's current VM size, as far as can be told.
func OfSize(node *corev1.Node, group *cloud.NodeGroup) bool {
	size := node.Labels[corev1.LabelInstanceTypeStable]
	return size == "" || group.VMSize == "" || strings.EqualFold(size, group.VMSize) || strings.EqualFold(group.VMSize, "Mix")
}

// permanentTaints returns the taints that a new node would keep once it has started.
func (b *Builder) permanentTaints(taints []corev1.Taint) (permanent []corev1.Taint) {
	for _, taint := range taints {
		if !slices.Contains(wellknown.ConditionTaints, taint.Key) && !b.Policy.Nodes.IsStartupTaint(taint.Key) && !b.Policy.Nodes.IsStatusTaint(taint.Key) {
			permanent = append(permanent, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return permanent
}
