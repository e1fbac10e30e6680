package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// phaseTimeout is far more than a phase takes, so that a busy machine does not fail the demo.
const phaseTimeout = 3 * time.Minute

// wanted is a group's nodes and running pods.
type wanted struct{ nodes, pods int }

var afterScaleDown = map[string]wanted{"system": {1, 0}, "web": {1, 3}}

func (c *cluster) afterScaleUp() map[string]wanted {
	afterScaleUp := map[string]wanted{"system": {1, 0}, "web": {4, 12}, "batch": {2, 4}, "data": {4, 10}}
	if c.provider != nil {
		// Scaling up for TopoLVM volumes is our core's work, which the provider cannot lend.
		delete(afterScaleUp, "data")
	}
	return afterScaleUp
}

func demo(ctx context.Context, how setup) error {
	return withCluster(ctx, how, func(c *cluster) error {
		err := c.showLive(ctx, func(ctx context.Context) error {
			for _, phase := range []func(context.Context) error{c.scaleUp, c.scaleDown, c.checkHistory} {
				if err := phase(ctx); err != nil {
					return err
				}
			}
			return nil
		})
		if errors.Is(err, errQuit) {
			return nil
		} else if err != nil {
			return err
		}
		c.screen.say("Done: no node too many was added, no VM was lost, and no request was forbidden.")
		fmt.Println("\nTo try your own manifests: make sandbox")
		return nil
	})
}

func (c *cluster) scaleUp(ctx context.Context) error {
	c.screen.say("Creating web: 12 pods of 1.2 cores. Three fit on a node.")
	c.screen.say("Creating batch: 4 pods of 3 cores. Two fit on a node.")
	dataPods := c.afterScaleUp()["data"].pods
	if dataPods > 0 {
		c.screen.say("Creating data: 10 pods with a 30Gi TopoLVM volume each. Three fit on a node's disk.")
	}
	c.screen.caption.Store(new("Demo: pods for a scale set, a VMs pool and local volumes are created. q quits."))
	if err := errors.Join(
		c.Deploy(ctx, "web", 12, "1200m", sandbox.OnNodesWith(roleLabel, "web")),
		c.Deploy(ctx, "batch", 4, "3", sandbox.OnNodesWith(roleLabel, "batch")),
		// No selector: only the volume ties these pods to their group.
		c.Deploy(ctx, "data", dataPods, "100m", sandbox.WithEphemeralClaim(sandbox.TopoLVMClass, "30Gi")),
	); err != nil {
		return err
	}
	return c.await(ctx, "the cluster to grow", c.afterScaleUp())
}

func (c *cluster) scaleDown(ctx context.Context) error {
	if err := c.spareOnePodPerNode(ctx, "web", 3); err != nil {
		return err
	}
	c.screen.say("Scaling web to 3 pods, which are left on three nodes, and batch and data to none.")
	c.screen.caption.Store(new("Demo: most pods are deleted, so nodes are drained and removed. q quits."))
	if err := errors.Join(c.Scale(ctx, "web", 3), c.Scale(ctx, "batch", 0), c.Scale(ctx, "data", 0)); err != nil {
		return err
	}
	return c.await(ctx, "the cluster to shrink", afterScaleDown)
}

// spareOnePodPerNode makes the pods that survive a scale-in sit on different nodes, so that
// there is always something to drain.
func (c *cluster) spareOnePodPerNode(ctx context.Context, name string, count int) error {
	const costly = `{"metadata":{"annotations":{"controller.kubernetes.io/pod-deletion-cost":"1"}}}`
	pods, err := c.Pods(ctx, name)
	taken := map[string]bool{}
	for _, pod := range pods {
		if err == nil && len(taken) < count && !taken[pod.Spec.NodeName] {
			taken[pod.Spec.NodeName] = true
			_, err = c.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, []byte(costly), metav1.PatchOptions{})
		}
	}
	// The ReplicaSet controller gives no sign of having seen the costs.
	time.Sleep(time.Second)
	return err
}

func (c *cluster) await(ctx context.Context, what string, want map[string]wanted) error {
	err := c.watch(ctx, phaseTimeout, what, func(rows []row) error {
		var problems []error
		for _, r := range rows {
			w := want[r.role]
			if r != (row{group: r.group, ready: w.nodes, running: w.pods}) {
				problems = append(problems, fmt.Errorf("%s has %d nodes (%d ready), %d running and %d pending pods; want %d nodes and %d pods",
					r.id, r.instances(), r.ready, r.running, r.pending, w.nodes, w.pods))
			}
		}
		return errors.Join(problems...)
	})
	c.screen.keep()
	return err
}

// checkHistory looks at how the cluster got to its end state.
func (c *cluster) checkHistory(ctx context.Context) error {
	requests, err := c.Requests(c.autoscaler.Account)
	// A Node outlives its VM for a moment.
	problems := []error{err, c.WaitFor(ctx, phaseTimeout, "the Nodes of the deleted VMs to go", func() error { return c.CheckNodes(ctx, 2) })}
	for _, g := range groups {
		added := 0
		for _, write := range c.Azure.Writes() {
			if write.Group == g.id && len(write.Deleted) == 0 {
				added += write.To - write.From
			}
		}
		if want := c.afterScaleUp()[g.role].nodes - g.min; added != want {
			problems = append(problems, fmt.Errorf("%d nodes were added to %s; want %d", added, g.id, want))
		}
	}
	if lost := c.Azure.Lost(); len(lost) > 0 {
		problems = append(problems, fmt.Errorf("%d VMs were destroyed by a low capacity", len(lost)))
	}
	if forbidden := requests.Forbidden(); len(forbidden) > 0 {
		problems = append(problems, fmt.Errorf("forbidden requests: %v", forbidden))
	}
	if len(requests.Where(func(r sandbox.Request) bool { return r.Resource == "pods/eviction" })) == 0 {
		problems = append(problems, errors.New("no pod was evicted, so no node was drained"))
	}
	return errors.Join(problems...)
}
