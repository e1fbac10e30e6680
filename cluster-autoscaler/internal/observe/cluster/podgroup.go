package cluster

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// PodGroupName returns the PodGroup that the pod belongs to, or "".
func (p *Pod) PodGroupName() string {
	return lo.FromPtr(lo.FromPtr(p.Spec.SchedulingGroup).PodGroupName)
}

func keepPodGroup(in, out *corev1.PodSpec) { out.SchedulingGroup = in.SchedulingGroup }
