// Package dra accounts for the devices of dynamic resource allocation: which pools each node has or will
// have, and which claims hold their devices. kube-scheduler's plugin, which package fit runs, does the search.
package dra

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// poolID names a pool in the whole cluster.
type poolID struct{ driver, name string }

// pool is the newest generation of a pool's slices. It is never modified.
type pool struct {
	id poolID
	*contents
	// simulatedOn is set for a pool of a template, and names the node that stands in for its slices' own.
	simulatedOn string
}

// contents is what the pools of all simulated nodes of one node group share.
type contents struct {
	// published are the slices as the driver wrote them, and slices the same with the taint rules applied.
	published, slices []*resourcev1.ResourceSlice
	complete          bool
	devices           []*resourcev1.Device
	indexOf           map[string]int
	// shareable is set if several claims can hold one of the devices.
	shareable bool
	// nodes are those that the slices or devices name. selective is set if some are open to other nodes too.
	nodes     []string
	selective bool
}

func newPool(id poolID, all []*resourcev1.ResourceSlice, rules []*cluster.DeviceTaintRule) *pool {
	newest := slices.MaxFunc(all, func(a, b *resourcev1.ResourceSlice) int {
		return cmp.Compare(a.Spec.Pool.Generation, b.Spec.Pool.Generation)
	}).Spec.Pool
	c := &contents{indexOf: map[string]int{}}
	c.published = slices.DeleteFunc(slices.Clone(all), func(s *resourcev1.ResourceSlice) bool { return s.Spec.Pool.Generation != newest.Generation })
	slices.SortFunc(c.published, func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
	c.complete = int64(len(c.published)) == newest.ResourceSliceCount
	noteAccess := func(node *string, selector *corev1.NodeSelector, allNodes *bool) {
		if name := ptr.Deref(node, ""); name != "" && !slices.Contains(c.nodes, name) {
			c.nodes = append(c.nodes, name)
		}
		c.selective = c.selective || selector != nil || ptr.Deref(allNodes, false)
	}
	for _, slice := range c.published {
		slice = applyTaintRules(slice, rules)
		c.slices = append(c.slices, slice)
		noteAccess(slice.Spec.NodeName, slice.Spec.NodeSelector, slice.Spec.AllNodes)
		for i := range slice.Spec.Devices {
			device := &slice.Spec.Devices[i]
			noteAccess(device.NodeName, device.NodeSelector, device.AllNodes)
			c.indexOf[device.Name], c.devices = len(c.devices), append(c.devices, device)
			c.shareable = c.shareable || ptr.Deref(device.AllowMultipleAllocations, false)
		}
	}
	return &pool{id: id, contents: c}
}

// isLocal reports whether only one node can reach the devices.
func (c *contents) isLocal() bool { return len(c.nodes) == 1 && !c.selective }

// appendReach appends which slices and devices of a pool that is not local the node can use, and reports whether
// there is any.
func (c *contents) appendReach(key []byte, node *corev1.Node) (_ []byte, reachable bool) {
	note := func(name *string, selector *corev1.NodeSelector, allNodes *bool) {
		reaches := ptr.Deref(name, "") == node.Name || ptr.Deref(allNodes, false)
		if selector != nil {
			reaches, _ = nodeaffinity.NewLazyErrorNodeSelector(selector).Match(node)
		}
		key, reachable = appendFlag(key, reaches), reachable || reaches
	}
	for _, slice := range c.slices {
		if !ptr.Deref(slice.Spec.PerDeviceNodeSelection, false) {
			note(slice.Spec.NodeName, slice.Spec.NodeSelector, slice.Spec.AllNodes)
			continue
		}
		for i := range slice.Spec.Devices {
			device := &slice.Spec.Devices[i]
			note(device.NodeName, device.NodeSelector, device.AllNodes)
		}
	}
	return key, reachable
}

func appendFlag(key []byte, flag bool) []byte {
	if flag {
		return append(key, 1)
	}
	return append(key, 0)
}

func applyTaintRules(slice *resourcev1.ResourceSlice, rules []*cluster.DeviceTaintRule) *resourcev1.ResourceSlice {
	selects := func(wanted *string, actual string) bool { return ptr.Deref(wanted, actual) == actual }
	tainted := slice
	for _, rule := range rules {
		selector := rule.Spec.DeviceSelector
		if selector == nil || !selects(selector.Driver, slice.Spec.Driver) || !selects(selector.Pool, slice.Spec.Pool.Name) {
			continue
		}
		if tainted == slice {
			tainted = slice.DeepCopy()
		}
		for i := range tainted.Spec.Devices {
			if device := &tainted.Spec.Devices[i]; selects(selector.Device, device.Name) {
				device.Taints = append(device.Taints, rule.Spec.Taint)
			}
		}
	}
	return tainted
}
