// Package scene builds clusters in memory, for tests and benchmarks of deciding. Its exported names were part of
// the first release, so they keep their spelling.
package scene

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/scene/internal/released"
)

// Scene is a cluster, its node groups and a clock. What is added to it is an hour old.
type Scene struct {
	testing.TB
	Now time.Time
	// Input is added to each decision's own groups.
	Input decide.Input
	// Config can be changed until the first decision.
	Config  decide.Config
	Decider *released.Decider
	Queue   *cluster.Queue

	groups []*Group
	serial map[string]int
}

// New returns an empty scene with the settings of these flags.
func New(t testing.TB, flags ...string) *Scene {
	opts, _, err := options.Parse(flags, nil)
	require.NoError(t, err)
	profile, err := fit.ParseProfile("")
	require.NoError(t, err)
	return &Scene{
		TB: t, Now: time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC), Config: decide.Config{Policy: opts.Policy, Profile: profile},
		Queue: cluster.NewQueue(), serial: map[string]int{},
	}
}

func (s *Scene) old() time.Time { return s.Now.Add(-time.Hour) }

// Put adds objects, or replaces them.
func (s *Scene) Put(objects ...metav1.Object) {
	for _, object := range objects {
		s.Queue.Put(object)
	}
}

// Remove takes pods away.
func (s *Scene) Remove(pods ...*corev1.Pod) {
	for _, pod := range pods {
		s.Queue.Remove(pod)
	}
}

// Pods adds pods named app-0, app-1 and so on, with their controller and ephemeral claims.
func (s *Scene) Pods(app string, count int, options ...PodOption) (pods []*corev1.Pod) {
	for range count {
		pod := NewPod(app, fmt.Sprint(app, "-", s.serial[app]), s.old(), options...)
		if s.serial[app]++; len(pods) == 0 {
			s.controllerOf(pod)
		}
		for _, volume := range pod.Spec.Volumes {
			if volume.Ephemeral != nil {
				s.Put(EphemeralClaim(pod, volume))
			}
		}
		s.Put(pod)
		pods = append(pods, pod)
	}
	return pods
}

// Pod adds one pod.
func (s *Scene) Pod(app string, options ...PodOption) *corev1.Pod {
	return s.Pods(app, 1, options...)[0]
}

func (s *Scene) controllerOf(pod *corev1.Pod) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return
	}
	switch meta := (metav1.ObjectMeta{Namespace: pod.Namespace, Name: owner.Name}); owner.Kind {
	case "ReplicaSet":
		s.Put(&appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(2))}})
	case "StatefulSet":
		s.Put(&appsv1.StatefulSet{ObjectMeta: meta})
	case "Job":
		s.Put(&batchv1.Job{ObjectMeta: meta})
	}
}

// NewDaemonSet returns a DaemonSet whose pods are like NewPod's.
func NewDaemonSet(name string, options ...PodOption) *appsv1.DaemonSet {
	pod := NewPod(name, name, time.Time{}, options...)
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name, UID: types.UID(name)},
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}},
	}
}

// NewBudget returns a PodDisruptionBudget for an app.
func NewBudget(name, app string, allowed int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: App(app)},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	}
}

// Observe brings the decider up to date, and returns the input of a decision.
func (s *Scene) Observe() decide.Input {
	if s.Decider == nil {
		empty, err := decide.NewCluster(s.Context(), s.Config)
		require.NoError(s, err)
		s.Decider = released.NewDecider(empty)
	}
	s.Decider.Apply(s.Queue.Take())
	input := s.Input
	for _, g := range s.groups {
		group := g.Group
		group.Instances = slices.Clone(group.Instances)
		input.Groups = append(input.Groups, group)
	}
	return input
}

// Decide makes a decision, which must contain no panic, and must leave the checkpoint that it is given as it was.
func (s *Scene) Decide() Result {
	s.Helper()
	input := s.Observe()
	given := s.Decider.Memory()
	before, _ := json.Marshal(given)
	decision, _ := s.Decider.Decide(input, s.Now)
	after, _ := json.Marshal(given)
	require.Equal(s, string(before), string(after), "the decision has modified its input")
	for _, panicked := range decision.Panics {
		s.Fatalf("%s: %s\n%s", panicked.Subject, panicked.Value, panicked.Stack)
	}
	return resultOf(s.TB, decision)
}

// After lets time pass, and decides.
func (s *Scene) After(d time.Duration) Result {
	s.Helper()
	s.Now = s.Now.Add(d)
	return s.Decide()
}

// Grow decides, and lets Azure accept the increases.
func (s *Scene) Grow() Result {
	s.Helper()
	return s.GrowWith(nil)
}

// GrowWith decides, and lets Azure refuse the increases with err, unless that is nil.
func (s *Scene) GrowWith(err *cloud.Error) Result {
	s.Helper()
	result := s.Decide()
	s.Decider.Asking(result.Plan)
	var outcomes []cloud.Outcome
	for _, increase := range result.ScaleUp {
		outcome := cloud.Outcome{Err: err}
		if err == nil {
			outcome.Added = increase.To - increase.From
			s.groups[slices.IndexFunc(s.groups, func(g *Group) bool { return g.ID == increase.Group })].Create(outcome.Added)
		}
		outcomes = append(outcomes, outcome)
	}
	s.Decider.Answered(result.Plan, outcomes, s.Now)
	return result
}

// Restart replaces the decider by a new one, which gets the stored form of its checkpoint or none.
func (s *Scene) Restart(withCheckpoint bool) {
	s.Observe()
	for _, kind := range cluster.Kinds {
		s.Put(s.Decider.View.Objects(kind)...)
		if s.Decider.View.Unreadable[kind] {
			s.Queue.Unreadable(kind)
		}
	}
	saved, err := checkpoint.Decode(s.Decider.Memory().Encode(), time.Minute)
	require.NoError(s, err)
	s.Decider = nil
	if s.Observe(); withCheckpoint {
		s.Decider.Remember(func(m *checkpoint.Checkpoint) { *m = *saved })
	}
}
