package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// reservedTaint keeps other people's pods off the new nodes, which could otherwise not be deleted.
const reservedTaint = wellknown.StatusTaintPrefix + namespace

func hasTaint(node corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

func (s *suite) newNodes(ctx context.Context) ([]corev1.Node, error) {
	nodes, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: labels.Set(s.before.selector()).String()})
	if err != nil {
		return nil, err
	}
	return lo.Filter(nodes.Items, func(node corev1.Node, _ int) bool { return s.before.inNodeGroup(node) && !s.before.hasNode(node.Name) }), nil
}

// updateNode does nothing to a node that is gone.
func (s *suite) updateNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := s.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(node)
		return errorOf(s.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{}))
	})
	return lo.Ternary(apierrors.IsNotFound(err), nil, err)
}

// annotatePresentNodes makes the autoscaler choose the new nodes when it scales down.
func (s *suite) annotatePresentNodes(ctx context.Context) error {
	for _, node := range s.before.groupNodes() {
		if node.Annotations[wellknown.ScaleDownDisabled] == "true" {
			continue
		}
		s.annotated = append(s.annotated, node.Name)
		if err := s.updateNode(ctx, node.Name, func(node *corev1.Node) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, wellknown.ScaleDownDisabled, "true")
		}); err != nil {
			return fmt.Errorf("annotate node %s: %w", node.Name, err)
		}
	}
	return nil
}

func (s *suite) restoreAnnotation(ctx context.Context, name string) error {
	original, _ := lo.Find(s.before.nodes, func(node corev1.Node) bool { return node.Name == name })
	return s.updateNode(ctx, name, func(node *corev1.Node) {
		delete(node.Annotations, wellknown.ScaleDownDisabled)
		if value, had := original.Annotations[wellknown.ScaleDownDisabled]; had {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, wellknown.ScaleDownDisabled, value)
		}
	})
}

// keepTaintingNewNodes goes on through the clean-up, when VMs may still be booting. What fails in
// one round is tried again in the next.
func (s *suite) keepTaintingNewNodes() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running wait.Group
	running.Start(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			nodes, _ := s.newNodes(ctx)
			for _, node := range nodes {
				if !hasTaint(node, reservedTaint) {
					_ = s.updateNode(ctx, node.Name, func(node *corev1.Node) {
						node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: reservedTaint, Effect: corev1.TaintEffectNoSchedule})
					})
				}
			}
		}, time.Second)
	})
	return func() {
		cancel()
		running.Wait()
	}
}
