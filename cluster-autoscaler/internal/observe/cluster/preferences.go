package cluster

import (
	"encoding/json"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// preferencesAnnotation is on trimmed pods only. In their spec, preferences would tell apart pods that fit the same nodes.
const preferencesAnnotation = wellknown.Domain + "/preferences"

// Preferences are what consolidation honours of a pod's soft constraints.
type Preferences struct {
	// Spreads is set by a soft spread constraint or a preferred anti-affinity.
	Spreads bool `json:"spreads,omitempty"`
	// SpreadConstraint is set by the first of those.
	SpreadConstraint bool                             `json:"spreadConstraint,omitempty"`
	Nodes            []corev1.PreferredSchedulingTerm `json:"nodes,omitempty"`
}

// withPreferences adds the pod's to the annotations that are kept of it.
func withPreferences(annotations map[string]string, spec *corev1.PodSpec) map[string]string {
	affinity := lo.FromPtr(spec.Affinity)
	preferences := Preferences{
		Nodes:            lo.FromPtr(affinity.NodeAffinity).PreferredDuringSchedulingIgnoredDuringExecution,
		SpreadConstraint: slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.ScheduleAnyway }),
	}
	preferences.Spreads = preferences.SpreadConstraint || len(lo.FromPtr(affinity.PodAntiAffinity).PreferredDuringSchedulingIgnoredDuringExecution) > 0
	if !preferences.Spreads && len(preferences.Nodes) == 0 {
		return annotations
	}
	// Plain data cannot fail to encode.
	text, _ := json.Marshal(preferences)
	return lo.Assign(annotations, map[string]string{preferencesAnnotation: string(text)})
}

// Preferences returns the pod's.
func (p *Pod) Preferences() (preferences Preferences) {
	if text, has := p.Annotations[preferencesAnnotation]; has {
		_ = json.Unmarshal([]byte(text), &preferences)
	}
	return preferences
}
