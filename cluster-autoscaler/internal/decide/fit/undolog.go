package fit

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// undoEntry is one change to the snapshot.
type undoEntry struct {
	node *Node
	// An entry with a pod adds it to the node (sign 1) or removes it (sign -1). Any other has a nodeChange.
	pod        *Pod
	sign       int
	allocation localstorage.Allocation
	// devices is the savepoint of the device allocator just before the change.
	devices int
}

// nodeChange replaces the object of a node that has no pods. before is nil for a new node.
type nodeChange struct{ before, after *corev1.Node }

// Savepoint is a position in the undo log that Rollback can return to.
type Savepoint int

// Savepoint returns the current position.
func (s *Snapshot) Savepoint() Savepoint { return Savepoint(len(s.undoLog)) }

// Rollback undoes everything since the savepoint.
func (s *Snapshot) Rollback(savepoint Savepoint) {
	if int(savepoint) == len(s.undoLog) {
		return
	}
	s.devices.Rollback(s.undoLog[savepoint].devices)
	changes := len(s.nodeChanges)
	for _, entry := range slices.Backward(s.undoLog[savepoint:]) {
		switch {
		case entry.sign > 0 && entry.node.added > savepoint:
			// The node goes too, so there is no need to empty it.
			entry.node.uncount(entry.pod)
			s.storage.Release(entry.allocation)
		case entry.sign > 0:
			entry.node.remove(entry.pod)
			s.storage.Release(entry.allocation)
			s.noteFreed(entry.node)
		case entry.sign < 0:
			entry.node.add(entry.pod)
		default:
			changes--
			s.undoNodeChange(entry.node, s.nodeChanges[changes])
		}
	}
	if changes < len(s.nodeChanges) {
		for _, domains := range s.spreadDomains {
			domains.rollBack(changes)
		}
	}
	s.undoLog, s.nodeChanges = s.undoLog[:savepoint], s.nodeChanges[:changes]
	s.epoch++
}

func (s *Snapshot) undoNodeChange(node *Node, change nodeChange) {
	if change.before != nil {
		s.replaceObject(node, change.before)
		return
	}
	delete(s.nodes, change.after.Name)
	delete(s.drivers, change.after.Name)
	s.ordered = slices.Delete(s.ordered, len(s.ordered)-1, len(s.ordered))
}

func (s *Snapshot) replaceObject(node *Node, object *corev1.Node) {
	if !maps.Equal(node.Object.Labels, object.Labels) {
		s.relabelled++
	}
	node.setObject(object)
	s.noteFreed(node)
}

// noteFreed tells the lists that the node may take pods that it has refused.
func (s *Snapshot) noteFreed(node *Node) {
	s.freed = append(s.freed, node)
	s.epoch++
}

func (s *Snapshot) recordNodeChange(node *Node, change nodeChange) {
	s.nodeChanges = append(s.nodeChanges, change)
	s.record(nil, node, 0, localstorage.Allocation{})
}

// AddNode adds an empty simulated node. Its name must be unique.
func (s *Snapshot) AddNode(object *corev1.Node) *Node {
	node := &Node{info: framework.NewNodeInfo()}
	node.setObject(object)
	s.nodes[object.Name] = node
	s.ordered = append(s.ordered, node)
	s.recordNodeChange(node, nodeChange{after: object})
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
	s.undoLog = append(s.undoLog, undoEntry{node: node, pod: pod, sign: sign, allocation: allocation, devices: s.devices.Savepoint()})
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
	s.recordNodeChange(node, nodeChange{node.Object, object})
	s.replaceObject(node, object)
	return pods
}

// ComparePods orders pods by namespace and name.
func ComparePods(a, b *Pod) int {
	return cmp.Or(cluster.CompareKeys(a.Source.Key(), b.Source.Key()), cmp.Compare(a.Source.UID, b.Source.UID))
}
