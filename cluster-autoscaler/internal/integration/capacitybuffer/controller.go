// Package capacitybuffer is the controller that resolves the spec of each CapacityBuffer to a PodTemplate and a number,
// in its status. It works beside the loop, which reads only that status.
package capacitybuffer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/integration/autoscalingapi"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/watch"
	"tideline.internal/cluster-autoscaler/internal/options"
)

const (
	// resyncPeriod covers what is not watched, such as a LimitRange or a custom workload.
	resyncPeriod = 5 * time.Minute
	// batchDelay makes one reconciliation of the many changes that a quota sees while pods come and go.
	batchDelay = time.Second
)

var (
	podTemplates   = schema.GroupVersionResource{Version: "v1", Resource: "podtemplates"}
	resourceQuotas = schema.GroupVersionResource{Version: "v1", Resource: "resourcequotas"}
)

// Config is what a Controller works with.
type Config struct {
	Clients  kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// Mapper finds the resource of a scalableRef that is not one of Kubernetes' own workloads.
	Mapper  meta.ResettableRESTMapper
	Options options.Buffers
	// Denied are the permissions that are known to be missing.
	Denied []watch.Permission
}

// Controller reconciles a namespace at a time, since its buffers share its ResourceQuotas.
type Controller struct {
	Config
	queue   workqueue.TypedRateLimitingInterface[string]
	buffers cache.SharedIndexInformer
	// watched holds the resources whose changes queue a namespace. Each is watched from when a buffer first needs it.
	watched map[schema.GroupVersionResource]bool
	denials autoscalingapi.Denials

	mu sync.Mutex
	// reconciled has when each buffer last was.
	reconciled map[types.UID]time.Time
}

// New returns a controller that does nothing until it is Run.
func New(config Config) *Controller {
	return &Controller{
		Config: config, queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, resyncPeriod)),
		watched: map[schema.GroupVersionResource]bool{}, reconciled: map[types.UID]time.Time{},
	}
}

// Run reconciles until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	context.AfterFunc(ctx, c.queue.ShutDown)
	if !c.watchBuffers(ctx) {
		return
	}
	for {
		namespace, shutDown := c.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		buffers := c.buffersIn(namespace)
		if err := c.reconcile(ctx, buffers); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not reconcile the CapacityBuffers; trying again", "namespace", namespace)
			c.queue.AddRateLimited(namespace)
		} else if c.queue.Forget(namespace); len(buffers) > 0 {
			c.queue.AddAfter(namespace, resyncPeriod)
		}
		c.queue.Done(namespace)
	}
}

// watchBuffers waits until they are installed and may be read.
func (c *Controller) watchBuffers(ctx context.Context) (watching bool) {
	var resource schema.GroupVersionResource
	warn := sync.OnceFunc(func() {
		klog.FromContext(ctx).Error(nil, "The CapacityBuffer controller waits until capacitybuffers are installed and may be read")
	})
	if wait.PollUntilContextCancel(ctx, watch.UnavailableRetryInterval, true, func(ctx context.Context) (_ bool, err error) {
		if resource, err = watch.Served(ctx, c.Clients, cluster.CapacityBuffers); err == nil {
			if missing, err := watch.MissingPermissions(ctx, c.Clients, watch.ReadPermissions([]*cluster.Kind{cluster.CapacityBuffers}, "")); err == nil && len(missing) == 0 {
				return true, nil
			}
		}
		warn()
		return false, nil
	}) != nil {
		return false
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(c.Dynamic, resource, metav1.NamespaceAll, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, nil).Informer()
	c.mu.Lock()
	c.buffers = informer
	c.mu.Unlock()
	// A change of the status alone is our own.
	isNews := func(before, after metav1.Object) bool {
		return before.GetGeneration() != after.GetGeneration() || before.GetUID() != after.GetUID()
	}
	startInformer(ctx, informer, isNews, func(buffer cluster.Key) { c.queue.Add(buffer.Namespace) })
	return cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
}

func startInformer(ctx context.Context, informer cache.SharedIndexInformer, isNews func(before, after metav1.Object) bool, changed func(cluster.Key)) {
	notify := func(object any) {
		if key, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(key)
		}
	}
	// This fails only on an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(before, after any) {
		if isNews(before.(metav1.Object), after.(metav1.Object)) {
			notify(after)
		}
	}})
	go informer.RunWithContext(ctx)
}

// watch queues a namespace whenever an object of the resource changes that one of its buffers depends on.
func (c *Controller) watch(ctx context.Context, resource schema.GroupVersionResource) {
	if c.watched[resource] || c.isDenied("list", resource.Resource) || c.isDenied("watch", resource.Resource) {
		return
	}
	c.watched[resource] = true
	informer := metadatainformer.NewFilteredMetadataInformer(c.Metadata, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	_ = informer.SetTransform(func(object any) (any, error) {
		if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
			partial.ManagedFields, partial.Annotations, partial.Labels = nil, nil, nil
		}
		return object, nil
	})
	startInformer(ctx, informer, func(_, _ metav1.Object) bool { return true }, func(key cluster.Key) {
		if slices.ContainsFunc(c.buffersIn(key.Namespace), func(buffer *autoscaling.CapacityBuffer) bool {
			return resource == resourceQuotas || slices.Contains([]string{lo.FromPtr(buffer.Spec.PodTemplateRef).Name, lo.FromPtr(buffer.Spec.ScalableRef).Name, templateName(buffer)}, key.Name)
		}) {
			c.queue.AddAfter(key.Namespace, batchDelay)
		}
	})
}

func (c *Controller) isDenied(verb, resource string) bool {
	return slices.ContainsFunc(c.Denied, func(p watch.Permission) bool { return p.Verb == verb && p.Resource == resource })
}

func (c *Controller) buffersIn(namespace string) []*autoscaling.CapacityBuffer {
	// This fails only for an index that does not exist.
	objects, _ := c.buffers.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	return served(objects)
}

// served returns the buffers that are ours to resolve.
func served(objects []any) []*autoscaling.CapacityBuffer {
	return lo.FilterMap(objects, func(object any, _ int) (*autoscaling.CapacityBuffer, bool) {
		buffer := &autoscaling.CapacityBuffer{}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.(*unstructured.Unstructured).Object, buffer)
		return buffer, err == nil && buffer.IsActive() && buffer.DeletionTimestamp == nil && (buffer.Spec.PodTemplateRef != nil || buffer.Spec.ScalableRef != nil)
	})
}

// Permissions returns what a Controller asks of the API server, besides writing the status. Scaling needs none of it.
func Permissions(opts *options.Options) (permissions []watch.Permission) {
	if !opts.Buffers.Controller || opts.Loop.DryRun {
		return nil
	}
	add := func(resource schema.GroupVersionResource, without string, verbs ...string) {
		for _, verb := range verbs {
			permissions = append(permissions, watch.Permission{Verb: verb, Group: resource.Group, Resource: resource.Resource, Without: without})
		}
	}
	add(podTemplates, "buffers are not resolved", "list", "watch", "create", "update")
	add(resourceQuotas, "ResourceQuotas do not limit buffers", "list", "watch")
	for _, workload := range workloads {
		add(workload.resource, "buffers follow "+workload.resource.Resource+" only every 5 minutes", "list", "watch")
	}
	if opts.Buffers.DryRunPods {
		add(schema.GroupVersionResource{Resource: "pods"}, "LimitRanges and webhooks do not apply to buffers", "create")
	}
	return permissions
}
