package nodegroupapi

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/v1alpha1"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const writeTimeout = 30 * time.Second

// change brings one object up to date. It writes against the version that the decision read, so
// an edit in between makes it fail, and the next pass answers the edit.
type change struct {
	name  string
	apply func(context.Context) error
}

// write follows the passes until ctx ends.
func (a *API) write(ctx context.Context) {
	// shown is the last pass that needed no change.
	shown := &iteration{}
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case p := <-a.published:
			if p.plan == shown.plan && p.discovered == shown.discovered && same(p.groups, shown.groups) && same(p.instances, shown.instances) {
				continue
			}
			changes := slices.Concat(a.groupChanges(p), a.instanceChanges(p))
			if len(changes) == 0 {
				shown = p
			}
			err := a.apply(ctx, changes)
			if err != nil && !failing && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Could not update the node group resources; scaling is not affected")
			}
			failing = err != nil
		}
	}
}

func same[T comparable](a, b map[string]T) bool { return (a == nil) == (b == nil) && maps.Equal(a, b) }

func (a *API) apply(ctx context.Context, changes []change) (failure error) {
	for _, c := range changes {
		attempt, cancel := context.WithTimeout(ctx, writeTimeout)
		err := c.apply(attempt)
		cancel()
		// These three mean that the watch has news on its way.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			// Only an invalid object says nothing about the next.
			if failure = fmt.Errorf("%s: %w", c.name, err); !apierrors.IsInvalid(err) {
				break
			}
		}
		// Filling a large cluster takes minutes, during which an edit should still get its answer.
		if err == nil && len(a.published) > 0 {
			break
		}
	}
	return failure
}

func (a *API) groupChanges(p *iteration) (changes []change) {
	if p.groups == nil {
		return nil
	}
	client, managed := a.config.Groups, map[string]*cloud.NodeGroup{}
	for i := range p.cloud {
		managed[objectName(p.cloud[i].ID)] = &p.cloud[i]
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(managed)), maps.Keys(p.groups))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		object, group := p.groups[name], managed[name]
		gone := group == nil || isGone(group)
		switch {
		case group == nil && !p.discovered, gone && object == nil:
		case gone && object.Spec == v1alpha1.NodeGroupSpec{}:
			changes = append(changes, change{name, func(ctx context.Context) error { return client.Delete(ctx, name, unchanged(object)) }})
		case object == nil || !reflect.DeepEqual(object.Status, groupStatus(object, group, p.plan)):
			changes = append(changes, change{name, func(ctx context.Context) (err error) {
				if object == nil {
					if object, err = client.Create(ctx, &v1alpha1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
						return err
					}
				}
				updated := object.DeepCopy()
				updated.Status = groupStatus(object, group, p.plan)
				_, err = client.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
				return err
			}})
		}
	}
	return changes
}

// instanceChanges puts the answers to removal requests first.
func (a *API) instanceChanges(p *iteration) []change {
	if p.instances == nil {
		return nil
	}
	nodes := make(map[string]*plan.NodeOutcome, len(p.plan.Nodes))
	for _, node := range p.plan.Nodes {
		if node.ProviderID != "" {
			nodes[cloud.Key(node.ProviderID)] = node
		}
	}
	var answers, others []change
	left := maps.Clone(p.instances)
	for _, m := range machinesOf(p.cloud) {
		object, node := left[m.name], nodes[cloud.Key(m.ProviderID)]
		delete(left, m.name)
		if object != nil && reflect.DeepEqual(object.Status, instanceStatus(object, m, node)) {
			continue
		}
		c := change{m.name, func(ctx context.Context) error { return a.showMachine(ctx, object, m, node) }}
		if object != nil && object.Spec.Remove {
			answers = append(answers, c)
		} else {
			others = append(others, c)
		}
	}

	known, unread := map[string]bool{}, map[string]bool{}
	for i, group := range p.cloud {
		name := objectName(group.ID)
		known[name], unread[name] = true, group.Err != nil && !isGone(&p.cloud[i])
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		if group := left[name].Status.Group; !unread[group] && (known[group] || p.discovered) {
			others = append(others, change{name, func(ctx context.Context) error { return a.config.Instances.Delete(ctx, name, unchanged(left[name])) }})
		}
	}
	return append(answers, others...)
}

// showMachine creates, replaces or updates a machine's object, which may be nil.
func (a *API) showMachine(ctx context.Context, object *v1alpha1.NodeGroupInstance, m instance, node *plan.NodeOutcome) (err error) {
	client := a.config.Instances
	// A request must not pass to a machine that its author never saw. That goes for an object that
	// was created with one too, as a GitOps tool would do over and over.
	if object != nil && object.Status.VMID != m.VMID && (object.Status.VMID != "" || object.Spec.Remove) {
		if err := client.Delete(ctx, m.name, unchanged(object)); err != nil {
			return err
		}
		object = nil
	}
	if object == nil {
		if object, err = client.Create(ctx, &v1alpha1.NodeGroupInstance{ObjectMeta: metav1.ObjectMeta{Name: m.name}}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	updated := object.DeepCopy()
	updated.Status = instanceStatus(object, m, node)
	_, err = client.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

func unchanged(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
}
