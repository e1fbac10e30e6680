package autoscaling

import (
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
)

const maxConditionMessage = 2048

// NewCondition returns a condition of the object, with its time in the whole seconds that the API server keeps.
func NewCondition(object metav1.Object, conditionType string, holds bool, reason, message string, now time.Time) metav1.Condition {
	return metav1.Condition{
		Type: conditionType, Status: lo.Ternary(holds, metav1.ConditionTrue, metav1.ConditionFalse), Reason: reason, Message: why.Truncate(message, maxConditionMessage),
		ObservedGeneration: object.GetGeneration(), LastTransitionTime: metav1.NewTime(now.UTC().Truncate(time.Second)),
	}
}

// WithCondition returns a copy of the conditions in which this one, with its time, replaces any of its type.
func WithCondition(conditions []metav1.Condition, condition metav1.Condition) []metav1.Condition {
	return append(lo.Reject(conditions, func(c metav1.Condition, _ int) bool { return c.Type == condition.Type }), condition)
}

// IsNews reports whether a condition that was decided on for a request is still to be written to one that shows these.
// Nothing takes back a Provisioned or a Failed that is True, since Kueue has acted on it.
func IsNews(condition metav1.Condition, shown []metav1.Condition) bool {
	current := meta.FindStatusCondition(shown, condition.Type)
	switch {
	case meta.IsStatusConditionTrue(shown, Failed):
		return false
	case current == nil:
		return true
	case current.Status == metav1.ConditionTrue && condition.Type != Accepted:
		return false
	}
	return current.LastTransitionTime.Before(&condition.LastTransitionTime) || current.Status != condition.Status
}
