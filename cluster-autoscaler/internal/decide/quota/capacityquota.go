package quota

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// capacityQuota is a CapacityQuota with what the nodes that it selects use.
type capacityQuota struct {
	*autoscaling.CapacityQuota
	// invalid is set if the selector does not parse. The quota then selects no node.
	invalid  error
	selector labels.Selector
	// used has an entry for each of names, which are those of the limits.
	names []corev1.ResourceName
	used  []int64
}

// WithCapacityQuotas makes the view's quotas count and bound the usage too. It must come before any Add.
func (u *Usage) WithCapacityQuotas(view *cluster.View) {
	u.quotasUnreadable = view.Unreadable[cluster.CapacityQuotas]
	for _, object := range view.CapacityQuotas.Sorted() {
		q := &capacityQuota{CapacityQuota: object, names: slices.Sorted(maps.Keys(object.Spec.Limits.Resources))}
		q.selector, q.invalid = metav1.LabelSelectorAsSelector(lo.CoalesceOrEmpty(object.Spec.Selector, &metav1.LabelSelector{}))
		q.used, u.quotas = make([]int64, len(q.names)), append(u.quotas, q)
	}
}

// selects charges a node whose zone Azure has yet to pick to every zone that it may land in.
func (q *capacityQuota) selects(size Size) bool {
	matches := func(node *corev1.Node) bool { return q.selector.Matches(labels.Set(node.Labels)) }
	return q.invalid == nil && size.node != nil && (slices.ContainsFunc(size.Zones, matches) || size.Zones == nil && matches(size.node))
}

func (s Size) amountOf(name corev1.ResourceName) int64 {
	switch name {
	case autoscaling.ResourceNodes:
		return 1
	case corev1.ResourceName(s.gpuType):
		return s.GPUs
	}
	return s.node.Status.Capacity.Name(name, "").Value()
}

func (q *capacityQuota) add(size Size, n int) {
	if q.selects(size) {
		for i, name := range q.names {
			q.used[i] += size.amountOf(name) * int64(n)
		}
	}
}

// CapacityQuotas returns the status of each quota at this usage.
func (u *Usage) CapacityQuotas(now time.Time) []plan.QuotaOutcome {
	return lo.Map(u.quotas, func(q *capacityQuota, _ int) plan.QuotaOutcome {
		return plan.QuotaOutcome{Name: q.Name, Status: q.status(now), Source: q.CapacityQuota}
	})
}

func (q *capacityQuota) status(now time.Time) (status autoscaling.CapacityQuotaStatus) {
	valid := autoscaling.Valid
	if !strings.HasSuffix(q.APIVersion, "/v1alpha1") {
		valid, status.ObservedGeneration = autoscaling.ValidLongName, q.Generation
	}
	if q.invalid != nil {
		message := "spec.selector: " + q.invalid.Error()
		status.Conditions = []metav1.Condition{
			autoscaling.NewCondition(q, valid, false, autoscaling.ValidationFailed, message, now),
			autoscaling.NewCondition(q, autoscaling.Reconciled, false, autoscaling.ReconciliationFailed, message, now),
		}
		return status
	}
	status.Conditions = []metav1.Condition{
		autoscaling.NewCondition(q, valid, true, autoscaling.ValidationSucceeded, "The quota bounds scale-ups", now),
		autoscaling.NewCondition(q, autoscaling.Reconciled, true, autoscaling.ReconciliationSucceeded, "status.used is that of the registered nodes", now),
	}
	status.Used = &autoscaling.Resources{Resources: corev1.ResourceList{}}
	for i, name := range q.names {
		status.Used.Resources[name] = *resource.NewQuantity(q.used[i], q.Spec.Limits.Resources[name].Format)
	}
	return status
}
