package dra

import (
	"slices"

	"github.com/samber/lo"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// KnowsClaims reports whether all that a running pod holds through DRA can be seen.
func (a *Allocator) KnowsClaims(pod *cluster.Pod) bool {
	return a.Unavailable == nil && pod.HasResourceClaims() && !slices.Contains(a.claimsOf(pod), nil)
}

// KeepsNode says why the claims that are pinned to the node rule out its deletion, or returns nil. Once it has been
// drained, claims can still be reserved for the pods that have just gone.
func (a *Allocator) KeepsNode(node string, drained bool) *why.Reason {
	if a.Unavailable != nil {
		return nil
	}
	var first *why.Reason
	for _, held := range a.pinned[node] {
		// The order of the index is that of the watch, which must not show in a plan.
		if reason := a.keeps(held, drained); reason != nil && (first == nil || reason.Message < first.Message) {
			first = reason
		}
	}
	return first
}

func (a *Allocator) keeps(held *allocation, drained bool) *why.Reason {
	keeps := func(format string, args ...any) *why.Reason {
		return why.Because(why.DevicesInUse, "claim %s "+format, append([]any{cluster.KeyOf(held.object)}, args...)...)
	}
	var pods []*cluster.Pod
	for _, consumer := range held.object.Status.ReservedFor {
		pod := a.view.Pods[cluster.Key{Namespace: held.object.Namespace, Name: consumer.Name}]
		switch exists := pod != nil && refersTo(consumer, pod); {
		case exists && pod.Spec.NodeName == held.node:
			pods = append(pods, pod)
		case exists || !drained || !isPod(consumer):
			return keeps("has devices here, and is reserved for %s/%s, which does not run here", consumer.Resource, consumer.Name).WithFix("wait until it is released, or delete it")
		}
	}
	if drained {
		return nil
	}
	for _, h := range held.devices {
		if p := a.pools[h.pool]; p == nil || !p.complete || !lo.HasKey(p.indexOf, h.device) {
			return keeps("holds device %s, which driver %s does not publish just now", h.device, h.pool.driver).WithFix("repair the driver")
		}
	}
	// The scheduler could put the first of them where the others do not fit, and no new node would help then.
	switch moving := lo.Reject(pods, func(pod *cluster.Pod, _ int) bool { return pod.BelongsToNode() }); {
	case len(moving) == 0 || len(pods) == 1:
	case len(moving) < len(pods):
		return keeps("is shared with a DaemonSet pod, and so cannot move").WithFix("give pod %s a claim of its own", moving[0].Name)
	case slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return pod.Annotations[wellknown.SafeToEvict] != "true" }):
		return keeps("is shared by %d pods, which could only move together", len(pods)).WithFix("annotate them all %s=true", wellknown.SafeToEvict)
	}
	return nil
}

func isPod(consumer resourcev1.ResourceClaimConsumerReference) bool {
	return consumer.APIGroup == "" && consumer.Resource == "pods"
}
