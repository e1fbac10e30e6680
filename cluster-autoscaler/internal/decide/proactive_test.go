package decide_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const proactive = "--enable-proactive-scaleup"

var webMeta = metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "web"}

func wants100(s *Scene) {
	s.Put(&appsv1.ReplicaSet{ObjectMeta: webMeta, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(100))}})
}

func TestPodsToComeAskForNodesOnce(t *testing.T) {
	s := New(t, proactive)
	s.Group("a", Cores(4)).Sized(0, 100)
	s.Pods("web", 10, CPU("1"))
	wants100(s)
	result := s.Grow()
	require.Equal(t, Added{"a": 25}, result.Added())
	require.Equal(t, plan.InjectedPods{Kept: 90}, result.InjectedPods)
	require.Len(t, result.Pods, 10)
	require.Empty(t, s.After(10*time.Second).Added())
	s.Pods("web", 90, CPU("1"))
	wants100(s)
	require.Empty(t, s.After(10*time.Second).Added())
}

func TestWhichPodsAreToCome(t *testing.T) {
	job := func(change func(*batchv1.Job)) func(*Scene) {
		return func(s *Scene) {
			s.Pod("web", CPU("1"), OwnedBy("Job"))
			job := &batchv1.Job{ObjectMeta: webMeta, Spec: batchv1.JobSpec{Parallelism: new(int32(10)), Completions: new(int32(12))}, Status: batchv1.JobStatus{Succeeded: 8}}
			change(job)
			s.Put(job)
		}
	}
	statefulSet := func(policy appsv1.PodManagementPolicyType, options ...PodOption) func(*Scene) {
		return func(s *Scene) {
			s.Pod("web", append(options, CPU("1"), OwnedBy("StatefulSet"))...)
			s.Put(&appsv1.StatefulSet{ObjectMeta: webMeta, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(8)), PodManagementPolicy: policy}})
		}
	}
	for name, c := range map[string]struct {
		build func(*Scene)
		want  plan.InjectedPods
		nodes int
	}{
		"up to the limit": {func(s *Scene) { s.Pods("web", 10, CPU("1")); wants100(s) }, plan.InjectedPods{Kept: 30, Skipped: 60}, 10},
		"a pod that the scheduler has not judged counts once": {func(s *Scene) {
			s.Pod("web", CPU("1"))
			s.Pods("web", 7, CPU("1"), Created(s.Now.Add(-20*time.Second)), func(p *corev1.Pod) { p.Status.Conditions = nil })
			s.Put(&appsv1.ReplicaSet{ObjectMeta: webMeta, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(12))}})
		}, plan.InjectedPods{Kept: 4}, 3},
		"a quota holds the controller back": {func(s *Scene) { s.Pods("web", 10, CPU("1"), On("elsewhere")); wants100(s) }, plan.InjectedPods{}, 0},
		"a Job":                             {job(func(*batchv1.Job) {}), plan.InjectedPods{Kept: 3}, 1},
		"a work queue that has a success":   {job(func(j *batchv1.Job) { j.Spec.Completions = nil }), plan.InjectedPods{}, 1},
		"a suspended Job":                   {job(func(j *batchv1.Job) { j.Spec.Suspend = new(true) }), plan.InjectedPods{}, 1},
		"a failed Job": {job(func(j *batchv1.Job) {
			j.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue}}
		}), plan.InjectedPods{}, 1},
		"a parallel StatefulSet": {statefulSet(appsv1.ParallelPodManagement), plan.InjectedPods{Kept: 7}, 2},
		"an ordered one":         {statefulSet(appsv1.OrderedReadyPodManagement), plan.InjectedPods{}, 1},
		"one with claims":        {statefulSet(appsv1.ParallelPodManagement, Uses("data")), plan.InjectedPods{}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t, proactive, "--pod-injection-limit=40")
			s.Group("a", Cores(4))
			c.build(s)
			result := s.Decide()
			require.Equal(t, c.want, result.InjectedPods)
			require.Equal(t, c.nodes, result.Added()["a"])
		})
	}
}
