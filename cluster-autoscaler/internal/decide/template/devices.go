package template

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/dra"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// computeDomainLabel follows a workload from node to node, and attracts a DaemonSet that is made for it.
const computeDomainLabel = "resource.nvidia.com/computeDomain"

// learnDevices takes, for each driver, the pools of the newest node among those with the most common number of
// devices. A node that has yet to publish has no vote.
func (b *Builder) learnDevices(learned *checkpoint.Learned, nodes []Node) {
	devices := b.Snapshot.Devices()
	if devices.Unavailable != nil || len(b.View.ResourceSlices) == 0 {
		return
	}
	before := lo.GroupBy(lo.FromPtr(learned.Devices).Slices, func(spec resourcev1.ResourceSliceSpec) string { return spec.Driver })
	drivers := lo.Keys(before)
	var samples []*corev1.Node
	for _, node := range nodes {
		if layout := devices.Layout(node.Name); node.Working && layout.Complete() && len(samples) < maxSamples {
			samples, drivers = append(samples, node.Node), lo.Union(drivers, layout.Drivers())
		}
	}
	var specs []resourcev1.ResourceSliceSpec
	for _, driver := range slices.Sorted(slices.Values(drivers)) {
		// Slices go while their driver restarts, so nodes without any cannot outvote the others.
		voters := lo.Filter(samples, func(node *corev1.Node, _ int) bool { return devices.Layout(node.Name).Has(driver) })
		if len(voters) == 0 {
			specs = append(specs, before[driver]...)
			continue
		}
		byCount := lo.GroupBy(voters, func(node *corev1.Node) int {
			return devices.Layout(node.Name).Count(func(other string) bool { return other == driver })
		})
		count := lo.MaxBy(lo.Keys(byCount), func(x, y int) bool {
			return len(byCount[x]) > len(byCount[y]) || len(byCount[x]) == len(byCount[y]) && x > y
		})
		specs = append(specs, b.asOnArrival(byCount[count], driver)...)
	}
	if devices.TemplateLayout(specs).Signature() != devices.TemplateLayout(lo.FromPtr(learned.Devices).Slices).Signature() {
		learned.Devices = checkpoint.NewDeviceLayout(specs)
	}
}

// asOnArrival returns the first node's slices. A taint stays only if all the nodes came with it on all their devices:
// any other is the fault of one device.
func (b *Builder) asOnArrival(nodes []*corev1.Node, driver string) []resourcev1.ResourceSliceSpec {
	cameWith := func(node *corev1.Node, taint resourcev1.DeviceTaint) bool {
		started := node.CreationTimestamp.Add(b.Policy.Nodes.MaxStartupTime)
		return lo.EveryBy(b.Snapshot.Devices().Layout(node.Name).Published(driver), func(spec resourcev1.ResourceSliceSpec) bool {
			return lo.EveryBy(spec.Devices, func(device resourcev1.Device) bool {
				return slices.ContainsFunc(device.Taints, func(t resourcev1.DeviceTaint) bool {
					return t.Key == taint.Key && t.Effect == taint.Effect && lo.CoalesceOrEmpty(lo.FromPtr(t.TimeAdded).Time, b.Clock.Now).Before(started)
				})
			})
		})
	}
	specs, verdicts := b.Snapshot.Devices().Layout(nodes[0].Name).Published(driver), map[resourcev1.DeviceTaint]bool{}
	for _, spec := range specs {
		for i := range spec.Devices {
			spec.Devices[i].Taints = lo.FilterMap(spec.Devices[i].Taints, func(taint resourcev1.DeviceTaint, _ int) (resourcev1.DeviceTaint, bool) {
				if taint.TimeAdded = nil; !lo.HasKey(verdicts, taint) {
					verdicts[taint] = lo.EveryBy(nodes, func(node *corev1.Node) bool { return cameWith(node, taint) })
				}
				return taint, verdicts[taint]
			})
		}
	}
	return specs
}

// layout returns the pools of a new node: those that nodes have shown, and for other drivers those that tags declare.
func (b *Builder) layout(group *cloud.NodeGroup, learned *checkpoint.Learned) *dra.Layout {
	if b.Snapshot.Devices().Unavailable != nil {
		return nil
	}
	specs := slices.Clone(lo.FromPtr(lo.FromPtr(learned).Devices).Slices)
	shown := lo.Map(specs, func(spec resourcev1.ResourceSliceSpec, _ int) string { return spec.Driver })
	for _, spec := range group.Template.Devices {
		if !slices.Contains(shown, spec.Driver) {
			specs = append(specs, spec)
		}
	}
	return b.Snapshot.Devices().TemplateLayout(specs)
}

// rememberClaimTemplates keeps what the claims of DaemonSets ask for, for when none of their pods is left.
func (b *Builder) rememberClaimTemplates(learned *checkpoint.Learned) {
	b.indexDaemonSets()
	devices, specs := b.Snapshot.Devices(), map[string]resourcev1.ResourceClaimSpec{}
	for _, set := range b.daemonSets {
		for _, entry := range set.Pod.Spec.ResourceClaims {
			template := cluster.Key{Namespace: set.Namespace, Name: lo.FromPtr(entry.ResourceClaimTemplateName)}
			if spec, ok := learned.ClaimTemplates[template.String()]; ok {
				devices.RememberTemplate(template, spec)
			}
			if spec := devices.TemplateSpec(template); spec != nil {
				specs[template.String()] = *spec
			}
		}
	}
	learned.ClaimTemplates = specs
}

// dropGPUsOfDevices keeps a GPU from being offered twice, as a device and as the VM size's extended resource.
func dropGPUsOfDevices(node *corev1.Node, layout *dra.Layout, learned *checkpoint.Learned) {
	if layout.Count(cluster.IsGPUDriver) == 0 {
		return
	}
	isPhantom := func(name corev1.ResourceName, _ resource.Quantity) bool {
		return cluster.IsGPU(name) && !lo.HasKey(lo.FromPtr(learned).Allocatable, name)
	}
	node.Status.Capacity, node.Status.Allocatable = lo.OmitBy(node.Status.Capacity, isPhantom), lo.OmitBy(node.Status.Allocatable, isPhantom)
}
