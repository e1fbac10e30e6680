package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/report/render"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// whyNoNode returns the reason that `status` shows for web-0.
func whyNoNode(_ *troubledCluster, decision *plan.Plan) *why.Reason {
	if pod, pending := lo.Find(decision.Pods, func(pod *plan.PodOutcome) bool { return pod.Name == "web-0" }); pending {
		return render.Replicas{pod}.Obstacle().Reason
	}
	return nil
}

var scaleUpTrouble = trouble{
	begin: func(c *troubledCluster) {
		c.question = whyNoNode
		c.addPod("web")
		c.fixedNode("system", Label(Zone, ""), withoutRoom)
	},
	obstacles: lo.Assign(podObstacles, filterObstacles, groupObstacles, storageObstacles, deviceObstacles),
}

var podObstacles = map[string]obstacle{
	"priority":          podWith(Priority(-100)),
	"gate":              podWith(func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}} }),
	"scheduler: other":  flagged("--allowed-scheduler-names", "other"),
	"scheduler: slow":   podWith(func(p *corev1.Pod) { p.Status.Conditions = nil }),
	"scheduler: chosen": podWith(func(p *corev1.Pod) { p.Status.NominatedNodeName = "system" }),
	"young: flag":       flagged("--new-pod-scale-up-delay", "9h"),
	"young: annotation": podWith(Annotated(wellknown.PodScaleUpDelay, "9h")),
	"young: burst":      func(c *troubledCluster) { c.withPod(Created(c.Now)) },
	"alone: DaemonSet":  func(c *troubledCluster) { c.fullNode(); c.withPod(OwnedBy("DaemonSet")) },
	"alone: request":    all(flagged("--enable-provisioning-requests", "true"), podWith(Annotated(autoscaling.ConsumeAnnotation, "job"))),
	"alone: time for all": func(c *troubledCluster) {
		c.slowDown()
		c.set("--max-binpacking-time", "1s")
		c.addPod("first", nodeSized)
	},
	"alone: time for one group": func(c *troubledCluster) {
		c.slowDown()
		c.set("--max-binpacking-time", "0")
		c.addPod("first", CPU("8"))
	},
}

// beside has a node with a pod of the app in the group's zone, and an empty one in z2.
func beside(app string, rule PodOption, z2 ...NodeOption) obstacle {
	return func(c *troubledCluster) {
		c.withPod(rule)
		c.fixedNode("z1", withoutRoom)
		c.fixedNode("z2", append(z2, Label(Zone, "z2"), withoutRoom)...)
		c.Put(NewPod(app, "neighbour", c.Now, On(lo.Ternary(app == "cache", "z2", "z1"))))
	}
}

func withDisks(zone string, names ...string) obstacle {
	return func(c *troubledCluster) {
		c.Put(NewClass("disk", DiskDriver))
		for _, name := range names {
			c.withPod(Uses(name))
			c.Bind(NewClaim(name, "disk", "1Gi"), DiskDriver, Zone, zone)
		}
	}
}

func onlyInZ3(class *storagev1.StorageClass) *storagev1.StorageClass {
	class.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: Zone, Values: []string{"z3"}}}}}
	return class
}

var filterObstacles = map[string]obstacle{
	"cpu":            podWith(CPU("12")),
	"memory":         podWith(Request("memory", "48Gi")),
	"other resource": podWith(Request("example.com/dongle", "2")),
	"taint":          groupWith(Taint("team", "ml"), Taint("spot", "")),
	"label: missing": podWith(Selects("disk", "ssd")),
	"label: other":   podWith(Selects("group", "h")),
	"node affinity":  podWith(requiresNodes(corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "tier", Operator: "In", Values: []string{"gold"}}}})),
	"host port": func(c *troubledCluster) {
		c.withPod(HostPort(80))
		c.Put(NewDaemonSet("agent", CPU("0"), HostPort(80), Tolerates("")))
	},
	"alone: profile":       func(c *troubledCluster) { onlyInGroupB(c.Scene); c.Restart(true) },
	"alone: pods":          all(groupWith(Has(corev1.ResourcePods, "1")), puts(NewDaemonSet("agent"))),
	"past: cordon":         buyInVain(1, Cordoned),
	"zone: disk":           withDisks("z3", "data"),
	"zone: too many disks": all(withDisks("z1", "data", "logs"), func(c *troubledCluster) { c.group.Template.MaxDataDisks = 1 }),
	"zone: disk in use": func(c *troubledCluster) {
		claim := NewClaim("data", "disk", "1Gi")
		claim.Spec.AccessModes[0] = corev1.ReadWriteOncePod
		c.Bind(claim, DiskDriver, Zone, "z1")
		c.withPod(Uses("data"))
		c.addPod("holder", Uses("data"), On("system"))
	},
	"zone: labelled disk": func(c *troubledCluster) {
		c.withPod(Uses("data"))
		volume := c.Bind(NewClaim("data", "disk", "1Gi"), DiskDriver, Zone, "z1")
		volume.Spec.NodeAffinity, volume.Labels = nil, map[string]string{Zone: "z3"}
		c.Put(volume)
	},
	"zone: no claim":       podWith(Uses("data")),
	"zone: no class":       all(podWith(Uses("data")), puts(NewClaim("data", "disk", "1Gi"))),
	"zone: immediate":      all(podWith(Uses("data")), puts(NewClaim("data", "disk", "1Gi"), &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "disk"}, VolumeBindingMode: new(storagev1.VolumeBindingImmediate)})),
	"zone: class":          all(podWith(Uses("data")), puts(NewClaim("data", "disk", "1Gi"), onlyInZ3(NewClass("disk", DiskDriver)))),
	"alone: local class":   all(needs(localVolume{class: "lvm", size: "1Gi"}), declaresPool("50Gi"), puts(onlyInZ3(NewClass("lvm", topoLVM)))),
	"zone: no such key":    podWith(Spreads("rack")),
	"zone: too few":        beside("web", Spreads(Zone, func(c *corev1.TopologySpreadConstraint) { c.MinDomains = new(int32(3)) })),
	"zone: avoided":        all(beside("db", CPU("100m")), func(c *troubledCluster) { c.addPod("shy", On("z1"), Avoids("web", Zone)) }),
	"zone: spread":         beside("web", Spreads(Zone)),
	"zone: tainted domain": beside("web", Spreads(Zone), Taint("reserved", "")),
	"zone: anti-affinity":  beside("db", Avoids("db", Zone)),
	"zone: affinity":       beside("cache", Follows("cache", Zone)),
}

// buyInVain lets the node group grow so many times, by a node that comes like this.
func buyInVain(times int, like ...NodeOption) obstacle {
	return func(c *troubledCluster) {
		for range times {
			c.Grow()
			c.Now = c.Now.Add(time.Minute)
			c.group.Boot(like...)
		}
		c.Decide()
	}
}

func after(d time.Duration) obstacle { return func(c *troubledCluster) { c.After(d) } }

var lacksGPUs = all(func(c *troubledCluster) { c.withPod(promisesFourGPUs(c.Scene, c.group)...) }, buyInVain(2, Has(gpu, "1")))

func spot(c *troubledCluster) {
	c.set("--expander", "price")
	c.group.Spot, c.group.Price = true, dollars(0.1)
	c.question = func(_ *troubledCluster, decision *plan.Plan) *why.Reason { return decision.NodeGroup("g").Unstable }
}

var groupObstacles = map[string]obstacle{
	"size: maximum":       func(c *troubledCluster) { c.group.Max = c.group.Target },
	"size: unready nodes": func(c *troubledCluster) { c.group.Nodes(6, NotReady) },
	"size: unready group": func(c *troubledCluster) {
		c.set("--max-total-unready-percentage", "90")
		c.group.Nodes(40, NotReady)
		c.fixedNode("second", Label(Zone, ""), withoutRoom)
		for i := range 9 {
			c.fixedNode(fmt.Sprint("more-", i), Label(Zone, ""), withoutRoom)
		}
		c.group.Max = 100
	},
	"alone: no ready node": all(flagged("--scale-up-from-zero", "false"), func(c *troubledCluster) { c.Change(c.view().Nodes.Named("system"), Cordoned) }),
	"size: nodes":          flagged("--max-nodes-total", "1"),
	"total cores":          flagged("--cores-total", "0:4"),
	"total memory":         flagged("--memory-total", "0:8"),
	"alone: total GPUs":    all(groupWith(Has(gpu, "2"), Label(wellknown.GPULabel, "nvidia")), flagged("--gpu-total", "nvidia:0:1")),
	"quota: used up":       all(flagged(withQuotas, "true"), func(c *troubledCluster) { c.Put(NewQuota("team", nil, "cpu", "2")) }),
	"quota: unreadable":    all(flagged(withQuotas, "true"), func(c *troubledCluster) { c.Queue.Unreadable(cluster.CapacityQuotas) }),
	"core quota": func(c *troubledCluster) {
		c.group.Quotas = []cloud.CoreQuota{{Name: "cores", Limit: 4, Free: 4, PerNode: 8}}
	},
	"alone: one scale-up": all(flagged("--max-nodes-per-scaleup", "1"), func(c *troubledCluster) { c.addPod("first", CPU("8")) }),
	"azure: no groups":    undiscovered,
	"azure: forbidden":    azureSays(cloud.Forbidden),
	"azure: not found":    azureSays(cloud.NotFound),
	"azure: invalid":      azureSays(cloud.Invalid),
	"azure: throttled":    azureSays(cloud.Throttled),
	"azure: no such size": func(c *troubledCluster) { c.group.Template.Unavailable = &cloud.Error{Message: "not in this region"} },
	"alone: unknown size": func(c *troubledCluster) { c.group.Template.SizeErr = &cloud.Error{Message: "the size is unknown"} },
	"alone: unread":       func(c *troubledCluster) { c.group.Template.Nodes = nil },
	"azure: deleting": func(c *troubledCluster) {
		c.group.Instances = append(c.group.Instances, cloud.Instance{ProviderID: "azure:///old", State: cloud.Deleting})
		c.group.DeleteFailure = &cloud.Failure{At: c.Now, Err: &cloud.Error{Class: cloud.Preempted}}
	},
	"alone: another cluster's": func(c *troubledCluster) { withoutNodes(c.Scene, c.group, 10) },
	"alone: never created": func(c *troubledCluster) {
		c.group.Target = 10
		c.Decide()
		c.After(time.Hour)
		c.After(time.Hour)
	},
	"expander": func(c *troubledCluster) {
		c.expander = func(*plan.ExpanderRequest, int) plan.ExpanderResponse { return plan.ExpanderResponse{} }
		c.flags["--grpc-expander-url"], c.flags["--grpc-expander-cert"] = "localhost:1", "unread.pem"
		c.set("--expander", "grpc")
	},
	"past: no capacity":   func(c *troubledCluster) { c.GrowWith(noCapacity) },
	"alone: unused nodes": lacksGPUs,
	"alone: one at a time": all(lacksGPUs, after(31*time.Minute), func(c *troubledCluster) {
		for range 2 {
			c.addPod("web", Request(gpu, "2"), Created(c.Now.Add(-9*time.Hour)))
		}
	}),
	"alone: wrong zone": all(func(c *troubledCluster) { c.group.Zones("z1", "z2", "z3") }, podWith(Selects(Zone, "z3")), buyInVain(3)),
	"alone: wrong zone, still booting": func(c *troubledCluster) {
		c.group.Zones("z1", "z2", "z3")
		c.withPod(Selects(Zone, "z3"))
		for i := range 3 {
			c.Now = c.Now.Add(time.Second)
			c.Grow()
			c.group.Instances[i].Zone = "z1"
		}
	},
	"alone: not scheduled": all(buyInVain(1), after(time.Minute), after(5*time.Minute)),
	"alone: Spot price":    all(spot, func(c *troubledCluster) { c.group.Price.AboveMaxPrice = true }),
	"alone: Spot evictions": all(spot, func(c *troubledCluster) {
		names := c.group.Nodes(2)
		c.Decide()
		c.dropNode(names[0], "")
		c.dropNode(names[1], "")
	}),
}

func needs(v localVolume) obstacle { return func(c *troubledCluster) { c.withVolume(v) } }

func declaresPool(size string) obstacle {
	return func(c *troubledCluster) { c.group.Tagged(defaultPool, size) }
}

var storageObstacles = map[string]obstacle{
	"storage: unknown":           needs(localVolume{class: "lvm", size: "100Gi"}),
	"storage: small":             all(needs(localVolume{class: "lvm", size: "100Gi"}), declaresPool("50Gi")),
	"storage: persistent":        needs(localVolume{"lvm", "100Gi", true}),
	"alone: static, ephemeral":   needs(localVolume{class: "local-data", size: "100Gi"}),
	"alone: static, unknown":     needs(localVolume{"local-data", "100Gi", true}),
	"alone: static, other class": needs(localVolume{"static", "100Gi", true}),
	"alone: static, small":       all(needs(localVolume{"local-data", "600Gi", true}), groupWith(Label(dataDog+"local-storage", "true"), Label(dataDog+"local-storage-capacity", "500Gi"))),
	"alone: never published":     all(needs(localVolume{class: "lvm", size: "50Gi"}), declaresPool("100Gi"), buyInVain(1), after(15*time.Minute)),
	"alone: less than promised": all(needs(localVolume{class: "lvm", size: "150Gi"}), declaresPool("200Gi"), buyInVain(1, Publishes("00default", "100Gi")), after(3*time.Hour), func(c *troubledCluster) {
		c.addPod("web", e("150Gi"), Created(c.Now.Add(-9*time.Hour)))
	}),
	"alone: bound": all(needs(localVolume{"lvm", "10Gi", true}), func(c *troubledCluster) {
		c.fullNode(Publishes("00default", "90Gi"))
		c.Bind(NewClaim("scratch", "lvm", "10Gi"), topoLVM, TopoLVMNode, "full")
	}),
	"alone: clone": all(needs(localVolume{"lvm", "10Gi", true}), func(c *troubledCluster) {
		c.fullNode(Publishes("00default", "90Gi"))
		c.Bind(NewClaim("original", "lvm", "10Gi"), topoLVM, TopoLVMNode, "full")
		claim := NewClaim("scratch", "lvm", "10Gi")
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "original"}
		c.Put(claim)
	}),
	"alone: overbooked": all(needs(localVolume{class: "lvm", size: "100Gi"}), func(c *troubledCluster) {
		c.fixedNode("small", Publishes("00default", "10Gi"))
		c.withPod(func(p *corev1.Pod) { p.Status.NominatedNodeName = "small" })
	}),
}

func claims(spec resourcev1.ResourceClaimSpec, changes ...func(*resourcev1.ResourceClaim)) obstacle {
	return func(c *troubledCluster) {
		claim := c.withDevices(spec)
		for _, change := range changes {
			change(claim)
		}
		c.Put(claim)
	}
}

func declaresGPUs(count int) obstacle { return func(c *troubledCluster) { c.declareGPUs(count) } }

// whyNoPlaceholder reads the reason out of a buffer's condition.
func whyNoPlaceholder(_ *troubledCluster, decision *plan.Plan) *why.Reason {
	if condition := decision.CapacityBuffers[0].Provisioning; condition.Reason == autoscaling.FailedToMakeFakePods {
		message, fix, _ := strings.Cut(condition.Message, "; ")
		return &why.Reason{Code: strings.Split(message, ":")[0], Message: message, Fix: fix}
	}
	return nil
}

func withBuffer(options ...PodOption) obstacle {
	return all(flagged(withBuffers, "true"), func(c *troubledCluster) { c.Put(NewBuffer("spare", 1), NewPodTemplate("spare", options...)) })
}

var deviceObstacles = map[string]obstacle{
	"devices: off":           all(claims(gpus(1)), flagged("--enable-dynamic-resource-allocation", "false")),
	"devices: unreadable":    all(claims(gpus(1)), func(c *troubledCluster) { c.Queue.Unreadable(cluster.ResourceSlices) }),
	"devices: not created":   podWith(ClaimsFromTemplate, func(p *corev1.Pod) { p.Status.ResourceClaimStatuses = nil }),
	"devices: no claim":      podWith(SharesClaim("shared")),
	"devices: being deleted": claims(gpus(1), func(claim *resourcev1.ResourceClaim) { claim.DeletionTimestamp = new(metav1.Unix(1, 0)) }),
	"devices: another pod's": claims(gpus(1), func(claim *resourcev1.ResourceClaim) { claim.OwnerReferences[0].UID = "earlier" }),
	"devices: no class":      claims(Devices("gpus", 1)),
	"devices: bad selector":  all(claims(gpus(1, selecting(`device.attributes["gpu.nvidia.com"].colour == "red"`))), declaresGPUs(4)),
	"devices: unknown":       claims(gpus(1)),
	"devices: too many":      all(claims(gpus(5)), declaresGPUs(4)),
	"alone: endless search": all(declaresGPUs(12), func(c *troubledCluster) {
		spec := gpus(1, selecting("false"))
		for i := range 9 {
			spec.Devices.Requests = slices.Insert(spec.Devices.Requests, 0, resourcev1.DeviceRequest{Name: fmt.Sprint("r", i), Exactly: gpus(1).Devices.Requests[0].Exactly})
		}
		c.withDevices(spec)
	}),
	"alone: devices not published": all(claims(gpus(1)), declaresGPUs(4), buyInVain(1), after(16*time.Minute)),
	"alone: claim on another node": func(c *troubledCluster) {
		c.fullNode()
		c.withPod(SharesClaim("model"))
		holder := c.addPod("holder", SharesClaim("model"), On("full"))
		c.Change(c.view().Nodes.Named("full"), Has(corev1.ResourcePods, "2"))
		c.Put(NewDeviceClass(GPUDriver), NewGPUSlice("full", 1), Allocated(NewResourceClaim(holder, gpus(1)), GPUDriver, []int{0}, holder))
	},
	"alone: claim of many pods": func(c *troubledCluster) {
		c.withPod(SharesClaim("link"))
		holders := c.Pods("holder", resourcev1.ResourceClaimReservedForMaxSize, SharesClaim("link"), On("system"))
		claim := Allocated(NewResourceClaim(holders[0], Devices(nicDriver, 1)), nicDriver, []int{0}, holders...)
		claim.Status.Allocation.NodeSelector, claim.Status.Allocation.Devices.Results[0].Pool = nil, "fabric"
		c.Put(NewDeviceClass(nicDriver), sharedNICs(), claim)
	},
	"alone: unknown template": all(withBuffer(ClaimsFromTemplate), func(c *troubledCluster) { c.question = whyNoPlaceholder }),
}
