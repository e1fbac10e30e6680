package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// step is one entry of the undo log. Topology states replay the same entries to keep up.
type step struct {
	node *Node
	// A step with a pod adds it to the node (sign 1) or takes it off (sign -1). object is the
	// node as it was then.
	pod           *Pod
	selectorGroup int
	sign          int
	object        *corev1.Node
	allocation    localstorage.Allocation
	// A step without a pod turns an empty node from previous into object. previous is nil for
	// a node that is new.
	previous *corev1.Node
	serial   int
}

// Savepoint is a point in a decision to go back to.
type Savepoint int

// Savepoint returns the present point.
func (s *Snapshot) Savepoint() Savepoint { return Savepoint(len(s.log)) }

// Rollback undoes everything since the mark.
func (s *Snapshot) Rollback(savepoint Savepoint) {
	if int(savepoint) == len(s.log) {
		return
	}
	for _, state := range s.tracked {
		state.rewind(int(savepoint))
	}
	for _, step := range slices.Backward(s.log[savepoint:]) {
		switch {
		case step.sign > 0:
			step.node.remove(step.pod)
			s.storage.Release(step.allocation)
		case step.sign < 0:
			step.node.add(step.pod)
		case step.previous != nil:
			step.node.setObject(step.previous)
			step.node.serial = step.serial
		default:
			delete(s.nodes, step.object.Name)
			delete(s.drivers, step.object.Name)
			s.ordered = s.ordered[:len(s.ordered)-1]
		}
	}
	clear(s.log[savepoint:])
	s.log = s.log[:savepoint]
	s.epoch++
}

// AddNode adds an empty simulated node, which must have a name of its own.
func (s *Snapshot) AddNode(object *corev1.Node) *Node {
	node := &Node{info: framework.NewNodeInfo(), serial: s.nextSerial()}
	node.setObject(object)
	s.nodes[object.Name] = node
	s.ordered = append(s.ordered, node)
	s.log = append(s.log, step{node: node, object: object})
	return node
}

// ExpectDrivers says which CSI drivers, with which attach limits, a node is going to have. It
// must come before any check of that node.
func (s *Snapshot) ExpectDrivers(node *Node, drivers *storagev1.CSINode) {
	s.drivers[node.Name()] = drivers
}

// Place puts the pod on the node, whether or not it fits.
func (s *Snapshot) Place(pod *Pod, node *Node) {
	allocation, _ := s.storage.Allocate(pod.LocalVolumes, node.Object)
	node.add(pod)
	s.log = append(s.log, step{node: node, pod: pod, selectorGroup: pod.selectorGroup.id, sign: 1, object: node.Object, allocation: allocation})
}

// Restore puts a pod back that Vacate took off the node. Its volumes were never refunded.
func (s *Snapshot) Restore(pod *Pod, node *Node) {
	node.add(pod)
	s.log = append(s.log, step{node: node, pod: pod, selectorGroup: pod.selectorGroup.id, sign: 1, object: node.Object})
}

// RemovePods takes all pods off the node, and lets it look like object from then on. It returns
// those pods in order.
func (s *Snapshot) RemovePods(node *Node, object *corev1.Node) []*Pod {
	pods := slices.SortedFunc(node.Pods, ComparePods)
	for _, pod := range pods {
		node.remove(pod)
		s.log = append(s.log, step{node: node, pod: pod, selectorGroup: pod.selectorGroup.id, sign: -1, object: node.Object})
	}
	s.log = append(s.log, step{node: node, object: object, previous: node.Object, serial: node.serial})
	node.setObject(object)
	node.serial = s.nextSerial()
	s.epoch++
	return pods
}

// ComparePods orders pods by namespace and name.
func ComparePods(a, b *Pod) int {
	return cmp.Or(cluster.CompareKeys(a.Source.Key(), b.Source.Key()), cmp.Compare(a.Source.UID, b.Source.UID))
}
