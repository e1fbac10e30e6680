package decide_test

import (
	"fmt"
	"runtime"
	"testing"
	"weak"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestNothingOfADeletedPodIsKept(t *testing.T) {
	s := New(t)
	node := s.Group("a").Node("n1").Name
	s.Pod("stays", On(node))
	var pods []*corev1.Pod
	for i := range 20 {
		app := fmt.Sprint("job", i)
		pods = append(pods, s.Pod(app, append(onlyIf(i%2 == 0, On(node)), Avoids(app, Host), CPU(fmt.Sprint(i+1, "m")))...))
	}
	s.Decide()
	var kept []func() bool
	for _, pod := range pods {
		trimmed := s.Decider.View.Pods[cluster.KeyOf(pod)]
		object, shape, owner := weak.Make(trimmed), weak.Make(trimmed.Shape), weak.Make(&trimmed.OwnerReferences[0])
		kept = append(kept, func() bool { return object.Value() != nil || shape.Value() != nil || owner.Value() != nil })
	}
	s.Remove(pods...)
	s.Decide()
	runtime.GC()
	assert.Zero(t, lo.CountBy(kept, func(isKept func() bool) bool { return isKept() }))
	runtime.KeepAlive(s)
}

func TestCompactingTheViewChangesNoDecision(t *testing.T) {
	for seed := range uint64(20) {
		still, churned := randomScene(t, seed), randomScene(t, seed)
		pods := churned.Pods("job", 1500)
		churned.Observe()
		churned.Remove(pods...)
		requireSameDecision(t, still.Decide(), churned.Decide(), "seed %d", seed)
	}
}
