package provisioning

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// request is one ProvisioningRequest during a decision.
type request struct {
	*autoscaling.ProvisioningRequest
	class string
	saved *checkpoint.ProvisioningRequest
	clock *deadline.Clock
	// conditions are the object's, with those that have been decided on since. The status is written in the
	// background, so a decision that went by the object alone would try a request twice.
	conditions []metav1.Condition
	// pods are its placeholders, once they have been placed.
	pods []*demand.Pod
	// missingTemplate is a PodTemplate that the view lacks. The watch may only be late with it.
	missingTemplate string
}

func newRequest(object *autoscaling.ProvisioningRequest, class string, saved *checkpoint.ProvisioningRequest, clock *deadline.Clock) *request {
	q := &request{ProvisioningRequest: object, class: class, saved: saved, clock: clock, conditions: slices.Clone(object.Status.Conditions)}
	saved.Conditions = slices.DeleteFunc(saved.Conditions, func(c metav1.Condition) bool { return !autoscaling.IsNews(c, object.Status.Conditions) })
	for _, condition := range saved.Conditions {
		q.conditions = autoscaling.WithCondition(q.conditions, condition)
	}
	if q.has(autoscaling.Provisioned) {
		saved.Increases = nil
	}
	if q.isOver() {
		saved.Failures, saved.WaitingSince, saved.ScaleUps = 0, time.Time{}, 0
	}
	return q
}

func (q *request) has(condition string) bool {
	return meta.IsStatusConditionTrue(q.conditions, condition)
}

func (q *request) since(condition string) time.Time {
	return lo.FromPtr(meta.FindStatusCondition(q.conditions, condition)).LastTransitionTime.Time
}

// isOver reports whether there are to be no more attempts.
func (q *request) isOver() bool    { return q.has(autoscaling.Provisioned) || q.has(autoscaling.Failed) }
func (q *request) isWaiting() bool { return !q.saved.WaitingSince.IsZero() }

func (q *request) isBooked() bool {
	return q.has(autoscaling.Provisioned) && !q.has(autoscaling.Failed) && !q.has(autoscaling.BookingExpired)
}

func (q *request) size() int {
	return lo.SumBy(q.Spec.PodSets, func(set autoscaling.PodSet) int { return int(set.Count) })
}

// set renews the condition's time even if its status stays, since the timers run from it.
func (q *request) set(conditionType string, holds bool, reason, message string) {
	condition := autoscaling.NewCondition(q, conditionType, holds, reason, message, q.clock.Now)
	q.conditions, q.saved.Conditions = autoscaling.WithCondition(q.conditions, condition), autoscaling.WithCondition(q.saved.Conditions, condition)
	// This plan does not know yet what follows from the change, and must not be given again.
	q.clock.DecideAgainAt(q.clock.Now.Add(time.Second))
}

func (q *request) stopWaiting() { q.saved.WaitingSince, q.saved.ScaleUps = time.Time{}, 0 }

func (q *request) fail(reason, message string) {
	q.set(autoscaling.Failed, true, reason, message)
	q.stopWaiting()
}

func (q *request) retryLater(reason, message string) {
	q.set(autoscaling.Provisioned, false, reason, message)
	q.saved.Failures++
	q.stopWaiting()
}

func (q *request) outcome() plan.RequestOutcome {
	outcome := plan.RequestOutcome{
		Namespace: q.Namespace, Name: q.Name, Source: q.ProvisioningRequest, Conditions: q.conditions, Changed: slices.Clone(q.saved.Conditions), MissingTemplate: q.missingTemplate,
	}
	if q.missingTemplate != "" {
		reason := lo.Ternary(q.has(autoscaling.Provisioned), autoscaling.FailedToBookCapacity, autoscaling.FailedToCreatePods)
		failed := autoscaling.NewCondition(q, autoscaling.Failed, true, reason, fmt.Sprintf("spec.podSets names PodTemplate %q, which does not exist", q.missingTemplate), q.clock.Now)
		outcome.Conditions, outcome.Changed = autoscaling.WithCondition(outcome.Conditions, failed), append(outcome.Changed, failed)
	}
	last := lo.Latest(q.since(autoscaling.Provisioned), q.since(autoscaling.Failed))
	outcome.Delete = q.isOver() && !last.IsZero() && q.clock.Elapsed(last, lifetime)
	return outcome
}

// placeholders returns the request's pods, largest first, and whether there can be any.
func (r *Requests) placeholders(q *request) (pods []*demand.Pod, valid bool) {
	if q.size() > autoscaling.MaxPlaceholders || len(q.Spec.PodSets) == 0 || slices.ContainsFunc(q.Spec.PodSets, func(set autoscaling.PodSet) bool { return set.Count < 1 }) {
		q.fail(autoscaling.FailedToCreatePods, fmt.Sprintf("spec.podSets must each have a count of 1 or more, and at most %d in all", autoscaling.MaxPlaceholders))
		return nil, false
	}
	annotations := map[string]string{autoscaling.ConsumeAnnotation: q.Name, autoscaling.ClassAnnotation: q.Spec.ProvisioningClassName}
	workload := "ProvisioningRequest " + cluster.KeyOf(q).String()
	for i, set := range q.Spec.PodSets {
		template := r.state.View.PodTemplates[cluster.Key{Namespace: q.Namespace, Name: set.PodTemplateRef.Name}]
		if template == nil {
			q.missingTemplate = set.PodTemplateRef.Name
			return nil, false
		}
		for j := range set.Count {
			source := template.Pod.Copy(fmt.Sprintf("%s-%d-%d", q.Name, i, j), annotations)
			source.CreationTimestamp = q.CreationTimestamp
			pods = append(pods, demand.NewPlaceholder(r.placement.Snapshot, source, workload))
		}
	}
	slices.SortStableFunc(pods, demand.CompareSizes)
	return pods, true
}
