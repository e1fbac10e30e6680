package health

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Cause is why a machine is deleted without ever having been drained.
type Cause string

// The causes of strays.
const (
	Unregistered Cause = "Unregistered"
	FailedToBoot Cause = "Failed"
	Evicted      Cause = "Evicted"
)

// Stray is a machine without a node that is to be deleted.
type Stray struct {
	Group    string         `json:"group"`
	Instance cloud.Instance `json:"instance"`
	Cause    Cause          `json:"cause"`
}

// Failure is a scale-up that did not give its nodes.
type Failure struct {
	Group string `json:"group"`
	// Event is the reason of the event that reports it, and Metric that of the metric.
	Event   string `json:"event"`
	Metric  string `json:"metric"`
	Code    string `json:"code"`
	Message string `json:"message"`
	Nodes   int    `json:"nodes"`
}

// tally gathers one group's bad news into one failure.
type tally struct{ Failure }

func (t *tally) failed(err *cloud.Error, nodes int) {
	if err == nil {
		err = &cloud.Error{Message: "the machine could not be created"}
	}
	code := cmp.Or(err.Code, "provisioning-state-failed")
	t.Event, t.Metric, t.Code, t.Message = "ScaleUpFailed", "provisioning-state-failed", code, err.Message
	if code == "VMExtensionProvisioningFailed" {
		t.Metric = code
	}
	t.Nodes += nodes
}

func (t *tally) timedOut(nodes int, format string, args ...any) {
	if t.Event == "" {
		t.Event, t.Metric, t.Code, t.Message = "ScaleUpTimedOut", "timeout", "timeout", fmt.Sprintf(format, args...)
	}
	t.Nodes += nodes
}

// trackMachines follows what has been paid for and is not a working node. A machine is upcoming
// exactly while Azure is still bringing it, whoever asked for it, up to the time-out.
func (w *World) trackMachines(group *Group) {
	memory, now := group.Memory, w.Clock.Now
	w.trackTarget(group)

	news := &tally{Failure{Group: group.ID}}
	awaited := map[string]Wait{}
	for _, instance := range group.unregistered {
		key := machineKey(instance)
		wait, known := memory.Awaited[key]
		if !known {
			wait = Wait{Since: now}
		}
		w.trackUnregistered(group, instance, &wait, !known, news)
		awaited[key] = wait
	}
	for _, node := range group.Nodes {
		key := machineKey(node.Instance)
		switch wait, known := memory.Awaited[key]; {
		case !known:
		case node.State == Starting:
			awaited[key] = wait
		case node.State == Unready && !wait.Reported:
			news.timedOut(1, "node %s did not become ready: %s", node.Object.Name, node.Lacks)
		}
	}
	if group.Err == nil || len(group.Instances) > 0 {
		memory.Awaited = awaited
	}
	w.trackUnlisted(group, news)

	if news.Event != "" {
		// One failed operation shows first as itself, and then in its machines.
		if !memory.Backoff.failedJustNow(now) || news.Nodes > 0 {
			w.Failures = append(w.Failures, news.Failure)
		}
		memory.Backoff.Start(now, news.Code, news.Message, &w.Policy.Nodes)
	}
}

func machineKey(instance *cloud.Instance) string {
	return instance.Name + "/" + instance.VMID[max(len(instance.VMID)-8, 0):]
}

func (w *World) trackUnregistered(group *Group, instance *cloud.Instance, wait *Wait, isNew bool, news *tally) {
	policy := &w.Policy.Nodes
	switch {
	case instance.State == cloud.Failed:
		if !wait.Reported {
			news.failed(instance.Err, 1)
		}
		wait.Reported = true
		w.discard(group, instance, FailedToBoot, policy.ForceDeleteFailed)
		return
	case instance.State == cloud.Stopped && group.Spot:
		w.discard(group, instance, Evicted, policy.ForceDeleteFailed)
		return
	}

	// A machine that was old when first seen is not coming, although it is given its full time
	// before it is deleted.
	old := !instance.Created.IsZero() && w.Clock.Now.Sub(instance.Created) >= policy.MaxProvisionTime &&
		w.Clock.Now.Sub(group.Memory.Grown) >= policy.MaxProvisionTime
	if isNew && (old || instance.State == cloud.Stopped) {
		wait.Reported = true
	}
	late := w.Clock.Elapsed(wait.Since, policy.MaxProvisionTime)
	if !late {
		group.Counts.Unregistered++
		if !wait.Reported {
			group.Upcoming = append(group.Upcoming, instance.Zone)
		} else {
			group.overdue++
		}
		return
	}
	group.Counts.LongUnregistered++
	group.overdue++
	if !wait.Reported {
		news.timedOut(1, "machine %s did not register within %s", instance.Name, policy.MaxProvisionTime)
	}
	wait.Reported = true
	w.discard(group, instance, Unregistered, policy.ForceDeleteUnjoined)
}

func (w *World) discard(group *Group, instance *cloud.Instance, cause Cause, belowMinimum bool) {
	if group.Err != nil || !belowMinimum && group.Target-group.Leaving-group.Discarded <= group.Min || !w.Clock.Passed(group.Memory.RetryDiscard) {
		return
	}
	// Volumes outlive a deleted Node object, and so does their data.
	if instance.Hostname != "" && w.Ledger.Protects(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: instance.Hostname}}) != nil && cause == Unregistered {
		w.Journal.Warn("DeleteUnregisteredFailed", "machine %s of group %s has no node, but is kept for its local volumes", instance.Name, group.ID)
		return
	}
	group.Discarded++
	w.Strays = append(w.Strays, Stray{Group: group.ID, Instance: *instance, Cause: cause})
}
