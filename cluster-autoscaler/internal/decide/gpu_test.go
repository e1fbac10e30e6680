package decide_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const (
	mig       = "nvidia.com/mig-1g.10gb"
	gpuDriver = "gpu.nvidia.com"
)

// gpuGroup is of a VM size with two GPUs.
func gpuGroup(s *Scene) *Group {
	return s.Group("gpu", Has(gpu, "2"), Label(wellknown.GPULabel, "nvidia"), Taint("gpu", ""))
}

func noDevicePlugin(n *corev1.Node) {
	delete(n.Status.Capacity, gpu)
	delete(n.Status.Allocatable, gpu)
}

// gpuForm is one way in which a node offers its GPUs, and in which a pod takes all of them.
type gpuForm struct {
	add  func(s *Scene, g *Group, name string, options ...NodeOption)
	uses PodOption
}

func advertised(resource corev1.ResourceName) gpuForm {
	return gpuForm{uses: Request(resource, "14"), add: func(_ *Scene, g *Group, name string, options ...NodeOption) {
		g.Node(name, append(options, Has(gpu, "0"), Has(resource, "14"))...)
	}}
}

func published(driver string, uses PodOption, changes ...func(*resourcev1.ResourceSliceSpec)) gpuForm {
	return gpuForm{uses: uses, add: func(s *Scene, g *Group, name string, options ...NodeOption) {
		g.Node(name, append(options, noDevicePlugin)...)
		slice := NewSlice(driver, name, 2)
		for _, change := range changes {
			change(&slice.Spec)
		}
		s.Put(slice)
	}}
}

var gpuForms = map[string]gpuForm{
	"MIG":                         advertised(mig),
	"shared MIG":                  advertised(mig + ".shared"),
	"time-sliced":                 advertised("nvidia.com/gpu.shared"),
	"renamed":                     advertised("nvidia.com/a100"),
	"an AMD partition":            advertised("amd.com/cpx_nps4"),
	"DRA":                         published(gpuDriver, ClaimsDevice),
	"DRA as an extended resource": published(gpuDriver, Request(gpu, "2")),
	"DRA, device by device": published("gpu.amd.com", ClaimsDevice, func(spec *resourcev1.ResourceSliceSpec) {
		spec.Devices[0].NodeName, spec.NodeName, spec.PerDeviceNodeSelection = spec.NodeName, nil, new(true)
	}),
}

var fourNodes = []string{"g1", "g2", "g3", "g4"}

func TestGPUsCountInEveryForm(t *testing.T) {
	for name, form := range gpuForms {
		t.Run(name+"/ready, and unneeded only while idle", func(t *testing.T) {
			s := New(t)
			g := gpuGroup(s)
			for _, node := range fourNodes {
				form.add(s, g, node)
			}
			s.Pod("train", On("g1"), Tolerates("gpu"), form.uses)
			s.Group("cpu")
			s.Pod("web")
			result := s.Decide()
			require.Equal(t, plan.NodeCounts{Registered: 4, Ready: 4}, result.Counts)
			require.Equal(t, Added{"cpu": 1}, result.Added())
			require.Equal(t, fourNodes[1:], result.UnneededNodes)
			require.Equal(t, why.UtilizationTooHigh, result.Node("g1").Reason.Code)
		})
		t.Run(name+"/a young node has kept its template's promise", func(t *testing.T) {
			s := New(t)
			form.add(s, gpuGroup(s), "g1", Born(s.Now.Add(-2*time.Minute)))
			require.Equal(t, plan.Ready, s.Decide().Node("g1").State)
		})
		t.Run(name+"/the maximum counts cards", func(t *testing.T) {
			s := New(t, "--gpu-total=nvidia:0:7")
			form.add(s, gpuGroup(s), "g1")
			s.Pods("web", 9, nodeSized, Tolerates("gpu"))
			require.Equal(t, Added{"gpu": 2}, s.Grow().Added())
			require.Empty(t, s.After(time.Minute).Added())
		})
		t.Run(name+"/so does the minimum", func(t *testing.T) {
			s := New(t, "--gpu-total=nvidia:5:99")
			g := gpuGroup(s)
			for _, node := range fourNodes {
				form.add(s, g, node)
			}
			result := s.Decide()
			require.Equal(t, []string{"g1"}, result.UnneededNodes)
			require.Equal(t, why.MinGPUsTotal, result.Node("g2").Reason.Code)
		})
	}
}

func TestWhatIsNoGPU(t *testing.T) {
	for name, form := range map[string]gpuForm{
		"a network card":     advertised("nvidia.com/mlnxnics"),
		"an RDMA device":     advertised("nvidia.com/rdma_shared_device_a"),
		"another DRA driver": published("compute-domain.nvidia.com", nil),
		"an empty pool":      published(gpuDriver, nil, func(spec *resourcev1.ResourceSliceSpec) { spec.Devices = nil }),
		"half a pool":        published(gpuDriver, nil, func(spec *resourcev1.ResourceSliceSpec) { spec.Pool.ResourceSliceCount = 2 }),
		"another node's":     published(gpuDriver, nil, func(spec *resourcev1.ResourceSliceSpec) { spec.NodeName = new("other") }),
	} {
		s := New(t)
		g := gpuGroup(s)
		for _, node := range fourNodes {
			form.add(s, g, node)
		}
		result := s.Decide()
		require.Equal(t, plan.NodeCounts{Registered: 4, Unready: 4, ResourceUnready: 4}, result.Counts, name)
		require.Equal(t, why.ClusterUnhealthy, result.NotSafeToAutoscale.Code, name)
	}
}

func TestTheFullestKindOfSliceDecides(t *testing.T) {
	s := New(t)
	gpuGroup(s).Node("g1", Has(gpu, "1"), Has(mig, "4"), Has("nvidia.com/mig-3g.40gb", "1"))
	s.Pod("train", On("g1"), Request(mig, "3"))
	require.InDelta(t, 0.75, s.Decide().Node("g1").Utilization, 0.001)
}

func TestAGroupOfMIGNodesIsNotBoughtForWholeGPUs(t *testing.T) {
	s := New(t)
	advertised(mig).add(s, gpuGroup(s), "g1")
	s.Pod("whole", Tolerates("gpu"), Request(gpu, "1"))
	require.Empty(t, s.Decide().Added())
	s.Pods("slice", 15, Tolerates("gpu"), Request(mig, "1"))
	require.Equal(t, Added{"gpu": 1}, s.Decide().Added())
}

func TestPodsThatWaitForAYoungNodesDevicesBuyNoOther(t *testing.T) {
	s := New(t)
	g := gpuGroup(s)
	s.Pod("train", Tolerates("gpu"), Request(gpu, "2"))
	require.Equal(t, Added{"gpu": 1}, s.Grow().Added())
	node := g.Boot(noDevicePlugin)[0].Name
	require.Equal(t, plan.Starting, s.After(time.Minute).Node(node).State)
	s.Put(NewSlice(gpuDriver, node, 2))
	result := s.After(time.Minute)
	require.Equal(t, plan.Ready, result.Node(node).State)
	require.Empty(t, result.Added())
}

func TestGPUNodesHaltNothingWhileSlicesCannotBeRead(t *testing.T) {
	s := New(t, "--max-bulk-soft-taint-count=0")
	gpuGroup(s).Nodes(6, noDevicePlugin)
	s.Pod("train", On("gpu-0"), ClaimsDevice)
	require.NotNil(t, s.Decide().NotSafeToAutoscale)

	s.Queue.Unreadable(cluster.ResourceSlices)
	result := s.Decide()
	require.Nil(t, result.NotSafeToAutoscale)
	require.Equal(t, plan.Ready, result.Node("gpu-0").State, "its pod shows that it has devices")
	require.Equal(t, why.UtilizationTooHigh, result.Node("gpu-0").Reason.Code)
	require.Equal(t, plan.Unready, result.Node("gpu-1").State)

	s.Queue.Replace(cluster.ResourceSlices, nil)
	require.NotNil(t, s.Decide().NotSafeToAutoscale)
}

func TestOnlyAPoolsNewestGenerationCounts(t *testing.T) {
	s := New(t)
	published(gpuDriver, nil).add(s, gpuGroup(s), "g1")
	newer := NewSlice(gpuDriver, "g1", 0)
	newer.Name, newer.Spec.Pool.Generation = "newer", 2
	s.Put(newer)
	require.Equal(t, plan.Unready, s.Decide().Node("g1").State)
}
