// Package fit says whether a pod fits a node, by kube-scheduler's own plugins. It is the only
// package of the product that imports k8s.io/kubernetes.
//
// One long-lived Snapshot mirrors the cluster. A decision simulates placements on it between Begin and End, and an
// undo log rolls them back.
package fit

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/util/feature"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"tideline.internal/cluster-autoscaler/internal/decide/dra"
	"tideline.internal/cluster-autoscaler/internal/decide/labelindex"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Config configures a Snapshot.
type Config struct {
	Profile *Profile
	// ExpendableCutoff is the priority below which a running pod's resources count as free.
	ExpendableCutoff int
	// DynamicResources says whether resource claims are simulated.
	DynamicResources bool
	// Plain runs every plugin in full for every check, with no caching. Tests compare the fast path with it.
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
	infos     map[infoKey]*sharedInfo
	selectors selectorIndex
	// affinityPods is keyed by namespace and shape ID.
	affinityPods map[cluster.Key]affinityPods
	inventory    *dra.Inventory

	simulation
}

// simulation is the state of one decision.
type simulation struct {
	storage *localstorage.Allocator
	devices *dra.Allocator
	plain   bool

	// existing are the nodes that are not simulated.
	existing NodeList
	undoLog  []undoEntry
	// nodeChanges are the entries of the undo log that add or change a node.
	nodeChanges []nodeChange
	// freed gets a node whenever it loses a pod or its object changes, and is never rolled back. epoch increases then too, and
	// when a simulated node goes. relabelled counts the changes to a node's labels.
	freed             []*Node
	epoch, relabelled int

	classes       map[string]*EquivalenceClass
	constraints   map[string]*Constraints
	spreadDomains map[string]*spreadDomains
	// affinityRules are those of the classes that do not spread.
	affinityRules map[*selectorGroup]*topologyRules
	counting
	defaultSpread defaultSpread

	drivers      map[string]*storagev1.CSINode
	volumeStates map[templateKey]*volumeState
	preBound     map[cluster.Key]bool
	key          []byte
	// newClaims are the simulated claims of replacement pods' ephemeral volumes.
	newClaims map[cluster.Key]*corev1.PersistentVolumeClaim
	// simulatedInfos are those of pods that are not in the view.
	simulatedInfos []infoKey
	// affinityTerms are those of affinityPods, and affinityTargets the expendable pods that addAffinityTargets has made ordinary ones.
	affinityTerms   labelindex.Selectors[fwk.AffinityTerm]
	affinityTargets []*Pod
}

// New returns the snapshot of a view that is still empty. Update must see every change to it.
func New(ctx context.Context, view *cluster.View, config Config) (*Snapshot, error) {
	s := &Snapshot{config: config, view: view, selectors: newSelectorIndex(sets.New[string]())}
	var err error
	s.scheduler, err = newScheduler(ctx, config.Profile, s)
	s.Rebuild()
	return s, err
}

// Rebuild reads the nodes and pods from the view again. It is for after a panic, which can leave the undo log
// incomplete, and gives back the memory that deleted pods have made the tables take.
func (s *Snapshot) Rebuild() {
	s.dropNewClaims()
	*s = Snapshot{
		config: s.config, view: s.view, scheduler: s.scheduler, inventory: dra.NewInventory(s.view), selectors: newSelectorIndex(s.selectors.labelKeys),
		nodes: map[string]*Node{}, infos: map[infoKey]*sharedInfo{}, affinityPods: map[cluster.Key]affinityPods{},
	}
	for _, node := range s.view.Nodes {
		s.Update(nil, node)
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

// Update applies one change of the view. It must not be called between Begin and End.
func (s *Snapshot) Update(before, after metav1.Object) {
	s.inventory.Update(before, after)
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
		s.ensureNode(either.Name).setObject(object)
		s.dropIfUnused(either.Name)
	case *cluster.DaemonSet:
		s.selectors.addLabelKeys(selectorKeys(&either.Pod.Spec))
	case *cluster.PodTemplate:
		s.selectors.addLabelKeys(selectorKeys(&either.Pod.Spec))
	default:
		if s.config.Profile.SpreadsByDefault {
			s.selectors.addLabelKeys(defaultSelectorKeys(either))
		}
		// A store fails only on an object without a name.
		if store := s.scheduler.storeOf(either, s.config.Profile.SpreadsByDefault); store != nil && after != nil {
			_ = store.Update(after)
		} else if store != nil {
			_ = store.Delete(before)
		}
	}
}

func (s *Snapshot) ensureNode(name string) *Node {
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
	info.pods++
	s.countAffinityPod(source, 1)
	if source.Spec.NodeName == "" {
		return
	}
	pod := &Pod{Source: source, sharedInfo: info, object: &source.Pod}
	node := s.ensureNode(source.Spec.NodeName)
	if source.IsExpendable(s.config.ExpendableCutoff) {
		node.Expendable = append(node.Expendable, pod)
		return
	}
	pod.selectorGroup = s.selectorGroupOf(pod)
	node.add(pod)
}

func (s *Snapshot) removePod(source *cluster.Pod) {
	s.countAffinityPod(source, -1)
	info := s.infoOf(source)
	if info.pods--; info.pods == 0 {
		delete(s.infos, infoKey{source.Shape, source.Namespace})
	}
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
		existing: NodeList{nodes: s.ordered}, storage: storage, plain: s.config.Plain, drivers: map[string]*storagev1.CSINode{}, newClaims: map[cluster.Key]*corev1.PersistentVolumeClaim{},
		classes: map[string]*EquivalenceClass{}, constraints: map[string]*Constraints{}, spreadDomains: map[string]*spreadDomains{},
		volumeStates: map[templateKey]*volumeState{}, affinityRules: map[*selectorGroup]*topologyRules{},
		counting: counting{counts: map[countsKey]*podCounts{}, bySelector: labelindex.Selectors[*podCounts]{}, byTerm: map[*antiAffinityTerm]*podCounts{}},
	}
	s.devices = dra.NewAllocator(s.inventory, dra.Config{
		Enabled: s.config.DynamicResources && s.scheduler.has(names.DynamicResources), ExtendedResources: feature.DefaultFeatureGate.Enabled(features.DRAExtendedResource),
		Plain: s.config.Plain, Search: s.scheduler.searchDevices,
	})
	s.addAffinityTargets()
}

// End rolls back everything that the decision simulated.
func (s *Snapshot) End() {
	s.stopCounting()
	s.spreadDomains = nil
	s.Rollback(0)
	s.removeAffinityTargets()
	s.dropNewClaims()
	for _, key := range s.simulatedInfos {
		delete(s.infos, key)
	}
	s.simulation = simulation{}
}

// Nodes returns the existing nodes by name, then the simulated ones. It is valid between Begin
// and End.
func (s *Snapshot) Nodes() []*Node { return s.ordered }

// Storage returns the local storage of the snapshot's nodes. It is valid between Begin and End.
func (s *Snapshot) Storage() *localstorage.Allocator { return s.storage }

// Devices returns the devices of the snapshot's nodes. It is valid between Begin and End.
func (s *Snapshot) Devices() *dra.Allocator { return s.devices }
