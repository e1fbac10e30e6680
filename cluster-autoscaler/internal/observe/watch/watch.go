package watch

import (
	"cmp"
	"context"
	"slices"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Source is an API server to watch.
type Source struct {
	Clients kubernetes.Interface
	// Dynamic reads the kinds that have Versions.
	Dynamic dynamic.Interface
	// Namespace holds the only ConfigMap that is watched, which is the priority expander's.
	Namespace string
	// Denied are the permissions that are known to be missing. A kind that needs one is watched once it is granted.
	Denied []Permission
}

// Start feeds the queue until ctx ends. It returns once every kind has been listed or, if optional, has proved
// unavailable.
//
// It uses bare reflectors: an informer would keep a second index of every object.
func (s Source) Start(ctx context.Context, kinds []*cluster.Kind, queue *cluster.Queue) error {
	if !slices.Contains(kinds, cluster.ResourceSlices) {
		queue.Unreadable(cluster.ResourceSlices)
	}
	var stores []*queueStore
	for _, kind := range kinds {
		store := &queueStore{kind: kind, queue: queue, listed: make(chan struct{})}
		store.markListed, stores = sync.OnceFunc(func() { close(store.listed) }), append(stores, store)
		if kind.Optional {
			go s.watchOptional(ctx, store)
		} else {
			go s.builtInReflector(store).RunWithContext(ctx)
		}
	}
	for _, store := range stores {
		select {
		case <-store.listed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s Source) builtInReflector(store *queueStore) *cache.Reflector {
	kind, scope, selector := store.kind, metav1.NamespaceAll, fields.Everything()
	switch kind {
	case cluster.Pods:
		selector = fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")
	case cluster.ConfigMaps:
		scope, selector = s.Namespace, fields.OneTermEqualSelector("metadata.name", wellknown.PriorityConfigMap)
	}
	source := cache.NewListWatchFromClient(restClient(s.Clients, kind), kind.Resource, scope, selector)
	source.ListWithContextFunc = trimmedList(source.ListWithContextFunc, &store.queue.Trimmer)
	return cache.NewReflectorWithOptions(source, kind.New(), store, cache.ReflectorOptions{Name: kind.Resource})
}

// queueStore is the reflector's side of a cluster.Queue.
type queueStore struct {
	kind       *cluster.Kind
	queue      *cluster.Queue
	listed     chan struct{}
	markListed func()
}

func (s *queueStore) Add(object any) error {
	s.queue.Put(object.(metav1.Object))
	return nil
}

func (s *queueStore) Update(object any) error { return s.Add(object) }

func (s *queueStore) Delete(object any) error {
	s.queue.Remove(object.(metav1.Object))
	return nil
}

func (s *queueStore) Replace(objects []any, _ string) error {
	s.queue.Replace(s.kind, objects)
	s.markListed()
	return nil
}

func (s *queueStore) Resync() error { return nil }

// Transformer trims a streamed list as it arrives, so that whole objects never pile up.
func (s *queueStore) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return cmp.Or[any](s.queue.Trim(object), object), nil }
}

func restClient(clients kubernetes.Interface, kind *cluster.Kind) rest.Interface {
	switch kind.Group {
	case "policy":
		return clients.PolicyV1().RESTClient()
	case "apps":
		return clients.AppsV1().RESTClient()
	case "batch":
		return clients.BatchV1().RESTClient()
	case resourcev1.GroupName:
		return clients.ResourceV1().RESTClient()
	case storagev1.GroupName:
		return clients.StorageV1().RESTClient()
	}
	return clients.CoreV1().RESTClient()
}

// Kinds returns the kinds that decisions under these settings read. Services matter only if the
// scheduler has default spread constraints.
func Kinds(opts *options.Options, defaultSpread bool) []*cluster.Kind {
	policy := &opts.Policy
	return slices.DeleteFunc(slices.Clone(cluster.Kinds), func(kind *cluster.Kind) bool {
		switch kind {
		case cluster.Services:
			return !defaultSpread
		case cluster.ConfigMaps:
			return !slices.Contains(policy.ScaleUp.Expanders, "priority")
		case cluster.PodTemplates:
			return !policy.Demand.Requests && !policy.Demand.Buffers
		case cluster.ProvisioningRequests:
			return !policy.Demand.Requests
		case cluster.CapacityBuffers:
			return !policy.Demand.Buffers
		case cluster.CapacityQuotas:
			return !policy.Limits.CapacityQuotas
		case cluster.PodGroups:
			return !policy.ScaleDown.KeepGangs
		}
		return kind.Group == resourcev1.GroupName && !policy.Pods.DynamicResources
	})
}
