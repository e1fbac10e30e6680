package decide_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// realistic gives a pod the bulk that real ones have, and a StatefulSet's or a Job's own labels.
func realistic(p *corev1.Pod) {
	p.Labels["app.kubernetes.io/part-of"], p.Labels["pod-template-hash"] = "shop", "6d4f8b7c9"
	switch p.OwnerReferences[0].Kind {
	case "StatefulSet":
		p.Labels["statefulset.kubernetes.io/pod-name"] = p.Name
	case "Job":
		p.Labels["batch.kubernetes.io/job-completion-index"] = p.Name
	}
	Annotated("prometheus.io/scrape", "true")(p)
	p.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kube-controller-manager"}, {Manager: "kubelet"}}
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8080)}}}
	main := &p.Spec.Containers[0]
	main.Image, main.LivenessProbe, main.ReadinessProbe = "registry.example/shop/app:1.2.3", probe, probe
	for i := range 10 {
		main.Env = append(main.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: p.Name})
	}
	p.Spec.InitContainers = []corev1.Container{{Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways), Env: main.Env}}
	Mounts(corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}})(p)
	Tolerates(corev1.TaintNodeNotReady)(p)
	Tolerates(corev1.TaintNodeUnreachable)(p)
}

// workload varies the kind and the constraints from one app to the next.
func workload(i int, app, cpu string) []PodOption {
	options := []PodOption{CPU(cpu), Request("memory", fmt.Sprint(256+i%7*64, "Mi")), OwnedBy([]string{"ReplicaSet", "StatefulSet", "Job"}[i%3]), realistic}
	switch i % 10 {
	case 0:
		return append(options, Avoids(app, Host))
	case 1:
		return append(options, Spreads(Zone))
	}
	return options
}

// largeCluster has 30 pods on each node, in workloads of 100, and a group for each 50 nodes.
func largeCluster(b *testing.B, nodes int, cpu func(node int) string) *Scene {
	s := New(b, "--max-nodes-per-scaleup=10000", balance, "--max-bulk-soft-taint-count=0")
	s.Put(NewDaemonSet("agent"))
	var names []string
	for i := range nodes / 50 {
		g := s.Group(fmt.Sprintf("g%03d", i), Cores([]int{16, 32, 64}[i/3%3]), Label("group", ""), Label("tier", fmt.Sprint(i/3%3)), Label(Zone, fmt.Sprint("z", i%3))).Sized(0, 1000)
		names = append(names, g.Nodes(50)...)
	}
	for i := range nodes * 30 / 100 {
		app := fmt.Sprint("app", i)
		for replica := range 100 {
			node := (i + replica*nodes/100) % nodes
			s.Pod(app, append(workload(i, app, cpu(node)), On(names[node]))...)
		}
	}
	return s
}

// fullness makes 30 pods take that share of a node of largeCluster.
func fullness(percent, node int) string { return fmt.Sprint((16<<(node/150%3))*10*percent/30, "m") }

func scaleUpCluster(b *testing.B, nodes int) *Scene {
	s := largeCluster(b, nodes, func(node int) string { return fullness(95, node) })
	for i := range nodes * 2 / 100 {
		app := fmt.Sprint("new", i)
		options := workload(i, app, fmt.Sprint(2+i%5))
		if i%2 == 0 {
			options = append(options, Selects("tier", fmt.Sprint(i%3)))
		}
		s.Pods(app, 100, options...)
	}
	return s
}

func scaleDownCluster(b *testing.B, nodes int) *Scene {
	return largeCluster(b, nodes, func(node int) string { return fullness([]int{30, 70}[node%2], node) })
}

func heap() float64 {
	runtime.GC()
	return liveHeap()
}

// cost is what deciding on one cluster takes.
type cost struct {
	scene *Scene
	input decide.Input
	// view is the time to build the view and the snapshot, and decide that of a decision on them.
	view, decide time.Duration
	heapMiB      float64
	result       Result
}

func load(build func() *Scene) *cost {
	before := heap()
	c := &cost{scene: build()}
	runtime.GC()
	start := time.Now()
	c.input = c.scene.Observe()
	c.view, c.heapMiB = time.Since(start), heap()-before
	return c
}

// measure takes the median of some decisions on each cluster, each made from an empty memory. The
// clusters take turns, so that a machine whose speed drifts does not skew their ratio.
func measure(runs int, costs ...*cost) {
	times := map[*cost][]time.Duration{}
	for range runs {
		for _, c := range costs {
			c.scene.Decider.Remember(func(m *checkpoint.Checkpoint) { *m = checkpoint.Checkpoint{} })
			runtime.GC()
			start := time.Now()
			c.result.Plan, _ = c.scene.Decider.Decide(c.input, c.scene.Now)
			times[c] = append(times[c], time.Since(start))
			require.Empty(c.scene, c.result.Panics)
		}
	}
	for _, c := range costs {
		c.decide = slices.Sorted(slices.Values(times[c]))[runs/2]
	}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// BenchmarkGrowth compares 500 nodes with 5,000. Both ratios should be at most 12.
func BenchmarkGrowth(b *testing.B) {
	for name, build := range map[string]func(*testing.B, int) *Scene{"up": scaleUpCluster, "down": scaleDownCluster} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				small, large := load(func() *Scene { return build(b, 500) }), load(func() *Scene { return build(b, 5000) })
				measure(15, small, large)
				require.NotZero(b, len(large.result.ScaleUp)+len(large.result.UnneededNodes))
				b.ReportMetric(milliseconds(small.decide), "ms/500-nodes")
				b.ReportMetric(milliseconds(large.decide), "ms/5000-nodes")
				b.ReportMetric(milliseconds(large.view), "ms/view")
				b.ReportMetric(large.heapMiB, "MiB/5000-nodes")
				b.ReportMetric(float64(large.decide)/float64(small.decide), "time-ratio")
				b.ReportMetric(large.heapMiB/small.heapMiB, "memory-ratio")
			}
		})
	}
}

func mixedCluster(b *testing.B, plain bool) *Scene {
	s := New(b, balance)
	s.Config.Plain = plain
	for _, g := range zonalGroups(s, 3) {
		for _, node := range g.Sized(0, 1000).Nodes(333) {
			s.Pods("running", 20, On(node), CPU("300m"))
		}
	}
	for i := range 20 {
		app := fmt.Sprint("app", i)
		s.Pods(app, 30, nodeSized, []PodOption{Spreads(Zone), Avoids(app, Host)}[i%2])
	}
	return s
}

// BenchmarkMixed compares the fast path with the plain one. It should be at least 50 times faster.
func BenchmarkMixed(b *testing.B) {
	for b.Loop() {
		fast, plain := load(func() *Scene { return mixedCluster(b, false) }), load(func() *Scene { return mixedCluster(b, true) })
		measure(15, fast)
		measure(1, plain)
		require.Equal(b, Added{"a": 200, "b": 200, "c": 200}, fast.result.Added())
		require.Equal(b, plain.result.Added(), fast.result.Added())
		b.ReportMetric(milliseconds(fast.decide), "ms/fast")
		b.ReportMetric(milliseconds(plain.decide), "ms/plain")
		b.ReportMetric(float64(plain.decide)/float64(fast.decide), "speed-up")
	}
}

// BenchmarkClaims compares 2,000 pods with and without a TopoLVM claim, on equally many nodes.
// The ratio should be at most 3.
func BenchmarkClaims(b *testing.B) {
	pods := func(options ...PodOption) func() *Scene {
		return func() *Scene {
			s := New(b)
			tagged(s).Sized(0, 1000)
			s.Pods("web", 2000, append(options, CPU("2500m"))...)
			return s
		}
	}
	for b.Loop() {
		without, with := load(pods()), load(pods(e("30Gi")))
		measure(15, without, with)
		require.Equal(b, without.result.Added(), with.result.Added())
		b.ReportMetric(milliseconds(without.decide), "ms/without")
		b.ReportMetric(milliseconds(with.decide), "ms/with")
		b.ReportMetric(float64(with.decide)/float64(without.decide), "ratio")
	}
}

// BenchmarkIdle compares a decision with nothing changed with one that builds the view of 1,000
// nodes first. It should cost under 2%.
func BenchmarkIdle(b *testing.B) {
	s := largeCluster(b, 1000, func(node int) string { return fullness(70, node) })
	start := time.Now()
	s.Decide()
	scratch, input := time.Since(start), s.Observe()
	for b.Loop() {
		s.Decider.Apply(s.Queue.Take())
		if _, fresh := s.Decider.Decide(input, s.Now); fresh {
			b.Fatal("the plan was made again")
		}
	}
	b.ReportMetric(100*float64(b.Elapsed())/float64(b.N)/float64(scratch), "%-of-scratch")
}

// deviceCluster has nodes of 8 GPUs that are all in use, and two pending pods for each node.
func deviceCluster(b *testing.B, nodes int, claims bool) *Scene {
	s := newDRAScene(New(b, "--max-nodes-per-scaleup=10000", "--cores-total=0:2000000", "--memory-total=0:20000000"))
	s.group.Configure(Has(gpu, "8")).Sized(0, 2*nodes)
	if !claims {
		s.Queue.Replace(cluster.DeviceClasses, nil)
		for _, node := range s.group.Nodes(nodes) {
			s.Pods("train", 8, On(node), Request(gpu, "1"))
		}
		s.Pods("web", 2*nodes, Request(gpu, "1"))
		return s.Scene
	}
	for _, node := range s.group.Nodes(nodes, noDevicePlugin) {
		s.Put(NewGPUSlice(node, 8))
		for range 8 {
			s.run(node, 1)
		}
	}
	s.pending("web", 2*nodes, gpus(1))
	return s.Scene
}

// BenchmarkDevices compares 1,000 nodes and 2,000 pending claims with the same on nvidia.com/gpu, and with a
// cluster ten times as large. The ratios should be at most 3 and 15.
func BenchmarkDevices(b *testing.B) {
	for b.Loop() {
		extended, claims := load(func() *Scene { return deviceCluster(b, 1000, false) }), load(func() *Scene { return deviceCluster(b, 1000, true) })
		large := load(func() *Scene { return deviceCluster(b, 10_000, true) })
		measure(15, extended, claims, large)
		require.Equal(b, []Added{{"gpu": 250}, {"gpu": 250}, {"gpu": 2500}}, []Added{extended.result.Added(), claims.result.Added(), large.result.Added()})
		b.ReportMetric(milliseconds(extended.decide), "ms/extended")
		b.ReportMetric(milliseconds(claims.decide), "ms/claims")
		b.ReportMetric(float64(claims.decide)/float64(extended.decide), "ratio")
		b.ReportMetric(float64(large.decide)/float64(claims.decide), "time-ratio")
	}
}
