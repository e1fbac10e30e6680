// Package fit says whether a pod fits a node, by kube-scheduler's own plugins. It is the only
// package of the product that imports k8s.io/kubernetes.
//
// One Snapshot follows the cluster. A decision tries placements on it between Begin and End,
// and an undo log takes them back.
package fit

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Config configures a Snapshot.
type Config struct {
	Profile *Profile
	// ExpendableCutoff is the priority below which a running pod's room counts as free.
	ExpendableCutoff int
	// Plain runs every plugin in full for every check. It is the oracle for the fast path.
	Plain bool
}

// Snapshot is the cluster as the scheduler sees it. It is not safe for concurrent use.
type Snapshot struct {
	config    Config
	view      *cluster.View
	scheduler *scheduler

	// nodes also holds, without an Object, the nodes that only pods have named.
	nodes map[string]*Node
	// ordered is the existing nodes by name, then the simulated ones. Nil means out of date.
	ordered   []*Node
	infos     map[infoKey]*podInfo
	selectors selectorIndex
	// affinityPods is by namespace and shape ID.
	affinityPods map[cluster.Key]affinityPods

	simulation
}

// simulation is the state of one decision.
type simulation struct {
	storage *localstorage.Allocator
	plain   bool
	log     []step
	classes map[string]*EquivalenceClass
	// tracked are the topology states that have read some of the log.
	tracked []*topology
	drivers map[string]*storagev1.CSINode
	// serial numbers the Node objects of this decision, for the classes' bit sets.
	serial int
	// epoch moves whenever room is freed, which voids the cursors of searches.
	epoch int
	// focus, when set, is all that the lister shows.
	focus         []*Node
	reserved      map[cluster.Key]bool
	domainIndexes map[string]*domainIndex
	key           []byte
	// newClaims are those of successors' ephemeral volumes.
	newClaims map[cluster.Key]*corev1.PersistentVolumeClaim
	// affinityTargets are the expendable pods that count as ordinary ones.
	affinityTargets []placement
}

// Node is a node of the snapshot, real or simulated.
type Node struct {
	// Free room comes first and inline: searches read it for every node that they pass.
	freeCPU, freeMemory int64
	freePods, serial    int
	terminating, placed int

	// Object is the node as the scheduler sees it during this decision.
	Object *corev1.Node
	// Expendable are its pods that any more important pod can push out.
	Expendable []*Pod

	info *framework.NodeInfo
}

// Name returns the node's name.
func (n *Node) Name() string { return n.Object.Name }

// Pods yields the pods on the node, expendable ones aside, in no order.
func (n *Node) Pods(yield func(*Pod) bool) {
	for _, info := range n.info.Pods {
		if !yield(info.(*Pod)) {
			return
		}
	}
}

// BoundPods returns the pods that the scheduler has put on the node, expendable ones too, in order.
func (n *Node) BoundPods() (pods []*cluster.Pod) {
	for pod := range n.Pods {
		if pod.Class == nil {
			pods = append(pods, pod.Source)
		}
	}
	for _, pod := range n.Expendable {
		pods = append(pods, pod.Source)
	}
	slices.SortFunc(pods, func(a, b *cluster.Pod) int { return cluster.CompareKeys(a.Key(), b.Key()) })
	return pods
}

// HasTerminating reports whether any of its pods is being deleted.
func (n *Node) HasTerminating() bool { return n.terminating > 0 }

// HasPlacedPods reports whether this decision has put any pod on the node.
func (n *Node) HasPlacedPods() bool { return n.placed > 0 }

// Empty reports whether the node has only the pods that every node has.
func (n *Node) Empty() bool {
	for pod := range n.Pods {
		if !pod.Source.BelongsToNode() {
			return false
		}
	}
	return true
}

// Requested returns how much of a resource the node's pods ask for, CPU in millicores.
func (n *Node) Requested(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return n.info.Requested.MilliCPU
	case corev1.ResourceMemory:
		return n.info.Requested.Memory
	}
	return n.info.Requested.ScalarResources[name]
}

func (n *Node) refresh() {
	n.freeCPU = n.info.Allocatable.MilliCPU - n.info.Requested.MilliCPU
	n.freeMemory = n.info.Allocatable.Memory - n.info.Requested.Memory
	n.freePods = n.info.Allocatable.AllowedPodNumber - len(n.info.Pods)
}

func (n *Node) setObject(object *corev1.Node) {
	n.Object = object
	if object != nil {
		n.info.SetNode(object)
		n.refresh()
	}
}

// New returns the snapshot of a view that is still empty. Update must see every change to it.
func New(ctx context.Context, view *cluster.View, config Config) (*Snapshot, error) {
	s := &Snapshot{config: config, view: view}
	s.config.Plain = config.Plain || config.Profile.SpreadsByDefault
	var err error
	s.scheduler, err = newScheduler(ctx, config.Profile, s)
	s.Rebuild()
	return s, err
}

// Rebuild ends a decision that cannot be undone, because a panic may have cut a step short. It
// reads the nodes and pods from the view again.
func (s *Snapshot) Rebuild() {
	s.dropNewClaims()
	*s = Snapshot{
		config: s.config, view: s.view, scheduler: s.scheduler,
		nodes: map[string]*Node{}, infos: map[infoKey]*podInfo{}, affinityPods: map[cluster.Key]affinityPods{},
	}
	for _, node := range s.view.Nodes {
		s.Update(nil, node)
	}
	for _, set := range s.view.DaemonSets {
		s.Update(nil, set)
	}
	for _, pod := range s.view.Pods.Sorted() {
		s.Update(nil, pod)
	}
}

// Node returns the node of that name, or nil.
func (s *Snapshot) Node(name string) *Node {
	if node := s.nodes[name]; node != nil && node.Object != nil {
		return node
	}
	return nil
}

// Update follows one change of the view. It must not be called between Begin and End.
func (s *Snapshot) Update(before, after metav1.Object) {
	switch either := cmp.Or(after, before).(type) {
	case *cluster.Pod:
		if before != nil {
			s.removePod(before.(*cluster.Pod))
		}
		if after != nil {
			s.addPod(either)
		}
	case *corev1.Node:
		if before == nil || after == nil {
			s.ordered = nil
		}
		object, _ := after.(*corev1.Node)
		s.entry(either.Name).setObject(object)
		s.dropIfUnused(either.Name)
	case *cluster.DaemonSet:
		s.infoOf(either.Pod)
	default:
		// A store fails only on an object without a name.
		if store := s.scheduler.storeOf(either, s.config.Profile.SpreadsByDefault); store != nil && after != nil {
			_ = store.Update(after)
		} else if store != nil {
			_ = store.Delete(before)
		}
	}
}

func (s *Snapshot) entry(name string) *Node {
	node := s.nodes[name]
	if node == nil {
		node = &Node{info: framework.NewNodeInfo()}
		s.nodes[name] = node
	}
	return node
}

func (s *Snapshot) dropIfUnused(name string) {
	if node := s.nodes[name]; node.Object == nil && len(node.info.Pods)+len(node.Expendable) == 0 {
		delete(s.nodes, name)
	}
}

func (s *Snapshot) addPod(source *cluster.Pod) {
	info := s.infoOf(source)
	s.countAffinityPod(source, 1)
	if source.Spec.NodeName == "" {
		return
	}
	pod := &Pod{Source: source, podInfo: info, object: &source.Pod}
	node := s.entry(source.Spec.NodeName)
	if source.IsExpendable(s.config.ExpendableCutoff) {
		node.Expendable = append(node.Expendable, pod)
		return
	}
	pod.selectorGroup = s.selectors.of(pod)
	node.add(pod)
}

func (s *Snapshot) removePod(source *cluster.Pod) {
	s.countAffinityPod(source, -1)
	node := s.nodes[source.Spec.NodeName]
	if node == nil {
		return
	}
	node.Expendable = slices.DeleteFunc(node.Expendable, func(p *Pod) bool { return p.Source == source })
	for pod := range node.Pods {
		if pod.Source == source {
			node.remove(pod)
			break
		}
	}
	s.dropIfUnused(source.Spec.NodeName)
}

func (n *Node) add(pod *Pod) {
	n.info.AddPodInfo(pod)
	n.refresh()
	pod.placed++
	pod.selectorGroup.nodes[n]++
	if pod.selectorGroup.terminating {
		n.terminating++
	}
	if pod.Class != nil {
		n.placed++
	}
}

func (n *Node) remove(pod *Pod) {
	// RemovePod compares UIDs from the front, at the cost of a cache miss for each pod it passes.
	if i := slices.Index(n.info.Pods, fwk.PodInfo(pod)); i > 0 {
		n.info.Pods[0], n.info.Pods[i] = n.info.Pods[i], n.info.Pods[0]
	}
	// This fails only for a pod that is not on the node.
	_ = n.info.RemovePod(klog.Logger{}, pod.object)
	n.refresh()
	pod.placed--
	if pod.selectorGroup.terminating {
		n.terminating--
	}
	if pod.Class != nil {
		n.placed--
	}
	if pod.selectorGroup.nodes[n]--; pod.selectorGroup.nodes[n] == 0 {
		delete(pod.selectorGroup.nodes, n)
	}
}

// Begin starts a decision.
func (s *Snapshot) Begin(storage *localstorage.Allocator) {
	if s.ordered == nil {
		for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
			if node := s.nodes[name]; node.Object != nil {
				s.ordered = append(s.ordered, node)
			}
		}
	}
	s.selectors.compact(s.nodes)
	s.simulation = simulation{
		storage: storage, plain: s.config.Plain, classes: map[string]*EquivalenceClass{}, drivers: map[string]*storagev1.CSINode{},
		domainIndexes: map[string]*domainIndex{}, newClaims: map[cluster.Key]*corev1.PersistentVolumeClaim{},
	}
	s.addAffinityTargets()
	for _, node := range s.ordered {
		node.serial = s.nextSerial()
	}
}

// End undoes all that the decision tried.
func (s *Snapshot) End() {
	s.tracked = nil
	s.Rollback(0)
	s.removeAffinityTargets()
	s.dropNewClaims()
	s.simulation = simulation{}
}

func (s *Snapshot) nextSerial() int {
	s.serial++
	return s.serial - 1
}

// Nodes returns the existing nodes by name, then the simulated ones. It is valid between Begin
// and End.
func (s *Snapshot) Nodes() []*Node { return s.ordered }

// Storage returns the local storage of the snapshot's nodes. It is valid between Begin and End.
func (s *Snapshot) Storage() *localstorage.Allocator { return s.storage }
