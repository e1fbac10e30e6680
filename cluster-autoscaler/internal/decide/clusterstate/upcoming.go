package clusterstate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// treatAsUpcoming treats a young node as what its template promises. Device plugins, CSI drivers
// and network agents come after Ready, and the pods that wait for them must not trigger another scale-up.
func (b *builder) treatAsUpcoming(node *Node, t *template.Template) {
	object := node.Object
	if node.State != plan.Ready && node.State != plan.Starting || node.ToBeDeleted || !b.young(node) || !node.Restarted && !template.OfSize(object, &node.Group.NodeGroup) {
		return
	}
	b.awaitDevices(node)
	registered := b.View.CSINodes.Named(object.Name)
	for _, driver := range t.Drivers.Spec.Drivers {
		if driver.Allocatable != nil && !template.HasDriver(registered, driver.Name) {
			b.snapshot.ExpectDrivers(node.Fit, t.Drivers)
		}
	}
	next := t.In(cmp.Or(cluster.ZoneOf(object), node.Instance.Zone))
	if node.State == plan.Ready {
		for _, name := range slices.Sorted(maps.Keys(next.Status.Allocatable)) {
			if cluster.IsGPU(name) && node.OffersGPUs() {
				continue
			}
			if upcoming, has := next.Status.Allocatable[name], object.Status.Allocatable[name]; strings.Contains(string(name), "/") && !upcoming.IsZero() && has.IsZero() {
				node.State, node.UnreadyCause, node.lacksResource = plan.Starting, "it does not advertise "+string(name)+" yet", true
			}
		}
	}
	status, awaitsGPUs := withTemplateGPUs(object.Status, next)
	if node.State == plan.Ready && b.templates.Settled(object) {
		if awaitsGPUs {
			node.Upcoming = new(*object)
			node.Upcoming.Status = status
		}
		return
	}
	upcoming := template.Named(next, object.Name)
	upcoming.CreationTimestamp, upcoming.Annotations, upcoming.Spec.Unschedulable = object.CreationTimestamp, object.Annotations, object.Spec.Unschedulable && !node.LeftoverTaint
	delete(upcoming.Labels, wellknown.TemplateNodeLabel)
	maps.Copy(upcoming.Labels, object.Labels)
	if node.State == plan.Ready {
		upcoming.Status = status
		_, byHand := cluster.ManualEdits(object)
		if byHand || !b.templates.RegisteredWithTaints(object, &node.Group.saved.Template) {
			upcoming.Spec.Taints = object.Spec.Taints
		}
		if !awaitsGPUs && len(upcoming.Labels) == len(object.Labels) && len(upcoming.Spec.Taints) >= len(object.Spec.Taints) {
			return
		}
	}
	node.Upcoming = upcoming
}

// withTemplateGPUs adds the template's GPU resources that a young node lacks. It is ready with
// GPUs in another form, but these may still come, or DRA may be about to meet requests for them.
func withTemplateGPUs(status corev1.NodeStatus, next *corev1.Node) (_ corev1.NodeStatus, added bool) {
	for _, name := range cluster.GPUsIn(next.Status.Allocatable) {
		if status.Allocatable.Name(name, "").IsZero() {
			status.Allocatable, added = maps.Clone(status.Allocatable), true
			status.Allocatable[name] = next.Status.Allocatable[name]
		}
	}
	return status, added
}
