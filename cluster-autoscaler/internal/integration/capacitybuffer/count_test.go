package capacitybuffer

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
)

func amount(name corev1.ResourceName, text string) corev1.ResourceList {
	return corev1.ResourceList{name: resource.MustParse(text)}
}

func TestCount(t *testing.T) {
	type spec = autoscaling.CapacityBufferSpec
	twenty, five := new(int32(20)), new(int32(5))
	for want, c := range map[int32]spec{
		3: {Percentage: twenty}, 5: {Percentage: twenty, Replicas: five}, 4: {Percentage: twenty, Replicas: five, Limits: amount("cpu", "4500m")},
		7: {Limits: amount("cpu", "7")}, 0: {Replicas: new(int32(0))}, 1<<31 - 1: {Limits: amount("cpu", "8Ei")},
	} {
		count, err := countOf(&c, new(int64(11)), amount("cpu", "1"))
		require.NoError(t, err)
		require.Equal(t, want, count)
	}
	for field, c := range map[string]spec{"spec.replicas": {Percentage: twenty}, "spec.limits": {Replicas: five, Limits: amount("memory", "1Gi")}} {
		_, err := countOf(&c, nil, amount("cpu", "1"))
		require.ErrorContains(t, err, field)
	}
}

func TestQuotasCutTheCount(t *testing.T) {
	inClass := func(operator corev1.ScopeSelectorOperator) corev1.ResourceQuotaSpec {
		return corev1.ResourceQuotaSpec{ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
			{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: operator, Values: []string{"high"}},
		}}}
	}
	for name, c := range map[string]struct {
		key  corev1.ResourceName
		spec corev1.ResourceQuotaSpec
		want [2]int32
	}{
		"requests":        {key: "requests.cpu", want: [2]int32{2, 1}},
		"the bare name":   {key: "cpu", want: [2]int32{2, 1}},
		"limits":          {key: "limits.cpu", want: [2]int32{2, 2}},
		"terminating":     {"cpu", corev1.ResourceQuotaSpec{Scopes: []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}}, [2]int32{2, 2}},
		"not terminating": {"cpu", corev1.ResourceQuotaSpec{Scopes: []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeNotTerminating}}, [2]int32{2, 1}},
		"its class":       {"cpu", inClass(corev1.ScopeSelectorOpIn), [2]int32{2, 1}},
		"other classes":   {"cpu", inClass(corev1.ScopeSelectorOpNotIn), [2]int32{2, 2}},
	} {
		quotas := []corev1.ResourceQuota{{Spec: c.spec, Status: corev1.ResourceQuotaStatus{Hard: amount(c.key, "10"), Used: amount(c.key, "4")}}}
		var got [2]int32
		for i := range got {
			got[i], _ = takeFromQuotas(quotas, &corev1.PodSpec{PriorityClassName: "high"}, amount("cpu", "2"), 2)
		}
		require.Equal(t, c.want, got, name)
	}
	allowed, _ := takeFromQuotas([]corev1.ResourceQuota{{Status: corev1.ResourceQuotaStatus{Hard: amount("pods", "3")}}}, &corev1.PodSpec{}, nil, 9)
	require.EqualValues(t, 3, allowed)
}
