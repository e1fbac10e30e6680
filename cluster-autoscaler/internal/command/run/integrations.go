package run

import (
	"context"
	"slices"
	"sync"

	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/restmapper"

	"tideline.internal/cluster-autoscaler/internal/integration/autoscalingapi"
	"tideline.internal/cluster-autoscaler/internal/integration/capacitybuffer"
	"tideline.internal/cluster-autoscaler/internal/loop"
	"tideline.internal/cluster-autoscaler/internal/observe/watch"
)

func (a *autoscaler) permissions() []watch.Permission {
	return slices.Concat(watch.Permissions(a.opts, a.kinds), autoscalingapi.Permissions(a.opts), capacitybuffer.Permissions(a.opts))
}

// startStatusWriters starts what writes to the objects of autoscaling.x-k8s.io, until ctx ends.
func (a *autoscaler) startStatusWriters(ctx context.Context, config *loop.Config, running *sync.WaitGroup) error {
	if len(autoscalingapi.Permissions(a.opts)) == 0 {
		return nil
	}
	// Each client has a rate limit of its own, so that buffers cannot hold up the answer to a request.
	clients, err := kubernetes.NewForConfig(a.rest)
	if err != nil {
		return err
	}
	writer := autoscalingapi.NewWriter(dynamic.NewForConfigOrDie(a.rest), clients.CoreV1(), a.opts.Buffers)
	config.Statuses = writer
	running.Go(func() { writer.Run(ctx) })
	if a.opts.Buffers.Controller {
		controller := capacitybuffer.New(capacitybuffer.Config{
			Clients: kubernetes.NewForConfigOrDie(a.rest), Dynamic: dynamic.NewForConfigOrDie(a.rest), Metadata: metadata.NewForConfigOrDie(a.rest),
			Mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(a.source.Clients.Discovery())), Options: a.opts.Buffers, Denied: a.source.Denied,
		})
		controller.RegisterMetrics(a.registry)
		running.Go(func() { controller.Run(ctx) })
	}
	return nil
}
