package template

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// dropOtherGPUs takes away the VM size's whole GPUs where live nodes offer them in another form,
// such as MIG slices. A tag still stands.
func (l *Learned) dropOtherGPUs(node *corev1.Node, group *cloud.NodeGroup) {
	offered := cluster.GPUsIn(l.Allocatable)
	for _, name := range cluster.GPUsIn(node.Status.Allocatable) {
		if len(offered) > 0 && !slices.Contains(offered, name) && !slices.Contains(group.Template.Declared, name) {
			delete(node.Status.Capacity, name)
			delete(node.Status.Allocatable, name)
		}
	}
}
