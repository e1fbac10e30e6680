package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

func atRest() *baseline {
	return &baseline{
		group: cloud.NodeGroup{ID: "work", Target: 1, Instances: []cloud.Instance{{ProviderID: "azure:///VM", State: cloud.Running}}},
		nodes: []corev1.Node{{
			ObjectMeta: metav1.ObjectMeta{Name: "old"}, Spec: corev1.NodeSpec{ProviderID: "azure:///vm"},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}},
	}
}

func TestTheProxyAllowsWritesOnlyToWhatTheRunCreated(t *testing.T) {
	const own = "/api/v1/namespaces/" + namespace
	for _, c := range []struct {
		method, path string
		allowed      bool
	}{
		{"GET", "/api/v1/nodes/old", true},
		{"PUT", "/api/v1/nodes/new", true},
		{"POST", own + "/pods/p/eviction", true},
		{"POST", "/api/v1/namespaces/default/events", true},
		{"PUT", "/api/v1/nodes/old", false},
		{"PUT", "/api/v1/nodes/old/status", false},
		{"PATCH", "/api/v1/nodes/old", false},
		{"DELETE", "/api/v1/nodes/old", false},
		{"POST", "/api/v1/namespaces/shop/pods/events/eviction", false},
		{"POST", own + "-other/pods/p/eviction", false},
		{"DELETE", "/api/v1/namespaces/shop/pods/p", false},
		{"PUT", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler", false},
	} {
		assert.Equal(t, c.allowed, atRest().allows(c.method, c.path), "%s %s", c.method, c.path)
	}
}

func TestOnlyANodeGroupAtRestIsUsed(t *testing.T) {
	assert.NoError(t, atRest().checkAtRest())
	for name, disturb := range map[string]func(*baseline){
		"a VM is coming":          func(b *baseline) { b.group.Target++ },
		"a VM has failed":         func(b *baseline) { b.group.Instances[0].State = cloud.Failed },
		"a VM has no node":        func(b *baseline) { b.nodes = nil },
		"a node is not ready":     func(b *baseline) { b.nodes[0].Status.Conditions = nil },
		"a node is being deleted": func(b *baseline) { b.nodes[0].Spec.Taints = []corev1.Taint{{Key: wellknown.ToBeDeletedTaint}} },
		"a VM can be evicted":     func(b *baseline) { b.group.Spot = true },
		"a tag overrides a flag":  func(b *baseline) { b.group.Overrides.UtilizationThreshold = new(0.0) },
	} {
		b := atRest()
		disturb(b)
		assert.Error(t, b.checkAtRest(), name)
	}
}
