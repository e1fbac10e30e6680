package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/costbound"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// player is one day on one cluster.
type player struct {
	*sandbox.Sandbox
	*day
}

func playDay(ctx context.Context, d *day, c contender, logFile string) (*bill, error) {
	var skus []armsim.SKU
	var prices []armsim.Price
	for _, size := range costbound.Sizes() {
		skus = append(skus, armsim.SKU{Name: size.Name, Family: size.Family, VCPUs: size.Cores, MemoryGiB: float64(size.GiB), MaxDataDisks: 8})
		prices = append(prices, armsim.Price{Size: size.Name, Linux: size.Price})
	}
	boot := max(d.scaled(3*time.Minute), time.Second)
	box, err := sandbox.Start(ctx, sandbox.Config{
		Azure: armsim.Options{SKUs: skus, Timing: armsim.Timing{Boot: boot, Operation: boot, Delete: boot / 3}}, BeforeRegister: sandbox.WithBetaLabels,
	})
	if err != nil {
		return nil, err
	}
	defer box.Stop()
	box.Azure.SetPrices(prices...)
	p := player{box, d}
	autoscaler, err := startAutoscaler(ctx, box, sandbox.AutoscalerConfig{Args: append(p.addGroups(), c.flags...)})
	if err != nil {
		return nil, err
	}
	b := &bill{day: d, contender: c, room: roomOfSizes(skus)}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	waits := p.watchWaits(watching)
	if err := errors.Join(p.play(ctx, b), os.WriteFile(logFile, []byte(autoscaler.Log()), 0o644)); err != nil {
		return nil, errors.Join(autoscaler.Err(), err)
	}
	b.waits = waits()
	requests, err := box.Requests(autoscaler.Account)
	b.evictions = len(requests.Where(func(r sandbox.Request) bool { return strings.HasSuffix(r.Resource, "/eviction") }))
	return b, errors.Join(autoscaler.Err(), err)
}

// addGroups returns upstream's flags for them, with the default timers scaled to the day.
func (p player) addGroups() []string {
	tenMinutes := p.scaled(10 * time.Minute).String()
	flags := []string{
		"--leader-elect=false", "--scan-interval=500ms", "--kube-client-qps=200", "--kube-client-burst=400", "--node-delete-delay-after-taint=200ms",
		"--scale-down-unneeded-time=" + tenMinutes, "--scale-down-delay-after-add=" + tenMinutes,
		"--scale-down-delay-after-failure=" + p.scaled(3*time.Minute).String(), "--unremovable-node-recheck-timeout=" + p.scaled(5*time.Minute).String(),
	}
	for _, size := range costbound.Sizes() {
		name := strings.ToLower(strings.Split(size.Name, "_")[1])
		p.Azure.AddScaleSet(armsim.ScaleSet{Name: name, Size: size.Name, AKSPool: name})
		flags = append(flags, "--nodes=0:200:"+name)
	}
	return flags
}

// roomOfSizes asks the simulator what a node of each size leaves for pods.
func roomOfSizes(skus []armsim.SKU) []costbound.Node {
	return lo.Map(costbound.Sizes(), func(size costbound.Size, _ int) costbound.Node {
		sim := armsim.New(armsim.Options{SKUs: skus})
		sim.AddScaleSet(armsim.ScaleSet{Name: "sample", Size: size.Name, AKSPool: "sample", Capacity: 1})
		room := sim.Machines()[0].Allocatable
		return costbound.Node{Cores: room.Cpu().AsApproximateFloat64(), GiB: room.Memory().AsApproximateFloat64() / (1 << 30), Price: size.Price}
	})
}

// play starts the day with the first step's pods running, and reads the bill several times in each step.
func (p player) play(ctx context.Context, b *bill) error {
	for _, w := range p.steps[0].workloads {
		if w.Name == batchName {
			continue
		}
		err := p.Deploy(ctx, w.Name, w.Replicas, fmt.Sprint(w.Cores), withMemory(w.GiB))
		if err != nil {
			return err
		}
	}
	if err := p.WaitFor(ctx, 2*time.Minute, "the first pods to run", func() error { return p.checkRunning(ctx, p.steps[0]) }); err != nil {
		return err
	}
	const readings = 5
	began, before := time.Now(), p.steps[0]
	for i, next := range p.steps {
		if err := p.apply(ctx, before, next); err != nil {
			return err
		}
		var perHour []float64
		for reading := range readings {
			select {
			case <-time.After(time.Until(began.Add(p.length * time.Duration(i*readings+reading+1) / time.Duration(len(p.steps)*readings)))):
			case <-ctx.Done():
				return ctx.Err()
			}
			perHour = append(perHour, lo.SumBy(p.Azure.Machines(), func(m armsim.Machine) float64 { return p.Azure.PriceOf(m.Size).Linux }))
		}
		b.perHour, before = append(b.perHour, lo.Mean(perHour)), next
	}
	// A low bill is worth nothing if pods were left out.
	return p.WaitFor(ctx, time.Minute, "the last pods to run", func() error { return p.checkRunning(ctx, before) })
}

func (p player) checkRunning(ctx context.Context, s step) error {
	return errors.Join(lo.Map(s.workloads, func(w costbound.Workload, _ int) error { return p.CheckRunning(ctx, w.Name, w.Replicas) })...)
}

func withMemory(gib float64) sandbox.PodEdit {
	return func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = *resource.NewQuantity(int64(gib*(1<<30)), resource.BinarySI)
	}
}

func (p player) apply(ctx context.Context, before, next step) (err error) {
	jobs := p.Client.BatchV1().Jobs(metav1.NamespaceDefault)
	for i, w := range next.workloads {
		switch {
		case err != nil, w.Replicas == before.workloads[i].Replicas:
		case w.Name != batchName:
			err = p.Scale(ctx, w.Name, w.Replicas)
		case w.Replicas == 0:
			err = jobs.Delete(ctx, batchName, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
			err = errors.Join(err, p.Client.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "app=" + batchName}))
		default:
			template := sandbox.PodTemplate(batchName, fmt.Sprint(w.Cores), withMemory(w.GiB))
			template.Spec.RestartPolicy = corev1.RestartPolicyNever
			_, err = jobs.Create(ctx, &batchv1.Job{
				ObjectMeta: metav1.ObjectMeta{Name: batchName}, Spec: batchv1.JobSpec{Parallelism: new(int32(w.Replicas)), BackoffLimit: new(int32(1000)), Template: template},
			}, metav1.CreateOptions{})
		}
	}
	if err == nil && next.rollout != "" {
		patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{"rolled-out":%q}}}}}`, time.Now().String())
		_, err = p.Client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(ctx, next.rollout, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

// watchWaits returns a function that gives each pod's time from its creation until it had a node, or was deleted without one.
func (p player) watchWaits(ctx context.Context) func() []time.Duration {
	var mu sync.Mutex
	created, waits := map[types.UID]time.Time{}, map[types.UID]time.Duration{}
	see := func(object any, gone bool) {
		pod, isPod := object.(*corev1.Pod)
		mu.Lock()
		defer mu.Unlock()
		if !isPod || lo.HasKey(waits, pod.UID) {
			return
		}
		if !lo.HasKey(created, pod.UID) {
			created[pod.UID] = time.Now()
		}
		if gone || pod.Spec.NodeName != "" {
			waits[pod.UID] = time.Since(created[pod.UID])
		}
	}
	factory := informers.NewSharedInformerFactory(p.Client, 0)
	// This fails only for an informer that has stopped.
	_, _ = factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(pod any) { see(pod, false) }, UpdateFunc: func(_, pod any) { see(pod, false) }, DeleteFunc: func(pod any) { see(pod, true) },
	})
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return func() []time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return lo.Values(waits)
	}
}
