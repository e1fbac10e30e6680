package report

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

func bufferReference(buffer *plan.BufferOutcome) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: buffer.Source.APIVersion, Kind: buffer.Source.Kind, Namespace: buffer.Namespace, Name: buffer.Name, UID: buffer.Source.UID}
}

// buffersTriggered tells the buffers which of the increases, described by node group, were for them.
func (r *Reporter) buffersTriggered(decision *plan.Plan, increases map[string]string) {
	for _, buffer := range decision.CapacityBuffers {
		triggering := lo.FilterMap(buffer.Placeholders, func(pod *plan.PodOutcome, _ int) (string, bool) {
			return increases[pod.Group], pod.Status == plan.TriggersScaleUp && increases[pod.Group] != ""
		})
		if len(triggering) > 0 {
			r.emit(bufferReference(buffer), normal, why.TriggeredScaleUp,
				text(fmt.Sprintf("%d placeholders triggered scale-up: [%s]", len(triggering), strings.Join(lo.Uniq(triggering), " "))))
		}
	}
}

func (r *Reporter) buffersNotTriggered(decision *plan.Plan) {
	for _, buffer := range decision.CapacityBuffers {
		if unhelped := lo.Filter(buffer.Placeholders, func(pod *plan.PodOutcome, _ int) bool { return pod.Status == plan.NotTriggerScaleUp }); len(unhelped) > 0 {
			r.emit(bufferReference(buffer), normal, why.NotTriggerScaleUp, func() string {
				return fmt.Sprintf("%d placeholders %s", len(unhelped), strings.TrimPrefix(NotTriggerScaleUpMessage(unhelped[0]), "pod "))
			})
		}
	}
}
