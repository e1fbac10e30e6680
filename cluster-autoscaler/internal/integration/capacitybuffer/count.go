package capacitybuffer

import (
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
)

// countOf returns how many pods with those requests the spec asks for.
func countOf(spec *autoscaling.CapacityBufferSpec, base *int64, requests corev1.ResourceList) (int32, error) {
	var counts, caps []int64
	if spec.Replicas != nil {
		counts = append(counts, int64(*spec.Replicas))
	}
	if spec.Percentage != nil && base != nil {
		counts = append(counts, (int64(*spec.Percentage)**base+99)/100)
	}
	for name, limit := range spec.Limits {
		if each := requests[name]; each.Sign() > 0 {
			caps = append(caps, fitting(limit, each))
		}
	}
	switch {
	case len(spec.Limits) > 0 && len(caps) == 0:
		return 0, specError("spec.limits names no resource that the pod requests")
	case len(counts) > 0:
		caps = append(caps, slices.Max(counts))
	case len(caps) == 0:
		return 0, specError("spec.replicas or spec.limits must give a number, or spec.percentage with spec.scalableRef")
	}
	return int32(lo.Clamp(slices.Min(caps), 0, math.MaxInt32)), nil
}

// fitting returns how many whole times each fits in the amount.
func fitting(amount, each resource.Quantity) int64 {
	// Thousandths of that much would overflow.
	if amount.Value() > math.MaxInt64/1000 || each.Value() > math.MaxInt64/1000 {
		return amount.Value() / each.Value()
	}
	return amount.MilliValue() / each.MilliValue()
}

// takeFromQuotas returns how many of the pods the quotas have room for, and counts those as used.
func takeFromQuotas(quotas []corev1.ResourceQuota, pod *corev1.PodSpec, requests corev1.ResourceList, wanted int32) (allowed int32, limitedBy string) {
	allowed = wanted
	forEachCharge := func(visit func(quota *corev1.ResourceQuota, name corev1.ResourceName, each resource.Quantity)) {
		for _, quota := range lo.ToSlicePtr(quotas) {
			for name := range quota.Status.Hard {
				each := requests[corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))]
				if name == corev1.ResourcePods || name == "count/pods" {
					each = resource.MustParse("1")
				}
				if each.Sign() > 0 && inScope(&quota.Spec, pod, requests) {
					visit(quota, name, each.DeepCopy())
				}
			}
		}
	}
	forEachCharge(func(quota *corev1.ResourceQuota, name corev1.ResourceName, each resource.Quantity) {
		left := quota.Status.Hard[name].DeepCopy()
		left.Sub(quota.Status.Used[name])
		if room := max(fitting(left, each), 0); room < int64(allowed) {
			allowed, limitedBy = int32(room), quota.Name
		}
	})
	forEachCharge(func(quota *corev1.ResourceQuota, name corev1.ResourceName, each resource.Quantity) {
		each.Mul(int64(allowed))
		each.Add(quota.Status.Used[name])
		quota.Status.Used = lo.Assign(quota.Status.Used, corev1.ResourceList{name: each})
	})
	return allowed, limitedBy
}

func inScope(quota *corev1.ResourceQuotaSpec, pod *corev1.PodSpec, requests corev1.ResourceList) bool {
	scopes := slices.Clone(lo.FromPtr(quota.ScopeSelector).MatchExpressions)
	for _, scope := range quota.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	bestEffort := requests.Cpu().IsZero() && requests.Memory().IsZero()
	return lo.EveryBy(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		listed := slices.Contains(scope.Values, pod.PriorityClassName)
		return map[corev1.ResourceQuotaScope]bool{
			corev1.ResourceQuotaScopeNotTerminating: true, corev1.ResourceQuotaScopeBestEffort: bestEffort, corev1.ResourceQuotaScopeNotBestEffort: !bestEffort,
			corev1.ResourceQuotaScopeCrossNamespacePodAffinity: crossesNamespaces(lo.FromPtr(pod.Affinity)),
			corev1.ResourceQuotaScopePriorityClass: map[corev1.ScopeSelectorOperator]bool{
				corev1.ScopeSelectorOpIn: listed, corev1.ScopeSelectorOpNotIn: !listed,
				corev1.ScopeSelectorOpExists: pod.PriorityClassName != "", corev1.ScopeSelectorOpDoesNotExist: pod.PriorityClassName == "",
			}[scope.Operator],
		}[scope.ScopeName]
	})
}

func crossesNamespaces(affinity corev1.Affinity) bool {
	with, against := lo.FromPtr(affinity.PodAffinity), lo.FromPtr(affinity.PodAntiAffinity)
	terms := slices.Concat(with.RequiredDuringSchedulingIgnoredDuringExecution, against.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range slices.Concat(with.PreferredDuringSchedulingIgnoredDuringExecution, against.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	})
}
