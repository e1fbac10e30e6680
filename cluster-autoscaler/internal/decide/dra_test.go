package decide_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const nicDriver = "dra.net"

// draScene has one node group, whose VM size has four GPUs that its nodes offer through DRA alone.
type draScene struct {
	*Scene
	group *Group
	// used counts the devices of each node that running pods hold.
	used map[string]int
}

func newDRAScene(s *Scene) *draScene {
	class := NewDeviceClass(GPUDriver)
	class.Spec.ExtendedResourceName = new(gpu)
	s.Put(class, NewDeviceClass(nicDriver))
	return &draScene{s, s.Group("gpu", Cores(95), Has(gpu, "4"), Label(wellknown.GPULabel, "nvidia")), map[string]int{}}
}

type sliceChange func(*resourcev1.ResourceSlice)

func (s *draScene) node(name string, changes ...sliceChange) *corev1.Node {
	slice := NewGPUSlice(name, 4)
	for _, change := range changes {
		change(slice)
	}
	s.Put(slice)
	return s.group.Node(name, noDevicePlugin)
}

func (s *draScene) fullNode(changes ...sliceChange) {
	s.node("n1", changes...)
	s.run("n1", 4)
}

func gpus(count int, changes ...func(*resourcev1.ExactDeviceRequest)) resourcev1.ResourceClaimSpec {
	return Devices(GPUDriver, count, changes...)
}

func selecting(expression string) func(*resourcev1.ExactDeviceRequest) {
	return func(r *resourcev1.ExactDeviceRequest) { r.Selectors = Selectors(expression) }
}

func (s *draScene) take(node string, count int) []int {
	s.used[node] += count
	return lo.RangeFrom(s.used[node]-count, count)
}

// run adds a running pod that holds GPUs of the node.
func (s *draScene) run(node string, count int, options ...PodOption) (*corev1.Pod, *resourcev1.ResourceClaim) {
	pod := s.Pod(fmt.Sprint("train", count), slices.Concat([]PodOption{CPU("1"), On(node)}, options, []PodOption{ClaimsFromTemplate})...)
	claim := Allocated(NewResourceClaim(pod, gpus(count)), GPUDriver, s.take(node, count), pod)
	s.Put(claim)
	return pod, claim
}

// pending adds pods that have a claim each.
func (s *draScene) pending(app string, count int, spec resourcev1.ResourceClaimSpec, options ...PodOption) []*corev1.Pod {
	pods := s.Pods(app, count, append([]PodOption{CPU("1"), ClaimsFromTemplate}, options...)...)
	for _, pod := range pods {
		s.Put(NewResourceClaim(pod, spec))
	}
	return pods
}

func (s *draScene) declare(count int) {
	spec := NewGPUSlice("", count).Spec
	spec.NodeName, spec.Pool.Name = nil, "0"
	s.group.Template.Devices = []resourcev1.ResourceSliceSpec{spec}
}

func (s *draScene) daemonSet(spec resourcev1.ResourceClaimSpec, admin bool) {
	s.Put(NewDaemonSet("monitor", ClaimsFromTemplate))
	pod := s.Pod("monitor", On("n1"), OwnedBy("DaemonSet"), ClaimsFromTemplate)
	claim := Allocated(NewResourceClaim(pod, spec), GPUDriver, []int{3}, pod)
	claim.Status.Allocation.Devices.Results[0].AdminAccess = &admin
	s.Put(claim)
}

func taintDevices(indexes ...int) sliceChange {
	return func(slice *resourcev1.ResourceSlice) {
		for _, i := range indexes {
			slice.Spec.Devices[i].Taints = []resourcev1.DeviceTaint{{Key: "ecc", Effect: resourcev1.DeviceTaintEffectNoSchedule}}
		}
	}
}

func taintRule(selector cluster.DeviceSelector) *cluster.DeviceTaintRule {
	rule := &cluster.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: "rule"}}
	rule.Spec.DeviceSelector, rule.Spec.Taint = &selector, resourcev1.DeviceTaint{Key: "repair", Effect: resourcev1.DeviceTaintEffectNoSchedule}
	return rule
}

// sharedNICs is a pool of two devices that every node reaches.
func sharedNICs() *resourcev1.ResourceSlice {
	slice := NewSlice(nicDriver, "fabric", 2)
	slice.Spec.NodeName, slice.Spec.AllNodes = nil, new(true)
	return slice
}

func TestScaleUpForClaims(t *testing.T) {
	for _, c := range []struct {
		name string
		// since is the Kubernetes minor from which the feature is on.
		since int
		flags []string
		build func(*draScene)
		want  int
		why   string
	}{
		{name: "four to a node", want: 3, build: func(s *draScene) { s.fullNode(); s.pending("web", 9, gpus(1)) }},
		{name: "one fits the free GPUs", want: 1, build: func(s *draScene) { s.node("n1"); s.run("n1", 1); s.pending("web", 3, gpus(2)) }},
		{name: "largest first", want: 3, build: func(s *draScene) { s.fullNode(); s.pending("a", 3, gpus(1)); s.pending("b", 3, gpus(3)) }},
		{name: "more than a node has", why: why.DevicesDoNotFit, build: func(s *draScene) { s.fullNode(); s.pending("web", 1, gpus(5)) }},
		{name: "larger than a node has", why: why.DevicesDoNotFit, build: func(s *draScene) {
			s.fullNode()
			s.pending("web", 1, gpus(1, selecting(`device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("100Gi")) >= 0`)))
		}},
		{name: "one GPU by its UUID", why: why.DevicesDoNotFit, build: func(s *draScene) {
			s.fullNode()
			s.pending("web", 1, gpus(1, selecting(`device.attributes["gpu.nvidia.com"].uuid == "GPU-n1-0"`)))
		}},
		{name: "a UUID of the second of two equal nodes", why: string(plan.FitsExisting), build: func(s *draScene) {
			s.node("n1")
			s.node("n2")
			s.pending("web", 1, gpus(1, selecting(`device.attributes["gpu.nvidia.com"].uuid == "GPU-n2-0"`)))
		}},
		{name: "eight or else two", want: 2, build: func(s *draScene) {
			s.fullNode()
			s.pending("web", 4, resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "device",
				FirstAvailable: []resourcev1.DeviceSubRequest{{Name: "many", DeviceClassName: GPUDriver, Count: 8}, {Name: "few", DeviceClassName: GPUDriver, Count: 2}}}}}})
		}},
		{name: "all of a node's", want: 2, build: func(s *draScene) {
			s.node("n1")
			s.run("n1", 1)
			s.pending("web", 2, gpus(0, func(r *resourcev1.ExactDeviceRequest) { r.AllocationMode = resourcev1.DeviceAllocationModeAll }))
		}},
		{name: "a DaemonSet takes one", want: 3, build: func(s *draScene) {
			s.node("n1")
			s.run("n1", 3)
			s.daemonSet(gpus(1), false)
			s.pending("web", 7, gpus(1))
		}},
		{name: "a DaemonSet with admin access takes none", want: 2, build: func(s *draScene) {
			s.fullNode()
			s.daemonSet(gpus(1, func(r *resourcev1.ExactDeviceRequest) { r.AdminAccess = new(true) }), true)
			s.pending("web", 7, gpus(1))
		}},
		{name: "claims and an extended resource share the GPUs", since: 36, want: 3, build: func(s *draScene) {
			s.fullNode()
			s.pending("web", 3, gpus(2))
			s.Pods("legacy", 3, Request(gpu, "2"))
		}},
		{name: "partitions", since: 36, want: 2, build: func(s *draScene) {
			counters := NewSlice(GPUDriver, "n1", 0)
			counters.Name, counters.Spec.Pool.ResourceSliceCount = "counters", 2
			s.fullNode(func(slice *resourcev1.ResourceSlice) {
				slice.Spec.Pool.ResourceSliceCount, slice.Spec.Devices = 2, NewGPUSlice("n1", 16).Spec.Devices
				draw := func(amount string) map[string]resourcev1.Counter {
					return map[string]resourcev1.Counter{"slices": {Value: resource.MustParse(amount)}}
				}
				for i := range slice.Spec.Devices {
					// The first four are the whole GPUs.
					slice.Spec.Devices[i].ConsumesCounters = []resourcev1.DeviceCounterConsumption{{CounterSet: fmt.Sprint("gpu-", i%4), Counters: draw(lo.Ternary(i < 4, "7", "3"))}}
					slice.Spec.Devices[i].Attributes["type"] = resourcev1.DeviceAttribute{StringValue: new(lo.Ternary(i < 4, "gpu", "mig"))}
				}
				for i := range 4 {
					counters.Spec.SharedCounters = append(counters.Spec.SharedCounters, resourcev1.CounterSet{Name: fmt.Sprint("gpu-", i), Counters: draw("7")})
				}
			})
			s.Put(counters)
			s.pending("web", 9, gpus(1, selecting(`device.attributes["gpu.nvidia.com"].type == "mig"`)))
		}},
		{name: "shares", since: 36, want: 3, build: func(s *draScene) {
			s.fullNode(func(slice *resourcev1.ResourceSlice) {
				for i := range slice.Spec.Devices {
					slice.Spec.Devices[i].AllowMultipleAllocations = new(true)
				}
			})
			s.pending("web", 17, gpus(1, func(r *resourcev1.ExactDeviceRequest) {
				r.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse("30Gi")}}
			}))
		}},
		{name: "tainted GPUs are not copied", since: 36, want: 1, build: func(s *draScene) { s.node("n1", taintDevices(2, 3)); s.run("n1", 2); s.pending("web", 4, gpus(1)) }},
		{name: "nor is a late taint on all of them", since: 36, want: 1, build: func(s *draScene) { s.node("n1", taintDevices(0, 1, 2, 3)); s.pending("web", 4, gpus(1)) }},
		{name: "a rule for one pool", since: 36, want: 1, build: func(s *draScene) {
			s.node("n1")
			s.Put(taintRule(cluster.DeviceSelector{Pool: new("n1")}))
			s.pending("web", 4, gpus(1))
		}},
		{name: "a rule for every pool", since: 36, why: why.DevicesDoNotFit, build: func(s *draScene) {
			s.node("n1")
			s.Put(taintRule(cluster.DeviceSelector{Driver: new(GPUDriver)}))
			s.pending("web", 1, gpus(1))
		}},
		{name: "expendable pods keep their GPUs", want: 1, build: func(s *draScene) { s.node("n1"); s.run("n1", 4, Priority(-100)); s.pending("web", 1, gpus(1)) }},
		{name: "a missing claim", want: 1, why: why.DeviceClaimInvalid, build: func(s *draScene) { s.fullNode(); s.Pod("web", ClaimsFromTemplate); s.pending("b", 4, gpus(1)) }},
		{name: "a missing class", why: why.DeviceClaimInvalid, build: func(s *draScene) { s.fullNode(); s.pending("web", 1, Devices("other", 1)) }},
		{name: "another pod's claim", why: why.DeviceClaimInvalid, build: func(s *draScene) {
			s.fullNode()
			claim := NewResourceClaim(s.Pod("web", ClaimsFromTemplate), gpus(1))
			claim.OwnerReferences[0].UID = "earlier"
			s.Put(claim)
		}},
		{name: "a selector that fails", why: why.DeviceClaimInvalid, build: func(s *draScene) {
			s.fullNode()
			s.pending("web", 1, gpus(1, selecting(`device.attributes["gpu.nvidia.com"].colour == "red"`)))
		}},
		{name: "a search without end", why: why.DeviceSearchTooLong, build: func(s *draScene) {
			s.declare(12)
			spec := gpus(1, selecting("false"))
			for i := range 9 {
				spec.Devices.Requests = slices.Insert(spec.Devices.Requests, 0, resourcev1.DeviceRequest{Name: fmt.Sprint("r", i), Exactly: gpus(1).Devices.Requests[0].Exactly})
			}
			s.pending("web", 1, spec)
		}},
		{name: "from zero with nothing known", why: why.DevicesUnknown, build: func(s *draScene) { s.pending("web", 5, gpus(1)) }},
		{name: "from zero with a tag", want: 2, build: func(s *draScene) { s.declare(4); s.pending("web", 5, gpus(1)) }},
		{name: "a declared GPU is not offered twice", since: 36, want: 2, build: func(s *draScene) { s.declare(4); s.pending("web", 4, gpus(1)); s.Pod("legacy", Request(gpu, "4")) }},
		{name: "a node outranks the tag", want: 2, build: func(s *draScene) { s.declare(8); s.fullNode(); s.pending("web", 5, gpus(1)) }},
		{name: "the most common number counts", want: 2, build: func(s *draScene) {
			s.node("a", func(slice *resourcev1.ResourceSlice) { slice.Spec.Devices = slice.Spec.Devices[:1] })
			s.run("a", 1)
			s.fullNode()
			s.node("n2")
			s.run("n2", 4)
			s.pending("web", 5, gpus(1))
		}},
		{name: "half a pool stands in with the whole", want: 1, build: func(s *draScene) {
			s.fullNode()
			s.Change(s.node("n2", func(slice *resourcev1.ResourceSlice) { slice.Spec.Pool.ResourceSliceCount = 2 }), Born(s.Now.Add(-2*time.Minute)))
			s.pending("web", 6, gpus(1))
		}},
		{name: "devices that are not local are one stock", want: 2, build: func(s *draScene) { s.Put(sharedNICs()); s.pending("web", 5, Devices(nicDriver, 1), CPU("90")) }},
		{name: "the limit on GPUs counts the VM size's", flags: []string{"--gpu-total=nvidia:0:9"}, want: 1, build: func(s *draScene) { s.fullNode(); s.pending("web", 9, gpus(1)) }},
		{name: "switched off", flags: []string{"--enable-dynamic-resource-allocation=false"}, why: why.ResourceClaims, build: func(s *draScene) { s.fullNode(); s.pending("web", 1, gpus(1)) }},
	} {
		if c.since <= options.KubernetesMinor {
			t.Run(c.name, growthCase{flags: c.flags, build: func(s *Scene) { c.build(newDRAScene(s)) }, want: lo.OmitByValues(Added{"gpu": c.want}, []int{0}), why: c.why}.run)
		}
	}
}

func TestASharedClaimBuysOneNode(t *testing.T) {
	s := newDRAScene(New(t))
	s.fullNode()
	s.Put(NewResourceClaim(s.Pods("web", 6, CPU("30"), SharesClaim("model"))[0], gpus(1)))
	result := s.Grow()
	require.Equal(t, Added{"gpu": 1}, result.Added())
	require.Equal(t, map[string]int{string(plan.TriggersScaleUp): 3, why.DeviceClaimPinned: 3}, lo.CountValuesBy(result.Pods, codeOf))
	require.Equal(t, []string{"model"}, result.Pod("web-5").Claims)
	require.Empty(t, s.After(time.Minute).Added())
}

func TestALayoutOutlivesItsNodesAndARestart(t *testing.T) {
	s := newDRAScene(New(t))
	node := s.node("n1")
	s.daemonSet(gpus(1), false)
	s.Decide()
	s.group.Drop(node)
	for _, kind := range []*cluster.Kind{cluster.ResourceSlices, cluster.ResourceClaims, cluster.Pods} {
		s.Queue.Replace(kind, nil)
	}
	s.After(time.Minute)
	s.Restart(true)
	s.pending("web", 7, gpus(1))
	require.Equal(t, Added{"gpu": 3}, s.After(time.Minute).Added(), "the DaemonSet leaves three GPUs of each")
}

func TestALargeLayoutIsNotStored(t *testing.T) {
	s := newDRAScene(New(t))
	node := s.node("n1", func(slice *resourcev1.ResourceSlice) {
		for i := range 10_000 {
			slice.Spec.Devices[0].Attributes[resourcev1.QualifiedName(fmt.Sprint("a", i))] = resourcev1.DeviceAttribute{StringValue: new(cluster.Digest(fmt.Append(nil, i)))}
		}
	})
	s.Decide()
	s.group.Drop(node)
	s.Queue.Replace(cluster.ResourceSlices, nil)
	s.pending("web", 1, gpus(1))
	require.Equal(t, Added{"gpu": 1}, s.After(time.Minute).Added())
	s.Restart(true)
	require.Empty(t, s.After(time.Minute).Added())
}

func TestANodeThatNeverPublishesIsBoughtOnce(t *testing.T) {
	s := newDRAScene(New(t, "--scale-down-enabled=false"))
	s.fullNode()
	s.pending("web", 1, gpus(1))
	require.Equal(t, Added{"gpu": 1}, s.Grow().Added())
	s.group.Boot(noDevicePlugin)
	var notices []string
	for range 30 {
		result := s.After(time.Minute)
		require.Empty(t, result.Added())
		notices = append(notices, lo.Map(result.Notices, func(n why.Notice, _ int) string { return n.Reason })...)
		s.Restart(true)
	}
	require.Equal(t, []string{why.DevicesNotPublished}, notices)
	require.Equal(t, why.DevicesNotPublished, codeOf(s.Decide().Pod("web-0")))

	s.pending("web", 20, gpus(1))
	s.Now = s.Now.Add(16 * time.Minute)
	require.Equal(t, Added{"gpu": 1}, s.Grow().Added(), "the next attempt")
	require.Empty(t, s.After(time.Minute).Added())
	s.Put(NewGPUSlice(s.group.Boot(noDevicePlugin)[0].Name, 4))
	require.Equal(t, Added{"gpu": 5}, s.After(time.Minute).Added())
}

func TestAWrongTagBuysOnce(t *testing.T) {
	s := newDRAScene(New(t))
	s.declare(8)
	s.pending("web", 1, gpus(6))
	require.Equal(t, Added{"gpu": 1}, s.Grow().Added())
	s.Put(NewGPUSlice(s.group.Boot(noDevicePlugin)[0].Name, 4))
	result := s.After(time.Minute)
	require.Empty(t, result.Added())
	require.Equal(t, why.DevicesDoNotFit, codeOf(result.Pod("web-0")))
}

func TestANewNodeThatOtherPodsHaveFilledIsNoFailure(t *testing.T) {
	s := newDRAScene(New(t, "--max-unused-nodes-per-workload=1"))
	s.fullNode()
	s.pending("web", 1, gpus(1))
	s.Grow()
	s.Now = s.Now.Add(time.Minute)
	node := s.group.Boot(noDevicePlugin)[0].Name
	s.Put(NewGPUSlice(node, 4))
	s.run(node, 4)
	require.Equal(t, Added{"gpu": 1}, s.After(2*time.Minute).Added())
}

func TestClaimsThatCannotBeReadHoldUpNoOtherPod(t *testing.T) {
	for _, kind := range []*cluster.Kind{cluster.ResourceSlices, cluster.ResourceClaims, cluster.DeviceClasses} {
		s := newDRAScene(New(t))
		s.fullNode()
		s.pending("web", 1, gpus(1))
		s.Group("cpu")
		s.Pod("plain", Selects("group", "cpu"))
		s.Queue.Unreadable(kind)
		result := s.Decide()
		require.Equal(t, Added{"cpu": 1}, result.Added())
		require.Contains(t, result.Pod("web-0").Reason.String(), kind.Resource+" cannot be read; allow list and watch")
	}
}

func TestGroupsWithOtherDevicesAreNotBalanced(t *testing.T) {
	for count, want := range map[int]Added{4: {"gpu": 2, "twin": 2}, 5: {"gpu": 4}} {
		s := newDRAScene(New(t, balance, "--balancing-label="+wellknown.GPULabel))
		twin := &draScene{group: s.Group("twin", Cores(95), Label(wellknown.GPULabel, "nvidia"))}
		s.declare(4)
		twin.declare(count)
		s.pending("web", 4, gpus(4))
		require.Equal(t, want, s.Decide().Added())
	}
}

func TestNodesAreComparedWithTheirLayout(t *testing.T) {
	s := newDRAScene(New(t))
	s.node("n1")
	s.node("n2", func(slice *resourcev1.ResourceSlice) { slice.Spec.Devices = slice.Spec.Devices[:3] })
	s.Put(NewSlice(nicDriver, "n1", 1))
	result := s.Decide()
	require.Equal(t, map[plan.DeviceMismatch]int{{Driver: GPUDriver, Kind: "mismatch"}: 1, {Driver: nicDriver, Kind: "missing"}: 1}, result.DeviceMismatches)
	require.Equal(t, []string{nicDriver, GPUDriver}, result.NodeGroup("gpu").DeviceDrivers)
}

func TestScaleDownWithClaims(t *testing.T) {
	safe := Annotated(wellknown.SafeToEvict, "true")
	busy := func(s *draScene, node string, count int) { s.node(node); s.run(node, count) }
	sharing := func(options ...PodOption) func(*draScene) {
		return func(s *draScene) {
			s.node("n1")
			pods := s.Pods("web", 2, append(options, On("n1"), SharesClaim("model"))...)
			s.Put(Allocated(NewResourceClaim(pods[0], gpus(1)), GPUDriver, []int{0}, pods...))
			busy(s, "n2", 3)
		}
	}
	for _, c := range []struct {
		name  string
		since int
		build func(*draScene)
		want  []string
		// why is what keeps n1.
		why string
	}{
		{name: "CPU is not counted", want: []string{"n1"}, build: func(s *draScene) { s.node("n1"); s.run("n1", 1, CPU("60")); busy(s, "n2", 3) }},
		{name: "no node has two free", why: why.NoPlaceForPod, build: func(s *draScene) { busy(s, "n1", 2); busy(s, "n2", 3); busy(s, "n3", 3) }},
		{name: "a free GPU is given once", want: []string{"n1"}, build: func(s *draScene) {
			busy(s, "n1", 1)
			busy(s, "n2", 1)
			busy(s, "n3", 3)
			s.Pod("pin", On("n2"), CPU("94"), OwnedBy(""))
		}},
		{name: "five GPUs need two nodes", want: []string{"n1"}, build: func(s *draScene) { busy(s, "n1", 1); busy(s, "n2", 1); busy(s, "n3", 3) }},
		{name: "a shared claim", why: why.DevicesInUse, build: sharing()},
		{name: "a shared claim whose pods may be evicted", want: []string{"n1"}, build: sharing(safe)},
		{name: "and that do not fit one node together", why: why.NoPlaceForPod, build: func(s *draScene) {
			sharing(safe, CPU("47500m"))(s)
			busy(s, "n3", 3)
		}},
		{name: "slices that are gone", why: why.UtilizationTooHigh, build: func(s *draScene) {
			s.group.Node("n1", noDevicePlugin)
			s.run("n1", 1)
			busy(s, "n2", 3)
		}},
		{name: "a claim that is gone", why: why.UtilizationTooHigh, build: func(s *draScene) { s.node("n1"); s.Pod("web", On("n1"), ClaimsFromTemplate); busy(s, "n2", 3) }},
		{name: "a claim that something else has reserved", why: why.DevicesInUse, build: func(s *draScene) {
			s.node("n1")
			pod, claim := s.run("n1", 1)
			claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{APIGroup: "example.com", Resource: "sessions", Name: "a"}}
			s.Remove(pod)
			s.Put(claim)
		}},
		{name: "an expendable pod's GPUs are not counted", want: []string{"n1"}, build: func(s *draScene) { s.node("n1"); s.run("n1", 4, Priority(-100)) }},
		{name: "an extended resource moves too", since: 36, want: []string{"n1"}, build: func(s *draScene) {
			s.node("n1")
			_, claim := s.run("n1", 1)
			s.Put(NewPod("train1", "train1-0", s.Now, Request(gpu, "1"), On("n1"), func(p *corev1.Pod) {
				p.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name}
			}))
			busy(s, "n2", 3)
		}},
		{name: "a DaemonSet's NIC does not make a node full", want: []string{"n1"}, build: func(s *draScene) {
			g := s.Group("cpu")
			for node, cpu := range map[string]string{"n1": "800m", "n2": "4800m"} {
				g.Node(node)
				s.Pod("web"+node, On(node), CPU(cpu))
				agent := s.Pod("agent"+node, On(node), OwnedBy("DaemonSet"), ClaimsFromTemplate)
				s.Put(NewDaemonSet("agent"+node), NewSlice(nicDriver, node, 1), Allocated(NewResourceClaim(agent, Devices(nicDriver, 1)), nicDriver, []int{0}, agent))
			}
		}},
		{name: "a device that is not local moves with its pod", want: []string{"n1"}, build: func(s *draScene) {
			s.node("n1")
			busy(s, "n2", 3)
			pod := s.Pod("web", On("n1"), ClaimsFromTemplate)
			claim := Allocated(NewResourceClaim(pod, Devices(nicDriver, 2)), nicDriver, []int{0, 1}, pod)
			claim.Status.Allocation.NodeSelector = nil
			for i := range 2 {
				claim.Status.Allocation.Devices.Results[i].Pool = "fabric"
			}
			s.Put(sharedNICs(), claim)
		}},
	} {
		for _, plain := range lo.Ternary(c.since <= options.KubernetesMinor, []bool{false, true}, nil) {
			t.Run(fmt.Sprint(c.name, "/plain=", plain), func(t *testing.T) {
				s := newDRAScene(New(t))
				s.Config.Plain = plain
				c.build(s)
				for range 2 {
					result := s.After(time.Second)
					require.ElementsMatch(t, c.want, result.UnneededNodes)
					require.Equal(t, plan.Ready, result.Node("n1").State)
					if c.why != "" {
						require.Equal(t, c.why, result.Node("n1").Reason.Code)
					}
				}
			})
		}
	}
}

func TestDevicesAreCheckedAgainBeforeAndAfterADrain(t *testing.T) {
	s := newDRAScene(New(t, "--scale-down-unneeded-time=0s"))
	s.node("n1")
	s.node("n2")
	pod, _ := s.run("n1", 1)
	s.run("n2", 3)
	deletion := s.Decide().NodeDeletions[0]
	s.Input.Deleting = map[string]plan.NodeDeletion{"n1": deletion}
	s.run("n2", 1)
	input := s.Observe()
	_, pods := s.Decider.Node("n1")
	_, stop := s.Decider.Recheck(input, s.Now, deletion, pods)
	require.Equal(t, why.NoPlaceForPod, stop.Code)

	s.Remove(pod)
	require.Nil(t, s.Decider.RecheckDrained(s.Observe(), s.Now, []plan.Drained{{NodeDeletion: deletion}})["n1"], "its claim outlasts the pod for a moment")
}
