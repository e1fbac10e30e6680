// Package nodegroupapi shows the node groups and their instances as NodeGroup and NodeGroupInstance objects,
// and hands what users ask for in them to the loop.
//
// It never calls Azure, and the loop never waits for it. The objects are optional: without them, flags and tags
// alone decide.
package nodegroupapi

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/v1alpha1"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/watch"
)

// firstReadTimeout is how long the first decision waits for the users' bounds.
const firstReadTimeout = 30 * time.Second

// Config is what an API works with.
type Config struct {
	Groups    Resource[*v1alpha1.NodeGroup, *v1alpha1.NodeGroupList]
	Instances Resource[*v1alpha1.NodeGroupInstance, *v1alpha1.NodeGroupInstanceList]
	// Discovered reports whether the provider knows all its node groups, so that one that it does not
	// return is gone.
	Discovered func() bool
	// ReadOnly honours the objects, and writes none.
	ReadOnly bool
}

// API implements loop.GroupAPI.
type API struct {
	config    Config
	groups    *objectCache[*v1alpha1.NodeGroup, *v1alpha1.NodeGroupList]
	instances *objectCache[*v1alpha1.NodeGroupInstance, *v1alpha1.NodeGroupInstanceList]
	// lastRead is what the last Adjust read, and so what the next plan was made with.
	lastRead atomic.Pointer[objects]
	// published holds the latest iteration, if the writer has not taken it yet.
	published chan *iteration

	warnedUnusable atomic.Bool
	stop           context.CancelFunc
	background     sync.WaitGroup
}

// objects holds both kinds by name. A map is nil while its kind cannot be read. Neither the maps
// nor the objects are modified.
type objects struct {
	groups    map[string]*v1alpha1.NodeGroup
	instances map[string]*v1alpha1.NodeGroupInstance
}

// iteration is one decision, with the objects that it was based on.
type iteration struct {
	objects
	cloud      []cloud.NodeGroup
	discovered bool
	plan       *plan.Plan
}

// Connect is Start on an API server.
func Connect(ctx context.Context, server *rest.Config, discovered func() bool, readOnly bool) (*API, error) {
	client, err := v1alpha1.NewClient(server)
	if err != nil {
		return nil, fmt.Errorf("--node-group-api: %w", err)
	}
	return Start(ctx, Config{Groups: client.Groups, Instances: client.Instances, Discovered: discovered, ReadOnly: readOnly}), nil
}

// Start returns once both kinds have been read, or have proved missing or forbidden. Close it
// when done.
func Start(ctx context.Context, config Config) *API {
	a := &API{config: config, published: make(chan *iteration, 1)}
	a.lastRead.Store(&objects{})
	ctx, a.stop = context.WithCancel(ctx)
	unusable := func(err error) {
		if !a.warnedUnusable.Swap(true) {
			klog.FromContext(ctx).Error(err, "The node group resources are missing or forbidden; scaling on flags and tags alone")
		}
	}
	a.groups, a.instances = newObjectCache(config.Groups, &v1alpha1.NodeGroup{}, unusable), newObjectCache(config.Instances, &v1alpha1.NodeGroupInstance{}, unusable)
	a.background.Go(func() { a.groups.run(ctx) })
	a.background.Go(func() { a.instances.run(ctx) })
	if !config.ReadOnly {
		a.background.Go(func() { a.write(ctx) })
	}

	waiting, cancel := context.WithTimeout(ctx, firstReadTimeout)
	defer cancel()
	for _, synced := range []chan struct{}{a.groups.synced, a.instances.synced} {
		select {
		case <-synced:
		case <-waiting.Done():
		}
	}
	return a
}

// Close returns when nothing is written any more.
func (a *API) Close() {
	a.stop()
	a.background.Wait()
}

// Adjust narrows the node groups' bounds, and returns the keys of the provider IDs of the instances
// that someone wants removed.
func (a *API) Adjust(groups []cloud.NodeGroup) ([]cloud.NodeGroup, map[string]bool) {
	current := &objects{groups: a.groups.byName(), instances: a.instances.byName()}
	a.lastRead.Store(current)
	if current.groups != nil && current.instances != nil {
		a.warnedUnusable.Store(false)
	}

	adjusted := slices.Clone(groups)
	for i, group := range groups {
		if object := current.groups[objectName(group.ID)]; object != nil {
			adjusted[i].Min, adjusted[i].Max, _ = effectiveBounds(group, object.Spec)
		}
	}
	return adjusted, requestedDeletions(groups, current.instances)
}

// requestedDeletions goes by the VM that an object's status shows, never by the object's name: a
// request is for the instance that its author saw.
func requestedDeletions(groups []cloud.NodeGroup, objects map[string]*v1alpha1.NodeGroupInstance) (requested map[string]bool) {
	wanted := map[string]bool{}
	for _, object := range objects {
		if object.Spec.Remove && object.Status.VMID != "" {
			wanted[object.Status.VMID] = true
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	requested = map[string]bool{}
	for _, group := range groups {
		for _, instance := range group.Instances {
			if wanted[instance.VMID] {
				requested[cloud.Key(instance.ProviderID)] = true
			}
		}
	}
	return requested
}

// Publish hands the writer the plan that followed the last Adjust. It has one caller at a time.
func (a *API) Publish(groups []cloud.NodeGroup, decision *plan.Plan) {
	if a.config.ReadOnly {
		return
	}
	select {
	case <-a.published:
	default:
	}
	a.published <- &iteration{objects: *a.lastRead.Load(), cloud: groups, discovered: a.config.Discovered(), plan: decision}
}

// Permissions returns what an API asks of the API server. Scaling needs none of it.
func Permissions(readOnly bool) (permissions []watch.Permission) {
	add := func(resource, without string, verbs ...string) {
		for _, verb := range verbs {
			permissions = append(permissions, watch.Permission{Verb: verb, Group: wellknown.Domain, Resource: resource, Without: without})
		}
	}
	for _, resource := range []string{v1alpha1.NodeGroups, v1alpha1.NodeGroupInstances} {
		add(resource, "edits to "+resource+" have no effect", "list", "watch")
		if !readOnly {
			add(resource, resource+" are not kept up to date", "create", "delete")
			add(resource+"/status", resource+" are not kept up to date", "update")
		}
	}
	return permissions
}
