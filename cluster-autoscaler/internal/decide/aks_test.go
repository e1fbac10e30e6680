package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"k8s.io/apimachinery/pkg/api/resource"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestAPoolThatAKSIsWorkingOnLosesNothingAndTakesNoEvictedPods(t *testing.T) {
	s := New(t)
	busy, other := s.Group("busy"), s.Group("other")
	busy.Nodes(2)
	busy.Create(1)
	busy.Instances[2].State = cloud.Failed
	s.Pod("web", On(other.Node("n").Name))
	busy.Busy = "agent pool busy is Upgrading"
	s.Decide()
	result := s.After(time.Hour)
	require.False(t, result.HasActions())
	require.Equal(t, why.GroupBusy, result.Node("busy-0").Reason.Code)
	require.Equal(t, why.NoPlaceForPod, result.Node("n").Reason.Code)
}

func TestAQuarantinedNodeStays(t *testing.T) {
	s := New(t)
	s.Group("a").Node("n", Label(wellknown.UpgradeStatusLabel, "Quarantined"), Cordoned)
	require.Equal(t, why.Quarantined, s.Decide().Node("n").Reason.Code)
}

func TestAnotherAutoscalersNodesAreNotTouched(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	g.Node("empty")
	s.Pod("web", CPU("6"), On(g.Node("marked", Taint(wellknown.DeletionCandidateTaint, "1")).Name))
	g.Err = &cloud.Error{Class: cloud.Invalid, Message: "AKS's own autoscaler scales agent pool a"}
	result := s.Decide()
	require.Empty(t, result.UnneededNodes)
	require.False(t, result.HasActions())
}

func TestAnIncreaseThatFindsThePoolBusyIsSoonTriedAgain(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	s.Pod("web")
	s.Grow()
	g.Instances, g.Target = nil, 0
	g.IncreaseFailure = &cloud.Failure{At: s.Now.Add(time.Second), Err: &cloud.Error{Class: cloud.Conflict, Code: "OperationNotAllowed", RetryAfter: 30 * time.Second}}
	require.Empty(t, s.After(2*time.Second).ScaleUp)
	require.Equal(t, Added{"a": 1}, s.After(31*time.Second).Added())
}

func TestATaintFromBeforeTheStartIsNotLearnedIfItMayBeARepair(t *testing.T) {
	for _, c := range []struct {
		taint            string
		allTaints, grows bool
	}{
		{"remediator.kubernetes.azure.com/unschedulable", false, true},
		{"remediator.aks.microsoft.com/unschedulable", false, true},
		{"weave.works/kured-node-reboot", false, true},
		{"example.com/investigating", true, true},
		// Without an agent pool, the node may well have registered with it.
		{"example.com/dedicated", false, false},
	} {
		s := New(t)
		g := s.Group("a")
		g.Template.AllTaints = c.allTaints
		g.Node("only", Taint(c.taint, ""))
		s.Pod("web")
		require.Equal(t, c.grows, len(s.Decide().ScaleUp) > 0, c.taint)
	}
}

func TestATaintThatANodeRegisteredWithStaysLearned(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	g.Template.AllTaints = true
	older := g.Node("older", Taint("webhook", ""))
	s.Decide()
	s.Now = s.Now.Add(time.Minute)
	g.Create(1)
	newer := g.Boot(Taint("webhook", ""))[0]
	s.Decide()
	s.After(2 * time.Minute)
	s.Pod("web")
	for _, node := range []*corev1.Node{newer, older} {
		g.Drop(node)
		require.Empty(t, s.After(time.Minute).ScaleUp)
	}
}

func TestClusterWideLabelsComeFromAnyNodeOfAKS(t *testing.T) {
	const dataplane, subnet = wellknown.AKSPrefix + "ebpf-dataplane", wellknown.AKSPrefix + "network-subnet"
	s := New(t)
	s.Group("system").Node("n", Label(wellknown.AKSClusterLabel, "MC_Shop"), Label(dataplane, "cilium"), Label(wellknown.AKSPrefix+"mode", "system"))
	s.Group("empty", Label(wellknown.AKSClusterLabel, "mc_shop"), Label(subnet, "nodes"))
	s.Group("other")
	result := s.Decide()
	labels := result.NodeGroup("empty").Template.Labels
	require.Subset(t, labels, map[string]string{wellknown.AKSClusterLabel: "MC_Shop", dataplane: "cilium"})
	require.NotContains(t, labels, wellknown.AKSPrefix+"mode")
	require.NotContains(t, labels, subnet, "this cluster's nodes do not name their subnets")
	require.NotContains(t, result.NodeGroup("other").Template.Labels, dataplane)
}

func TestTheLastNodeIsRememberedUntilTheModelChanges(t *testing.T) {
	const image = wellknown.AKSPrefix + "node-image-version"
	for name, c := range map[string]struct {
		change     func(*Group)
		remembered bool
	}{
		"a new image":                     {func(g *Group) { g.Configure(Label(image, "2")) }, true},
		"more of AKS's labels predicted":  {func(g *Group) { g.Configure(Label(wellknown.AKSPrefix+"role", "agent")) }, true},
		"the pool cannot be read for now": {func(g *Group) { g.Configure(Label("team", "")).Template.Incomplete = true }, true},
		"a new label":                     {func(g *Group) { g.Configure(Label("more", "x")) }, false},
		"a label removed":                 {func(g *Group) { g.Configure(Label("team", "")) }, false},
		"another size":                    {func(g *Group) { g.VMSize = "larger" }, false},
	} {
		s := New(t)
		g := s.Group("a", Label(image, "1"), Label("team", "a"))
		node := g.Node("last", Label("plugin", "there"), Label(image, "0"))
		s.Decide()
		g.Drop(node)
		s.After(time.Minute)
		s.Restart(true)
		c.change(g)
		labels := s.After(time.Minute).NodeGroup("a").Template.Labels
		require.Equal(t, c.remembered, labels["plugin"] == "there", name)
		require.NotEqual(t, "0", labels[image], "the next node has the pool's image")
	}
}

func TestAnInstanceMixIsNotJudgedByItsLargestNode(t *testing.T) {
	s := New(t, "--cores-total=0:64")
	g := s.Group("a", Cores(4))
	g.VMSize, g.Template.Largest = "Mix", corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("16")}
	s.Pod("full", CPU("16"), On(g.Node("large", Cores(16), Has("nvidia.com/gpu", "1"), Label(corev1.LabelInstanceTypeStable, "D16"), Label("plugin", "there")).Name))
	s.Pods("web", 9, CPU("3"))
	result := s.Decide()
	template := result.NodeGroup("a").Template
	require.EqualValues(t, 4, template.Status.Allocatable.Cpu().Value())
	require.NotContains(t, template.Status.Allocatable, corev1.ResourceName("nvidia.com/gpu"))
	require.NotContains(t, template.Labels, corev1.LabelInstanceTypeStable)
	require.Contains(t, template.Labels, "plugin")
	require.Equal(t, Added{"a": 3}, result.Added(), "each may be of the largest size")
	require.Len(t, result.NodeGroup("a").TemplateDifferences, 1)
}

func TestThePlanSaysWhereATemplateDiffersFromANode(t *testing.T) {
	s := New(t)
	s.Group("same").Node("same-0", Has(corev1.ResourceMemory, "33Gi"), Label("own", "same-0"), Taint(corev1.TaintNodeMemoryPressure, ""))
	s.Group("other", Label("gone", "x"), Taint("declared", "")).Node("n", Untainted,
		Label("gone", ""), Label("group", "else"), Taint("extra", "x"), Has(corev1.ResourceMemory, "31Gi"), Has("example.com/device", "2"))
	result := s.Decide()
	require.Empty(t, result.NodeGroup("same").TemplateDifferences)
	var got []string
	for _, d := range result.NodeGroup("other").TemplateDifferences {
		got = append(got, fmt.Sprint(d))
	}
	require.Equal(t, []string{
		"{n label gone x (absent)}", "{n label group other else}", "{n taint declared :NoSchedule (absent)}", "{n taint extra (absent) x:NoSchedule}",
		"{n resource example.com/device (absent) 2}", "{n resource memory 32Gi 31Gi}",
	}, got)
}
