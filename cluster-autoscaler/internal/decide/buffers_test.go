package decide_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const withBuffers = "--capacity-buffer-pod-injection-enabled"

func TestABufferIsBoughtHeldAndRefilled(t *testing.T) {
	s := New(t, withBuffers)
	g := s.Group("a", Cores(4))
	buffer := NewBuffer("spare", 3)
	s.Put(buffer, NewPodTemplate("spare", CPU("2")))
	result := s.Grow()
	require.Equal(t, Added{"a": 2}, result.Added())
	require.Empty(t, result.Pods)
	require.Equal(t, autoscaling.FakePodsInjected, result.CapacityBuffers[0].Provisioning.Reason)
	require.Zero(t, result.CapacityBuffers[0].Ready)
	g.Boot()
	for range 3 {
		result = s.After(20 * time.Minute)
		require.Empty(t, result.Added())
		require.Empty(t, result.UnneededNodes)
		require.Empty(t, result.Notices)
		require.EqualValues(t, 3, result.CapacityBuffers[0].Ready)
	}

	s.Pods("web", 2, CPU("2"), On("a-0"))
	require.Equal(t, Added{"a": 1}, s.Grow().Added())
	g.Boot()
	s.Queue.Remove(buffer)
	s.After(2 * time.Minute)
	require.Equal(t, []string{"a-1", "a-2"}, s.After(11*time.Minute).Removed())
}

func TestPlaceholdersMoveOffAnUnneededNode(t *testing.T) {
	s := New(t, withBuffers)
	s.Group("a", Cores(4)).Nodes(2)
	s.Pod("web", On("a-0"))
	s.Pod("web", On("a-1"), CPU("2500m"))
	s.Put(NewBuffer("spare", 1), NewPodTemplate("spare", CPU("1")))
	require.Equal(t, []string{"a-0"}, s.Decide().UnneededNodes)
	s.Put(NewPodTemplate("spare", CPU("1500m")))
	require.Equal(t, why.NoPlaceForPod, s.Decide().Node("a-0").Reason.Code)
}

func TestRealPodsComeBeforeABuffer(t *testing.T) {
	s := New(t, withBuffers)
	s.Group("a", Cores(4)).Sized(0, 1)
	s.Put(NewBuffer("spare", 1), NewPodTemplate("spare", CPU("4"), Priority(1000)))
	s.Pod("web", CPU("1"))
	result := s.Decide()
	require.Equal(t, "a", result.Pod("web-0").Group)
	require.Equal(t, why.MaxSize, codeOf(result.CapacityBuffers[0].Placeholders[0]))
}

func TestABufferThatCannotBeServedHarmsNoOther(t *testing.T) {
	for reason, change := range map[string]func(*autoscaling.CapacityBuffer){
		autoscaling.BufferIsEmpty:           func(b *autoscaling.CapacityBuffer) { b.Status.Replicas = new(int32(0)) },
		autoscaling.FailedToMakeFakePods:    func(b *autoscaling.CapacityBuffer) { b.Status.Replicas = new(int32(1 << 30)) },
		autoscaling.FailedToGetPodTemplate:  func(b *autoscaling.CapacityBuffer) { b.Status.PodTemplateRef = nil },
		autoscaling.NotReadyForProvisioning: func(b *autoscaling.CapacityBuffer) { b.Status.PodTemplateGeneration = new(int64(2)) },
	} {
		s := New(t, withBuffers)
		s.Group("a", Cores(4))
		bad, foreign := NewBuffer("bad", 1), NewBuffer("foreign", 1)
		foreign.Spec.ProvisioningStrategy = "example.com/standby"
		change(bad)
		s.Put(bad, foreign, NewBuffer("good", 1), NewPodTemplate("bad", CPU("4")), NewPodTemplate("foreign", CPU("4")), NewPodTemplate("good", CPU("4")))
		result := s.Decide()
		require.Equal(t, Added{"a": 1}, result.Added())
		require.Len(t, result.CapacityBuffers, 2)
		require.Equal(t, reason, result.CapacityBuffers[0].Provisioning.Reason)
	}
}

func TestABufferStopsBuyingNodesThatCannotHoldIt(t *testing.T) {
	s := New(t, withBuffers, "--scale-down-enabled=false")
	g := s.Group("a", Has(gpu, "4"))
	g.Template.Declared = append(g.Template.Declared, gpu)
	s.Put(NewBuffer("spare", 1), NewPodTemplate("spare", Request(gpu, "2")))
	for range 10 {
		s.Grow()
		s.Now = s.Now.Add(time.Minute)
		g.Boot(Has(gpu, "1"))
		s.Now = s.Now.Add(2 * time.Minute)
	}
	require.Equal(t, 2, g.Target)
}

func TestABufferTakesItsDevicesFromALivePod(t *testing.T) {
	s := newDRAScene(New(t, withBuffers))
	s.fullNode()
	s.Put(NewBuffer("train4", 2), NewPodTemplate("train4", ClaimsFromTemplate))
	require.Equal(t, Added{"gpu": 2}, s.Decide().Added())
}
