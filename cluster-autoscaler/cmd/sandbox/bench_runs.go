package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/uuid"

	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// benchRun is one autoscaler on a loaded cluster.
type benchRun struct {
	*sandbox.Sandbox
	benchCase
	autoscaler *sandbox.Autoscaler
	started    time.Time
}

// settle waits for the nodes that the case wants, and then for long enough to see that no more are added.
func settle(ctx context.Context, b benchRun) (note string, _ error) {
	return "", b.WaitFor(ctx, giveUp+b.idleFor, "the autoscaler to settle", func() error {
		r, running := countWrites(b.Azure, b.started), time.Since(b.started)
		if b.autoscaler.Running() && (r.added < b.wantNodes || r.deleted < b.wantDeleted || running < b.idleFor || b.idleFor == 0 && running < r.elapsed+quietTime) {
			return fmt.Errorf("it has added %d of %d nodes, and deleted %d of %d", r.added, b.wantNodes, r.deleted, b.wantDeleted)
		}
		return nil
	})
}

func awaitNoNodes(ctx context.Context, b benchRun) (note string, _ error) {
	err := b.WaitFor(ctx, 2*giveUp, "the nodes to go", func() error {
		time.Sleep(time.Second / 2)
		return b.CheckNodes(ctx, 0)
	})
	return fmt.Sprintf("the last node was gone after %.0f s", time.Since(b.started).Seconds()), err
}

// timePendingPods makes one pod after another unschedulable, each of which needs a node.
func timePendingPods(ctx context.Context, b benchRun) (note string, _ error) {
	var waits []time.Duration
	for i := range b.wantNodes {
		time.Sleep(quietTime)
		pod, err := createPod(ctx, b.Sandbox, workload{fmt.Sprint("late", i), 1, "3", noEdit}, "")
		if err != nil {
			return "", err
		}
		// A younger pod is held back for the rest of its burst.
		time.Sleep(3 * time.Second)
		pending := time.Now()
		if _, err := setStatus(ctx, b.Sandbox, pod); err != nil {
			return "", err
		}
		if err := b.WaitFor(ctx, giveUp, "a scale-up", func() error {
			return lo.Ternary(len(b.Azure.Writes()) > i, nil, errors.New("there is none"))
		}); err != nil {
			return "", err
		}
		waits = append(waits, b.Azure.Writes()[i].At.Sub(pending).Round(10*time.Millisecond))
	}
	return fmt.Sprint("from an unschedulable pod to the write: ", waits), nil
}

// churn lets pods come and go, each of its own Job and size. One in ten never gets a node.
func churn(ctx context.Context, b benchRun) (note string, _ error) {
	model, err := createPod(ctx, b.Sandbox, workload{"model", 1, "1m", noEdit}, "")
	if err != nil {
		return "", err
	}
	before, err := liveMemory(ctx, b)
	const wave = 2500
	machines := b.Azure.Machines()
	for first := 0; first < b.churn && err == nil; first += wave {
		pods := lo.Times(wave, func(i int) *corev1.Pod {
			pod := model.DeepCopy()
			pod.Name, pod.UID = fmt.Sprint("job", first+i), uuid.NewUUID()
			pod.Labels["job-name"], pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name, pod.OwnerReferences[0].UID = pod.Name, "Job", pod.Name, uuid.NewUUID()
			pod.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = *resource.NewQuantity(int64(1_000_000+first+i), resource.DecimalSI)
			if i%10 == 0 {
				pod.Spec.NodeSelector = map[string]string{roleLabel: "none"}
				return asUnschedulable(pod)
			}
			pod.Spec.NodeName = machines[i%len(machines)].Hostname
			return sandbox.AsRunning(pod)
		})
		err = b.StorePods(ctx, pods)
		time.Sleep(2 * time.Second)
		err = errors.Join(err, b.DropPods(ctx, pods))
	}
	if err != nil {
		return "", err
	}
	after, err := liveMemory(ctx, b)
	return fmt.Sprintf("live memory went from %.1f to %.1f MiB over %d pods", before, after, b.churn), err
}

var heapInUse = regexp.MustCompile(`# HeapAlloc = (\d+)`)

// liveMemory has the autoscaler collect its garbage, a few times, since what that frees can free more.
func liveMemory(ctx context.Context, b benchRun) (mib float64, _ error) {
	for range 4 {
		time.Sleep(quietTime)
		profile, err := b.autoscaler.Get(ctx, "/debug/pprof/heap?gc=1&debug=1")
		found := heapInUse.FindStringSubmatch(profile)
		if found == nil {
			return 0, errors.Join(err, errors.New("the autoscaler gave no profile of its heap"))
		}
		mib, _ = strconv.ParseFloat(found[1], 64)
	}
	return mib / (1 << 20), nil
}
