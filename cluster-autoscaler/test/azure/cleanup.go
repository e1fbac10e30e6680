package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// removeNewNodes has the autoscaler do it, since only a drain is safe for a node that may have pods.
func (s *suite) removeNewNodes(ctx context.Context) error {
	fmt.Println("Cleaning up. Press Ctrl-C to stop waiting for VMs.")
	started := s.autoscaler != nil
	s.stopAutoscaler()
	if !started || s.checkSize(ctx, 0) == nil {
		return nil
	}
	defer s.stopAutoscaler()
	return inOrder(
		func() error {
			return s.await(ctx, "the pods' deletion", func() error { return s.deleteWorkloads(ctx) })
		},
		// With no room to grow, nothing can add a VM now.
		func() error { return s.startAutoscaler(0) },
		func() error { return s.awaitSize(ctx, 0) },
	)
}

// restoreCluster undoes all that needs no write to Azure, and returns what is left.
func (s *suite) restoreCluster() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	var left []error
	note := func(err error, format string, args ...any) {
		if err != nil {
			left = append(left, fmt.Errorf("LEFT: %s: %w", fmt.Sprintf(format, args...), err))
		}
	}
	for _, name := range s.annotated {
		note(s.restoreAnnotation(ctx, name), "the annotation %s on node %s", wellknown.ScaleDownDisabled, name)
	}
	nodes, err := s.newNodes(ctx)
	note(err, "the taint %s on any new node", reservedTaint)
	for _, node := range nodes {
		note(s.updateNode(ctx, node.Name, func(node *corev1.Node) {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == reservedTaint })
		}), "the taint %s on node %s", reservedTaint, node.Name)
	}
	note(s.deleteNamespace(ctx), "the namespace %s", namespace)
	// This comes last, so that it also sees a write that was on its way when the autoscaler stopped.
	lastRead, cancelRead := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancelRead()
	note(s.checkSize(lastRead, 0), "%s is not back at its %d VMs, so drain and delete any new ones yourself", s.nodeGroup, s.before.group.Target)
	if len(left) == 0 {
		fmt.Printf("Nothing is left: %s has its %d VMs again, and the namespace is gone.\n", s.nodeGroup, s.before.group.Target)
	}
	return errors.Join(left...)
}

func (s *suite) deleteNamespace(ctx context.Context) error {
	namespaces := s.client.CoreV1().Namespaces()
	if err := namespaces.Delete(ctx, namespace, metav1.DeleteOptions{}); err != nil {
		return lo.Ternary(apierrors.IsNotFound(err), nil, err)
	}
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		return apierrors.IsNotFound(errorOf(namespaces.Get(ctx, namespace, metav1.GetOptions{}))), nil
	})
}
