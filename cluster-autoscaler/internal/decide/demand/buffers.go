package demand

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// BufferKind is the kind of a workload whose pods are a CapacityBuffer's placeholders.
const BufferKind = "CapacityBuffer"

var bufferAnnotations = map[string]string{"podType": "capacityBufferFakePod", wellknown.SafeToEvict: "true"}

// FromBuffers returns the placeholders of the CapacityBuffers, largest first, and an outcome for each buffer that we serve.
func FromBuffers(state *clusterstate.State, snapshot *fit.Snapshot, journal *journal.Journal) (pods []*Pod, outcomes []*plan.BufferOutcome) {
	if !state.Policy.Demand.Buffers || state.View.Unreadable[cluster.PodTemplates] || state.View.Unreadable[cluster.CapacityBuffers] {
		return nil, nil
	}
	for _, buffer := range state.View.CapacityBuffers.Sorted() {
		// A buffer without any status has yet to meet its controller, or has nothing to resolve.
		if !buffer.IsActive() || buffer.DeletionTimestamp != nil || len(buffer.Status.Conditions) == 0 {
			continue
		}
		var own []*Pod
		var reason, message string
		if panicked := journal.Guard("buffer", buffer.Name, func() { own, reason, message = placeholdersOf(buffer, state, snapshot) }); panicked != nil {
			reason, message = autoscaling.FailedToMakeFakePods, panicked.String()
		}
		pods, outcomes = append(pods, own...), append(outcomes, &plan.BufferOutcome{
			Namespace: buffer.Namespace, Name: buffer.Name, Source: buffer, Placeholders: lo.Map(own, func(pod *Pod, _ int) *plan.PodOutcome { return pod.Outcome }),
			Provisioning: autoscaling.NewCondition(buffer, autoscaling.Provisioning, reason == autoscaling.FakePodsInjected, reason, message, state.Clock.Now),
		})
	}
	slices.SortStableFunc(pods, CompareSizes)
	return pods, outcomes
}

// placeholdersOf also returns the reason and the message of the buffer's Provisioning condition.
func placeholdersOf(buffer *autoscaling.CapacityBuffer, state *clusterstate.State, snapshot *fit.Snapshot) (pods []*Pod, reason, message string) {
	status := &buffer.Status
	name, count := lo.FromPtr(status.PodTemplateRef).Name, int(lo.FromPtr(status.Replicas))
	template := state.View.PodTemplates[cluster.Key{Namespace: buffer.Namespace, Name: name}]
	switch {
	case !meta.IsStatusConditionTrue(status.Conditions, autoscaling.ReadyForProvisioning) || status.Replicas == nil:
		return nil, autoscaling.NotReadyForProvisioning, "The buffer has not been resolved to a pod and a number"
	case count <= 0:
		return nil, autoscaling.BufferIsEmpty, "status.replicas is 0"
	case count > autoscaling.MaxPlaceholders:
		return nil, autoscaling.FailedToMakeFakePods, fmt.Sprintf("status.replicas is %d, and the limit is %d", count, autoscaling.MaxPlaceholders)
	case template == nil:
		return nil, autoscaling.FailedToGetPodTemplate, fmt.Sprintf("status.podTemplateRef names PodTemplate %q, which does not exist", name)
	case template.Generation != lo.FromPtr(status.PodTemplateGeneration):
		return nil, autoscaling.NotReadyForProvisioning, fmt.Sprintf("PodTemplate %s is not at status.podTemplateGeneration", name)
	case template.Pod.IsExpendable(state.Policy.Pods.ExpendableCutoff):
		return nil, autoscaling.FailedToMakeFakePods, "The pod's priority is below --expendable-pods-priority-cutoff, so it holds no room"
	}
	model, workload := *template.Pod, BufferKind+" "+cluster.KeyOf(buffer).String()
	model.CreationTimestamp = buffer.CreationTimestamp
	model.OwnerReferences = []metav1.OwnerReference{{APIVersion: buffer.APIVersion, Kind: BufferKind, Name: buffer.Name, UID: buffer.UID, Controller: new(true)}}
	for i := range count {
		pod := NewPlaceholder(snapshot, model.Copy(fmt.Sprintf("capacity-buffer-%s-%d", buffer.Name, i+1), bufferAnnotations), workload)
		if invalid := lo.FromPtr(pod.Devices).Invalid; invalid != nil {
			return nil, autoscaling.FailedToMakeFakePods, invalid.String()
		}
		pod.MayScaleUp, pods = true, append(pods, pod)
	}
	return pods, autoscaling.FakePodsInjected, fmt.Sprintf("%d placeholders ask for room", count)
}
