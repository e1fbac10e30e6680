package cluster_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/test/scene"
)

func pod(name string, options ...scene.PodOption) *corev1.Pod {
	return scene.NewPod("web", name, time.Unix(1, 0), options...)
}

func withSecrets(p *corev1.Pod) {
	p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "TOKEN", Value: "hunter2" + p.Name}}
	p.Spec.Containers[0].Args = []string{"--password=hunter2"}
	scene.Annotated(corev1.LastAppliedConfigAnnotation, "hunter2")(p)
	scene.Mounts(corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{VolumeAttributes: map[string]string{"key": "hunter2"}}})(p)
}

func TestTrimmingDropsUserDataAndChangesNothingTheSecondTime(t *testing.T) {
	volume := scene.NewVolume("pv", scene.ClaimSpec("c", "1Gi"), scene.Host, "n1")
	volume.Spec.MountOptions = []string{"password=hunter2"}
	var trimmer cluster.Trimmer
	for _, object := range []metav1.Object{
		pod("p", withSecrets, scene.Avoids("web", scene.Host), scene.Ephemeral("c", "1Gi")), scene.NewDaemonSet("d", withSecrets), volume,
		scene.NewClass("c", "driver", "password", "hunter2"),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: wellknown.PriorityConfigMap}, Data: map[string]string{"other": "hunter2"}},
	} {
		once, err := json.Marshal(trimmer.Trim(object))
		require.NoError(t, err)
		require.NotContains(t, string(once), "hunter2")

		read := cluster.KindOf(object).New()
		require.NoError(t, json.Unmarshal(once, read))
		twice, err := json.Marshal(trimmer.Trim(read))
		require.NoError(t, err)
		require.JSONEq(t, string(once), string(twice))
	}
}

func TestReplicasShareTheirShape(t *testing.T) {
	var trimmer cluster.Trimmer
	first := trimmer.Pod(pod("a", withSecrets, scene.On("n1")))
	require.Same(t, first.Shape, trimmer.Pod(pod("b", withSecrets, scene.Uses("own-claim"))).Shape)
	require.NotEqual(t, first.Shape.ID, trimmer.Pod(pod("c", scene.CPU("2"))).Shape.ID)
}

func TestATemplateGetsThePodsDefaults(t *testing.T) {
	trimmed := new(cluster.Trimmer).Pod(pod("p", scene.CPU("2"), func(p *corev1.Pod) {
		container := &p.Spec.Containers[0]
		container.Resources = corev1.ResourceRequirements{Limits: container.Resources.Requests}
		p.Spec.HostNetwork, container.Ports = true, []corev1.ContainerPort{{ContainerPort: 53}}
	}))
	require.EqualValues(t, 2000, trimmed.Shape.MilliCPU)
	require.EqualValues(t, 53, trimmed.Spec.Containers[0].Ports[0].HostPort)
}

func TestTheViewFollowsTheQueue(t *testing.T) {
	queue, view := cluster.NewQueue(), &cluster.View{}
	changes := func() (n int) {
		view.Apply(queue.Take(), func(_, _ metav1.Object) { n++ })
		return n
	}
	queue.Put(pod("a", scene.Uses("data")))
	queue.Put(pod("b"))
	queue.Put(pod("b", scene.On("n1")))
	require.Equal(t, 2, changes())
	require.Len(t, view.Unscheduled, 1)
	require.Equal(t, 1, view.ClaimUsers(cluster.Key{Namespace: "default", Name: "data"}))

	queue.Put(pod("b", scene.On("n1"), func(p *corev1.Pod) { p.ResourceVersion, p.Status.PodIP = "9", "127.0.0.1" }))
	require.Zero(t, changes())

	// A new list drops what was missed, queued or not.
	queue.Put(pod("ghost"))
	queue.Replace(cluster.Pods, []any{pod("b", scene.On("n1"))})
	require.Equal(t, 1, changes())
	require.Empty(t, view.Unscheduled)
	require.Zero(t, view.ClaimUsers(cluster.Key{Namespace: "default", Name: "data"}))

	queue.Put(pod("b", func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }))
	changes()
	require.Empty(t, view.Pods)
}

// Upstream has been reported to need 100 KiB for a pod, and to be killed when many are pending.
func BenchmarkBytesPerPod(b *testing.B) {
	const pods = 20_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		before, queue, view := heap(), cluster.NewQueue(), &cluster.View{}
		for i := range pods {
			queue.Put(pod(fmt.Sprint("web-", i), withSecrets))
		}
		view.Apply(queue.Take(), func(_, _ metav1.Object) {})
		b.ReportMetric((heap()-before)/pods, "B/pod")
		runtime.KeepAlive(view)
	}
}
