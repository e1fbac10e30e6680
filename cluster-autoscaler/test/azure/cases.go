package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// cases build on each other. Two pods that must not share a node get one each. A third pod then
// replaces the second, so that only its budget keeps the first from moving over.
type cases struct {
	*suite
	ctx             context.Context
	budgeted, apart corev1.Pod
}

func (s *suite) runCases(ctx context.Context) error {
	c := &cases{suite: s, ctx: ctx}
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"two pending pods get two new nodes in one write", c.scaleUp},
		{"a disruption budget and safe-to-evict=false each keep a node", c.keepNodes},
		{"without the budget, its node is drained and deleted", c.drain},
		{"the empty node is deleted, and the first VMs remain", c.deleteEmptyNode},
	} {
		began := time.Now()
		if err := step.run(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		fmt.Printf("ok  %s (%v)\n", step.name, time.Since(began).Round(time.Second))
	}
	return nil
}

func (c *cases) scaleUp() error {
	apart := c.podTemplate("apart")
	apart.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{TopologyKey: corev1.LabelHostname, LabelSelector: selectorOf("budgeted")},
	}}
	return inOrder(
		func() error { return c.annotatePresentNodes(c.ctx) },
		func() error { return c.deploy(c.ctx, c.podTemplate("budgeted")) },
		func() error { return c.deploy(c.ctx, apart) },
		// The first decision must see both pods.
		func() error { return c.awaitBothPods("unschedulable", isUnschedulable) },
		func() error { return c.startAutoscaler(newNodeCount) },
		func() error { return c.awaitBothPods("running", isRunning) },
		func() error { return c.awaitSize(c.ctx, newNodeCount) },
		c.checkPodsAreOnNewNodes,
		func() error { return c.awaitEvent(c.ctx, "TriggeredScaleUp", c.budgeted) },
		c.checkOneWrite,
	)
}

func (c *cases) awaitBothPods(state string, wanted func(corev1.Pod) bool) (err error) {
	if c.budgeted, err = c.awaitPod(c.ctx, "budgeted", state, wanted); err == nil {
		c.apart, err = c.awaitPod(c.ctx, "apart", state, wanted)
	}
	return err
}

// checkPodsAreOnNewNodes also fails if the deletion of one of those nodes has begun.
func (c *cases) checkPodsAreOnNewNodes() error {
	nodes, err := c.newNodes(c.ctx)
	if err != nil {
		return err
	}
	for _, name := range []string{c.budgeted.Spec.NodeName, c.apart.Spec.NodeName} {
		if !slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Name == name && !hasTaint(node, wellknown.ToBeDeletedTaint) }) {
			return fatal{fmt.Errorf("node %s has one of the pods, but is being deleted or is not a new node of %s", name, c.nodeGroup)}
		}
	}
	return nil
}

func (c *cases) checkOneWrite() error {
	writes, err := c.autoscaler.metric("azure_requests_total", `operation="resize_`, `code="2`)
	if err == nil && writes != 1 {
		err = fmt.Errorf("the autoscaler sent %v writes that Azure accepted", writes)
	}
	return err
}

func (c *cases) keepNodes() error {
	pinned := c.podTemplate("not-safe-to-evict")
	pinned.Annotations = map[string]string{wellknown.SafeToEvict: "false"}
	pinned.Spec.NodeName = c.apart.Spec.NodeName
	return inOrder(
		func() error {
			return errorOf(c.client.PolicyV1().PodDisruptionBudgets(namespace).Create(c.ctx, &policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Name: "budgeted"},
				Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectorOf("budgeted"), MaxUnavailable: new(intstr.FromInt32(0))},
			}, metav1.CreateOptions{}))
		},
		func() error { return c.deploy(c.ctx, pinned) },
		func() error { return errorOf(c.awaitPod(c.ctx, "not-safe-to-evict", "running", isRunning)) },
		func() error {
			return c.client.AppsV1().Deployments(namespace).Delete(c.ctx, "apart", metav1.DeleteOptions{})
		},
		func() error {
			return c.await(c.ctx, "pod apart to end", func() error {
				_, err := c.client.CoreV1().Pods(namespace).Get(c.ctx, c.apart.Name, metav1.GetOptions{})
				return lo.Ternary(apierrors.IsNotFound(err), nil, cmp.Or(err, errors.New("it is still there")))
			})
		},
		c.checkNodesStay,
	)
}

// checkNodesStay waits for iterations as well as for time, so that a stalled loop cannot pass.
func (c *cases) checkNodesStay() error {
	iterations := func() (float64, error) {
		return c.autoscaler.metric("function_duration_seconds_count", `function="main"`)
	}
	first, err := iterations()
	if err != nil {
		return err
	}
	began := time.Now()
	return c.await(c.ctx, "more loop iterations", func() error {
		done, err := iterations()
		if err = errors.Join(err, c.checkPodsAreOnNewNodes()); err == nil && (done < first+4 || time.Since(began) < 4*unneededTime) {
			err = fmt.Errorf("there were %v", done-first)
		}
		return err
	})
}

func (c *cases) drain() error {
	hasMoved := func(pod corev1.Pod) bool { return isRunning(pod) && pod.Spec.NodeName == c.apart.Spec.NodeName }
	return inOrder(
		func() error {
			return c.client.PolicyV1().PodDisruptionBudgets(namespace).Delete(c.ctx, "budgeted", metav1.DeleteOptions{})
		},
		func() error { return errorOf(c.awaitPod(c.ctx, "budgeted", "on the other new node", hasMoved)) },
		func() error { return c.awaitEvent(c.ctx, "ScaleDown", c.budgeted) },
		func() error { return c.awaitSize(c.ctx, 1) },
	)
}

func (c *cases) deleteEmptyNode() error {
	if err := c.deleteWorkloads(c.ctx); err != nil {
		return err
	}
	return c.awaitSize(c.ctx, 0)
}
