package cluster

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Watch feeds the queue from the API server until ctx ends, and returns once every kind has
// been listed. Only the priority ConfigMap in namespace is watched of all ConfigMaps.
//
// It uses bare reflectors: an informer would keep a second index of every object.
func Watch(ctx context.Context, clients kubernetes.Interface, kinds []*Kind, namespace string, queue *Queue) error {
	var stores []*queueStore
	for _, kind := range kinds {
		scope, selector := metav1.NamespaceAll, fields.Everything()
		switch kind {
		case Pods:
			selector = fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")
		case ConfigMaps:
			scope, selector = namespace, fields.OneTermEqualSelector("metadata.name", PriorityConfigMap)
		}
		store := &queueStore{kind: kind, queue: queue, listed: make(chan struct{})}
		stores = append(stores, store)
		source := cache.NewListWatchFromClient(kind.client(clients), kind.Resource, scope, selector)
		reflector := cache.NewReflectorWithOptions(source, kind.example, store, cache.ReflectorOptions{Name: kind.Resource})
		go reflector.RunWithContext(ctx)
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

// queueStore is the reflector's side of a Queue.
type queueStore struct {
	kind   *Kind
	queue  *Queue
	once   sync.Once
	listed chan struct{}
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
	s.once.Do(func() { close(s.listed) })
	return nil
}

func (s *queueStore) Resync() error { return nil }

// Transformer trims a streamed list as it arrives, so that whole objects never pile up.
func (s *queueStore) Transformer() cache.TransformFunc {
	return func(object any) (any, error) {
		if trimmed := s.queue.Trim(object); trimmed != nil {
			return trimmed, nil
		}
		return object, nil
	}
}
