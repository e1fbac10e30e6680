package fit

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// volumeFilters look each volume of each pod on the node up again, in every check.
var volumeFilters = []string{names.VolumeBinding, names.VolumeZone, names.NodeVolumeLimits}

// volumeState is shared by the copies of a template node that have got pods with the same Constraints, in the same order. The
// volumeFilters cannot tell such nodes apart. A nil one is shared by none.
type volumeState struct {
	// fit is set once those filters have accepted the last of the pods.
	fit  bool
	next map[*Constraints]*volumeState
}

// with returns the state of a node that has the pod too.
func (v *volumeState) with(pod *Pod) *volumeState {
	switch {
	case v == nil || !pod.Class.Constraints.hasVolumes:
		return v
	case pod.Placeholder:
		// Placeholders may all name one claim, which is attached only once, and no class shows that.
		return nil
	case v.next == nil:
		v.next = map[*Constraints]*volumeState{}
	}
	if v.next[pod.Class.Constraints] == nil {
		v.next[pod.Class.Constraints] = &volumeState{}
	}
	return v.next[pod.Class.Constraints]
}

type templateKey struct {
	node    *corev1.Node
	drivers *storagev1.CSINode
}

// AddTemplateNode is AddNode and ExpectDrivers for an object that differs from the template only in its name.
func (s *Snapshot) AddTemplateNode(object, template *corev1.Node, drivers *storagev1.CSINode) *Node {
	node, key := s.AddNode(object), templateKey{template, drivers}
	if s.ExpectDrivers(node, drivers); s.volumeStates[key] == nil {
		s.volumeStates[key] = &volumeState{}
	}
	node.volumes = s.volumeStates[key]
	return node
}
