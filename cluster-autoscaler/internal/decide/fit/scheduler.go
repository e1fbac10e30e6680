package fit

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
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

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// scheduler holds kube-scheduler's plugins, set up to read from a snapshot instead of the API server.
type scheduler struct {
	// ctx only carries a silent logger: the plugins do no I/O.
	ctx       context.Context
	framework framework.Framework
	// factory is never started. Its stores are filled from the view, between decisions.
	factory informers.SharedInformerFactory

	// The fast path calls the framework's plugin instances directly, so that it can cache their state.
	preFilters  []fwk.PreFilterPlugin
	nodeFilters []scopedFilter
	// resources is NodeResourcesFit, which preFilters leaves out.
	resources fwk.PreFilterPlugin
	// enabled names the profile's filters.
	enabled sets.Set[string]
	// dynamicResources is built when first needed.
	dynamicResources allocatingPlugin
	manager          *draManager
}

type scopedFilter struct {
	fwk.FilterPlugin
	name  string
	scope scope
}

func (s *scheduler) has(filter string) bool { return s.enabled.Has(filter) }

// The framework records metrics, which must exist although nobody collects them.
var initMetrics = sync.OnceFunc(metrics.InitMetrics)

func newScheduler(ctx context.Context, profile *Profile, snapshot *Snapshot) (*scheduler, error) {
	initMetrics()
	s := &scheduler{
		ctx:     klog.NewContext(context.WithoutCancel(ctx), klog.Logger{}),
		factory: informers.NewSharedInformerFactory(&kubernetes.Clientset{}, 0),
		manager: &draManager{snapshot: snapshot},
		enabled: sets.New[string](),
	}
	registry, instances := plugins.NewInTreeRegistry(), map[string]fwk.Plugin{}
	registry[localStorageName] = func(context.Context, apiruntime.Object, fwk.Handle) (fwk.Plugin, error) {
		return localStoragePlugin{snapshot}, nil
	}
	registry[names.DynamicResources] = func(context.Context, apiruntime.Object, fwk.Handle) (fwk.Plugin, error) {
		return devicesPlugin{snapshot}, nil
	}
	for name, build := range registry {
		registry[name] = func(ctx context.Context, args apiruntime.Object, handle fwk.Handle) (plugin fwk.Plugin, err error) {
			instances[name], err = build(ctx, args, handle)
			return instances[name], err
		}
	}
	// Cancelling this stops the framework's metrics recorder, which would otherwise wake every second.
	building, built := context.WithCancel(s.ctx)
	defer built()
	var err error
	s.framework, err = frameworkruntime.NewFramework(building, registry, &profile.profile,
		frameworkruntime.WithInformerFactory(s.factory),
		frameworkruntime.WithSnapshotSharedLister(lister{snapshot: snapshot}),
		frameworkruntime.WithSharedCSIManager(csiLister{snapshot}),
		frameworkruntime.WithSharedDRAManager(s.manager),
		frameworkruntime.WithParallelism(runtime.GOMAXPROCS(0)))
	if err != nil {
		return nil, fmt.Errorf("build the scheduler's plugins: %w", err)
	}

	enabled := s.framework.ListPlugins()
	for _, plugin := range enabled.PreFilter.Enabled {
		if plugin.Name == names.NodeResourcesFit {
			s.resources = instances[plugin.Name].(fwk.PreFilterPlugin)
		} else if filters[plugin.Name] != clusterScope {
			s.preFilters = append(s.preFilters, instances[plugin.Name].(fwk.PreFilterPlugin))
		}
	}
	for _, plugin := range enabled.Filter.Enabled {
		if s.enabled.Insert(plugin.Name); filters[plugin.Name] != clusterScope && plugin.Name != localStorageName {
			s.nodeFilters = append(s.nodeFilters, scopedFilter{instances[plugin.Name].(fwk.FilterPlugin), plugin.Name, filters[plugin.Name]})
		}
	}
	// Local storage goes last, so that its rejection means that the pod fits in every other way.
	s.nodeFilters = append(s.nodeFilters, scopedFilter{localStoragePlugin{snapshot}, localStorageName, filters[localStorageName]})
	return s, nil
}

// storeOf returns the store in which the plugins look such an object up, or nil.
func (s *scheduler) storeOf(object metav1.Object, spreadsByDefault bool) cache.Store {
	switch object.(type) {
	case *corev1.PersistentVolumeClaim, *corev1.PersistentVolume, *corev1.Namespace, *storagev1.StorageClass,
		*storagev1.CSINode, *storagev1.CSIDriver, *storagev1.CSIStorageCapacity, *storagev1.VolumeAttachment:
	case *corev1.Service, *corev1.ReplicationController, *appsv1.ReplicaSet, *appsv1.StatefulSet:
		// Only default spread constraints read these, for their selectors.
		if !spreadsByDefault {
			return nil
		}
	default:
		return nil
	}
	kind := cluster.KindOf(object)
	// The factory knows every built-in resource.
	informer, _ := s.factory.ForResource(schema.GroupVersionResource{Group: kind.Group, Version: "v1", Resource: kind.Resource})
	return informer.Informer().GetStore()
}
