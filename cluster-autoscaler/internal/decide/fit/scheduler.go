package fit

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// scheduler is kube-scheduler's plugins, reading from a snapshot and from nothing else.
type scheduler struct {
	// ctx only carries a silent logger: the plugins do no I/O.
	ctx       context.Context
	framework framework.Framework
	// factory is never started. Its stores are filled from the view, between decisions.
	factory informers.SharedInformerFactory

	// The fast path calls the framework's own plugin instances directly, sorted by scope.
	preFilters    []fwk.PreFilterPlugin
	nodeFilters   []scopedFilter
	spread        topologyPlugin
	affinity      topologyPlugin
	checksAmounts bool
}

type scopedFilter struct {
	fwk.FilterPlugin
	scope scope
}

type topologyPlugin interface {
	fwk.PreFilterPlugin
	fwk.FilterPlugin
}

// The framework records metrics, which must exist although nobody collects them.
var initMetrics = sync.OnceFunc(metrics.InitMetrics)

func newScheduler(ctx context.Context, profile *Profile, snapshot *Snapshot) (*scheduler, error) {
	initMetrics()
	s := &scheduler{
		ctx:     klog.NewContext(context.WithoutCancel(ctx), klog.Logger{}),
		factory: informers.NewSharedInformerFactory(&kubernetes.Clientset{}, 0),
	}
	registry, instances := plugins.NewInTreeRegistry(), map[string]fwk.Plugin{}
	registry[localStorageName] = func(context.Context, apiruntime.Object, fwk.Handle) (fwk.Plugin, error) {
		return localStoragePlugin{snapshot}, nil
	}
	for name, build := range registry {
		registry[name] = func(ctx context.Context, args apiruntime.Object, handle fwk.Handle) (plugin fwk.Plugin, err error) {
			instances[name], err = build(ctx, args, handle)
			return instances[name], err
		}
	}
	// This ends the framework's recorder of metrics, which would wake once a second for ever.
	building, built := context.WithCancel(s.ctx)
	defer built()
	var err error
	s.framework, err = frameworkruntime.NewFramework(building, registry, &profile.profile,
		frameworkruntime.WithInformerFactory(s.factory),
		frameworkruntime.WithSnapshotSharedLister(lister{snapshot: snapshot}),
		frameworkruntime.WithSharedCSIManager(csiLister{snapshot}),
		frameworkruntime.WithParallelism(runtime.GOMAXPROCS(0)))
	if err != nil {
		return nil, fmt.Errorf("build the scheduler's plugins: %w", err)
	}

	enabled := s.framework.ListPlugins()
	for _, plugin := range enabled.PreFilter.Enabled {
		if filters[plugin.Name] != otherNodes {
			s.preFilters = append(s.preFilters, instances[plugin.Name].(fwk.PreFilterPlugin))
		}
	}
	for _, plugin := range enabled.Filter.Enabled {
		switch instance := instances[plugin.Name]; plugin.Name {
		case names.PodTopologySpread:
			s.spread = instance.(topologyPlugin)
		case names.InterPodAffinity:
			s.affinity = instance.(topologyPlugin)
		default:
			s.nodeFilters = append(s.nodeFilters, scopedFilter{instance.(fwk.FilterPlugin), filters[plugin.Name]})
			s.checksAmounts = s.checksAmounts || plugin.Name == names.NodeResourcesFit
		}
	}
	// Ours goes last, so that its refusal means that the pod fits in every other way.
	slices.SortStableFunc(s.nodeFilters, func(a, b scopedFilter) int { return cmp.Compare(a.order(), b.order()) })
	return s, nil
}

func (f scopedFilter) order() int {
	if f.Name() == localStorageName {
		return 1
	}
	return 0
}

// storeOf returns the store in which the plugins look such an object up, or nil.
func (s *scheduler) storeOf(object metav1.Object, spreadsByDefault bool) cache.Store {
	core, storage := s.factory.Core().V1(), s.factory.Storage().V1()
	switch object.(type) {
	case *corev1.PersistentVolumeClaim:
		return core.PersistentVolumeClaims().Informer().GetStore()
	case *corev1.PersistentVolume:
		return core.PersistentVolumes().Informer().GetStore()
	case *corev1.Namespace:
		return core.Namespaces().Informer().GetStore()
	case *storagev1.StorageClass:
		return storage.StorageClasses().Informer().GetStore()
	case *storagev1.CSINode:
		return storage.CSINodes().Informer().GetStore()
	case *storagev1.CSIDriver:
		return storage.CSIDrivers().Informer().GetStore()
	case *storagev1.CSIStorageCapacity:
		return storage.CSIStorageCapacities().Informer().GetStore()
	case *storagev1.VolumeAttachment:
		return storage.VolumeAttachments().Informer().GetStore()
	}
	if !spreadsByDefault {
		return nil
	}
	switch object.(type) {
	case *corev1.Service:
		return core.Services().Informer().GetStore()
	case *corev1.ReplicationController:
		return core.ReplicationControllers().Informer().GetStore()
	case *appsv1.ReplicaSet:
		return s.factory.Apps().V1().ReplicaSets().Informer().GetStore()
	case *appsv1.StatefulSet:
		return s.factory.Apps().V1().StatefulSets().Informer().GetStore()
	}
	return nil
}

const localStorageName = "LocalStorage"

// localStoragePlugin is the Filter plugin for node-local volumes. The stock plugins never see
// the volumes that it handles.
type localStoragePlugin struct{ snapshot *Snapshot }

func (localStoragePlugin) Name() string { return localStorageName }

func (p localStoragePlugin) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	data, err := state.Read(localStorageName)
	if err != nil {
		return nil
	}
	if rejected := p.snapshot.storage.Check(data.(localVolumesState).pod.LocalVolumes, node.Node()); rejected != "" {
		return fwk.NewStatus(fwk.Unschedulable, rejected)
	}
	return nil
}

type localVolumesState struct{ pod *Pod }

func (d localVolumesState) Clone() fwk.StateData { return d }

func newCycle(pod *Pod) *framework.CycleState {
	state := framework.NewCycleState()
	if pod.LocalVolumes.NeedsSpace() {
		state.Write(localStorageName, localVolumesState{pod})
	}
	return state
}
