package main

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// row is the state of one group. The last row is for pending pods that name no group.
type row struct {
	group
	booting, ready, deleting int
	running, pending         int
}

func (r row) instances() int { return r.booting + r.ready + r.deleting }

func (c *cluster) observe(ctx context.Context) ([]row, error) {
	cached := metav1.ListOptions{ResourceVersion: "0"}
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, cached)
	if err != nil {
		return nil, err
	}
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, cached)
	if err != nil {
		return nil, err
	}
	rows := make([]row, len(groups)+1)
	for i, g := range groups {
		rows[i].group = g
	}
	rows[len(groups)].id = "(any group)"
	find := func(match func(group) bool) *row {
		if i := slices.IndexFunc(groups, match); i >= 0 {
			return &rows[i]
		}
		return &rows[len(groups)]
	}

	byName := map[string]corev1.Node{}
	for _, node := range nodes.Items {
		byName[node.Name] = node
	}
	for _, machine := range c.Azure.Machines() {
		r, node := find(func(g group) bool { return g.id == machine.Group }), byName[machine.Hostname]
		switch {
		case machine.Deleting, slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "ToBeDeletedByClusterAutoscaler" }):
			r.deleting++
		case slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}):
			r.ready++
		default:
			r.booting++
		}
	}
	for _, pod := range pods.Items {
		switch pod.Status.Phase {
		case corev1.PodRunning:
			find(func(g group) bool { return g.role == byName[pod.Spec.NodeName].Labels[roleLabel] }).running++
		case corev1.PodPending:
			find(func(g group) bool { return g.role == pod.Spec.NodeSelector[roleLabel] }).pending++
		}
	}
	return rows, nil
}
