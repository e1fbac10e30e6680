package clusterstate

import (
	"cmp"
	"fmt"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// failures gathers what has gone wrong in one node group into one failed scale-up.
type failures struct {
	plan.FailedScaleUp
	// retryAfter is set if the node group was only busy.
	retryAfter time.Duration
}

func (f *failures) failed(err *cloud.Error, nodes int) {
	err = cmp.Or(err, &cloud.Error{Message: "the machine could not be created"})
	code := cmp.Or(err.Code, "provisioning-state-failed")
	f.Event, f.Metric, f.Code, f.Message = why.ScaleUpFailed, "provisioning-state-failed", code, err.Message
	f.retryAfter = lo.Ternary(err.Class == cloud.Conflict, err.RetryAfter, 0)
	if code == "VMExtensionProvisioningFailed" || code == cloud.StartFailedCode {
		f.Metric = code
	}
	f.Nodes += nodes
}

func (f *failures) timedOut(nodes int, format string, args ...any) {
	if f.Event == "" {
		f.Event, f.Metric, f.Code, f.Message = why.ScaleUpTimedOut, "timeout", "timeout", fmt.Sprintf(format, args...)
	}
	f.Nodes += nodes
}

// trackInstances follows what has been paid for and is not a working node. An instance is upcoming
// exactly while Azure is still bringing it, whoever asked for it, up to the time-out.
func (b *builder) trackInstances(group *NodeGroup) {
	saved, now := group.saved, b.Clock.Now
	b.trackTarget(group)

	failures := &failures{FailedScaleUp: plan.FailedScaleUp{Group: group.ID}}
	for _, instance := range group.failedStarts {
		failures.failed(instance.Err, 1)
	}
	unregistered := map[string]checkpoint.UnregisteredInstance{}
	for _, instance := range group.unregistered {
		key := instanceKey(instance)
		entry, known := saved.Unregistered[key]
		if !known {
			entry = checkpoint.UnregisteredInstance{Since: now, SeenCreated: b.isBeingCreated(group, instance)}
		}
		b.trackUnregistered(group, instance, &entry, !known, failures)
		unregistered[key] = entry
	}
	for _, node := range group.Nodes {
		key := instanceKey(node.Instance)
		switch entry, known := saved.Unregistered[key]; {
		case !known:
		case node.State == plan.Starting:
			unregistered[key] = entry
		case node.State == plan.Unready && !entry.Reported:
			failures.timedOut(1, "node %s did not become ready: %s", node.Object.Name, node.UnreadyCause)
		}
	}
	if group.Err == nil || len(group.Instances) > 0 {
		// An empty group has been listed too.
		saved.Newest = cmp.Or(saved.Newest, time.Unix(1, 0).UTC())
		for i := range group.Instances {
			instance := &group.Instances[i]
			saved.Newest = lo.Latest(saved.Newest, instance.Created)
			// The delete can fail, and the instance must then still be known.
			if instance.State == cloud.Deleting {
				if entry, known := saved.Unregistered[instanceKey(instance)]; known {
					unregistered[instanceKey(instance)] = entry
					if b.Clock.Elapsed(entry.Since, b.Policy.Nodes.MaxProvisionTime) {
						group.overdueDeleting++
					}
				}
			}
		}
		saved.Unregistered = unregistered
	}
	b.trackPlaceholders(group, failures)

	if failures.Event != "" {
		// One failed operation shows first as itself, and then in its instances.
		if now.Sub(saved.Backoff.LastFailure) >= time.Minute || failures.Nodes > 0 {
			b.FailedScaleUps = append(b.FailedScaleUps, failures.FailedScaleUp)
		}
		if backoff := &saved.Backoff; failures.retryAfter > 0 {
			backoff.Until, backoff.Code, backoff.Message = lo.Latest(backoff.Until, now.Add(failures.retryAfter)), failures.Code, failures.Message
		} else {
			backoff.Start(now, failures.Code, failures.Message, &b.Policy.Nodes)
		}
	}
}

func instanceKey(instance *cloud.Instance) string {
	return instance.Name + "/" + instance.VMID[max(len(instance.VMID)-8, 0):]
}

// listed counts the node group's instances that its target includes.
func (g *NodeGroup) listed() int {
	return lo.CountBy(g.Instances, func(instance cloud.Instance) bool { return instance.State.InTarget() })
}
