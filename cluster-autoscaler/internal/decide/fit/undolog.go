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

// undoEntry is one change to the snapshot. Topology states replay the same entries to stay up to date.
type undoEntry struct {
	node *Node
	// An entry with a pod adds it to the node (sign 1) or removes it (sign -1). object is the node at that time.
	pod           *Pod
	selectorGroup int
	sign          int
	object        *corev1.Node
	allocation    localstorage.Allocation
	// An entry without a pod changes an empty node from previous to object. previous is nil for a new node.
	previous *corev1.Node
	serial   int
	// devices is the savepoint of the device allocator just before the change.
	devices int
}

// Savepoint is a position in the undo log that Rollback can return to.
type Savepoint int

// Savepoint returns the current position.
func (s *Snapshot) Savepoint() Savepoint { return Savepoint(len(s.undoLog)) }

// Rollback undoes everything since the savepoint.
func (s *Snapshot) Rollback(savepoint Savepoint) {
	if int(savepoint) == len(s.undoLog) {
		return
	}
	for _, state := range s.topologyStates {
		state.rollBack(int(savepoint))
	}
	s.devices.Rollback(s.undoLog[savepoint].devices)
	for _, entry := range slices.Backward(s.undoLog[savepoint:]) {
		switch {
		case entry.sign > 0 && entry.node.added > savepoint:
			// The node goes too, so there is no need to empty it.
			entry.node.uncount(entry.pod)
			s.storage.Release(entry.allocation)
		case entry.sign > 0:
			entry.node.remove(entry.pod)
			s.storage.Release(entry.allocation)
		case entry.sign < 0:
			entry.node.add(entry.pod)
		case entry.previous != nil:
			entry.node.setObject(entry.previous)
			entry.node.serial = entry.serial
		default:
			delete(s.nodes, entry.object.Name)
			delete(s.drivers, entry.object.Name)
			s.ordered = s.ordered[:len(s.ordered)-1]
		}
	}
	clear(s.undoLog[savepoint:])
	s.undoLog = s.undoLog[:savepoint]
	s.epoch++
}

// AddNode adds an empty simulated node. Its name must be unique.
func (s *Snapshot) AddNode(object *corev1.Node) *Node {
	node := &Node{info: framework.NewNodeInfo(), serial: s.nextSerial()}
	node.setObject(object)
	s.nodes[object.Name] = node
	s.ordered = append(s.ordered, node)
	s.undoLog = append(s.undoLog, undoEntry{node: node, object: object, devices: s.devices.Savepoint()})
	node.added = s.Savepoint()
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
	s.record(pod, node, 1, allocation)
	s.devices.Allocate(pod.Devices, node.Object)
}

func (s *Snapshot) record(pod *Pod, node *Node, sign int, allocation localstorage.Allocation) {
	s.undoLog = append(s.undoLog, undoEntry{
		node: node, pod: pod, selectorGroup: pod.selectorGroup.id, sign: sign, object: node.Object, allocation: allocation, devices: s.devices.Savepoint(),
	})
}

// Restore puts back a pod that RemovePods took off the node. Its local volumes are still allocated there.
func (s *Snapshot) Restore(pod *Pod, node *Node) {
	node.add(pod)
	s.record(pod, node, 1, localstorage.Allocation{})
	s.devices.Count(pod.Source, pod.Devices, node.Name(), 1)
}

// RemovePods takes all pods off the node, which frees their devices, and returns them, sorted. It also replaces the Node object.
func (s *Snapshot) RemovePods(node *Node, object *corev1.Node) []*Pod {
	pods := slices.SortedFunc(node.Pods, ComparePods)
	for _, pod := range pods {
		node.remove(pod)
		s.record(pod, node, -1, localstorage.Allocation{})
		s.devices.Count(pod.Source, pod.Devices, node.Name(), -1)
	}
	s.undoLog = append(s.undoLog, undoEntry{node: node, object: object, previous: node.Object, serial: node.serial, devices: s.devices.Savepoint()})
	node.setObject(object)
	node.serial = s.nextSerial()
	s.epoch++
	return pods
}

// ComparePods orders pods by namespace and name.
func ComparePods(a, b *Pod) int {
	return cmp.Or(cluster.CompareKeys(a.Source.Key(), b.Source.Key()), cmp.Compare(a.Source.UID, b.Source.UID))
}
