package decide_test

import (
	"encoding/json"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/options"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func outcomeOfNode(c *troubledCluster, decision *plan.Plan) *plan.NodeOutcome {
	return lo.FindOrElse(decision.Nodes, &plan.NodeOutcome{}, func(node *plan.NodeOutcome) bool { return node.Name == c.node })
}

// cramped changes the only node that could take web-0.
func cramped(pod PodOption, spare NodeOption) obstacle {
	return func(c *troubledCluster) {
		c.withPod(pod)
		c.Change(c.view().Nodes.Named("spare"), spare)
	}
}

// emptier adds a node that is drained before n, with a pod of the app.
func emptier(app string, options ...PodOption) obstacle {
	return func(c *troubledCluster) { c.addPod(app, append(options, On(c.group.Node("m").Name))...) }
}

func withBudget(name string, allowed int32) obstacle {
	return func(c *troubledCluster) { c.Put(NewBudget(name, "web", allowed)) }
}

func deleting(deletion plan.NodeDeletion) obstacle {
	return func(c *troubledCluster) { c.Input.Deleting = map[string]plan.NodeDeletion{deletion.Node: deletion} }
}

func overriding(overrides cloud.Overrides) obstacle {
	return func(c *troubledCluster) { c.group.Overrides = overrides }
}

func justAfter(event func(saved *checkpoint.ScaleDown, now time.Time)) obstacle {
	return func(c *troubledCluster) { c.remember(func(m *checkpoint.Checkpoint) { event(&m.ScaleDown, c.Now) }) }
}

func grown(saved *checkpoint.ScaleDown, now time.Time) { saved.RecordScaleUp("g", now) }

func withGPUs(c *troubledCluster) {
	for _, name := range []string{"n", "spare"} {
		c.Change(c.view().Nodes.Named(name), Has(gpu, "2"), Label(wellknown.GPULabel, "nvidia"))
	}
}

// holdsDevice gives web-0 and the other pods one claim, which has a device of n.
func holdsDevice(others ...PodOption) func(*troubledCluster) *resourcev1.ResourceClaim {
	return func(c *troubledCluster) *resourcev1.ResourceClaim {
		pods := []*corev1.Pod{c.changePod("web-0", SharesClaim("link"))}
		for _, other := range others {
			c.Put(NewDaemonSet("other", Selects("none", "such")))
			pods = append(pods, c.addPod("other", other, On("n"), SharesClaim("link")))
		}
		claim := Allocated(NewResourceClaim(pods[0], Devices(nicDriver, 1)), nicDriver, []int{0}, pods...)
		c.Put(NewDeviceClass(nicDriver), NewSlice(nicDriver, "n", 2), NewSlice(nicDriver, "spare", 2), claim)
		return claim
	}
}

func volumeOnNode(c *troubledCluster) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	claim := NewClaim("data", "lvm", "10Gi")
	c.Put(NewClass("lvm", topoLVM))
	return claim, c.Bind(claim, topoLVM, TopoLVMNode, "n")
}

var scaleDownTrouble = trouble{
	begin: func(c *troubledCluster) {
		c.question = func(c *troubledCluster, decision *plan.Plan) *why.Reason { return outcomeOfNode(c, decision).Reason }
		c.flags["--scale-down-unready-time"] = "0"
		c.set("--scale-down-unneeded-time", "0")
		c.addPod("web", On(c.group.Node("n").Name), CPU("2"))
		c.fixedNode("spare", Cores(64), Has(corev1.ResourcePods, "999"))
	},
	obstacles: map[string]obstacle{
		"off":                  flagged("--scale-down-enabled", "false"),
		"node annotation":      nodeWith(Annotation(wellknown.ScaleDownDisabled, "true")),
		"quarantine":           nodeWith(Label(wellknown.UpgradeStatusLabel, "Quarantined")),
		"azure: busy":          func(c *troubledCluster) { c.group.Busy = "AKS is upgrading it" },
		"azure: no groups":     undiscovered,
		"azure: invalid":       azureSays(cloud.Invalid),
		"azure: throttled":     azureSays(cloud.Throttled),
		"minimum":              func(c *troubledCluster) { c.group.Min = 1 },
		"total cores":          flagged("--cores-total", "500:9999"),
		"total memory":         flagged("--memory-total", "5000:99999"),
		"alone: total GPUs":    all(withGPUs, flagged("--gpu-total", "nvidia:4:9")),
		"alone: GPUs in use":   all(withGPUs, podWith(Request(gpu, "2"))),
		"alone: GPUs, by tag":  all(withGPUs, podWith(Request(gpu, "1")), overriding(cloud.Overrides{GPUUtilizationThreshold: new(0.1)})),
		"tag: threshold":       overriding(cloud.Overrides{UtilizationThreshold: new(0.1)}),
		"tag: timer":           overriding(cloud.Overrides{UnneededTime: new(time.Hour)}),
		"tag: unready timer":   all(nodeWith(NotReady), overriding(cloud.Overrides{UnreadyTime: new(time.Hour)})),
		"timer":                flagged("--scale-down-unneeded-time", "5h"),
		"state: unready timer": all(nodeWith(NotReady), flagged("--scale-down-unready-time", "5h")),
		"state: unready, kept": all(nodeWith(NotReady), flagged("--scale-down-unready-enabled", "false")),
		"state: starting":      func(c *troubledCluster) { c.withNode(Born(c.Now), NotReady) },
		"alone: deallocated": func(c *troubledCluster) {
			c.group.Deallocates = true
			c.node = withStopped(c.group, 1)[0].Name
		},
		"slots: its own":  deleting(plan.NodeDeletion{Node: "n"}),
		"slots: drains":   deleting(plan.NodeDeletion{Node: "other"}),
		"slots: removals": all(flagged("--max-scale-down-parallelism", "1"), deleting(plan.NodeDeletion{Node: "other", Empty: true})),
		"alone: many drains": func(c *troubledCluster) {
			for _, name := range c.group.Nodes(250) {
				c.Pod("small", On(name))
			}
		},
		"alone: time":              all((*troubledCluster).slowDown, flagged("--scale-down-simulation-timeout", "1s"), emptier("other")),
		"delay: scale-up":          justAfter(grown),
		"delay: own scale-up":      all(justAfter(grown), flagged("--scale-down-delay-type-local", "true")),
		"delay: removal":           all(justAfter(func(saved *checkpoint.ScaleDown, now time.Time) { saved.RecordDeletionStarted("h", now) }), flagged("--scale-down-delay-after-delete", "1h")),
		"delay: failure":           justAfter(func(saved *checkpoint.ScaleDown, now time.Time) { saved.RecordDeletionFailed("other", "h", false, now) }),
		"delay: its own failure":   justAfter(func(saved *checkpoint.ScaleDown, now time.Time) { saved.RecordDeletionFailed("n", "g", false, now) }),
		"alone: burst":             func(c *troubledCluster) { c.addPod("new", Selects("group", c.Group("h").ID), Created(c.Now)) },
		"alone: pending pod":       func(c *troubledCluster) { c.addPod("guest", Selects("group", "g")) },
		"alone: moving pod":        emptier("guest", Selects("group", "g")),
		"alone: placeholder":       withBuffer(Selects("group", "g")),
		"alone: no other node":     func(c *troubledCluster) { c.Queue.Remove(c.view().Nodes.Named("spare")) },
		"room: in use":             podWith(CPU("7")),
		"room: cpu":                cramped(CPU("3"), Cores(1)),
		"room: pods":               cramped(CPU("1"), withoutRoom),
		"room: selector":           cramped(Selects("group", "g"), Cores(64)),
		"room: taint":              cramped(CPU("1"), Taint("reserved", "")),
		"pod: annotation":          podWith(pinned),
		"pod: completion":          podWith(Annotated(wellknown.SafeToEvict, "on-completion")),
		"pod: bare":                podWith(OwnedBy("")),
		"pod: custom":              podWith(OwnedBy("Rollout")),
		"pod: orphan":              podWith(OwnedBy("ReplicationController")),
		"alone: system pod":        all(flagged("--blocking-system-pod-distruption-timeout", "9h"), func(c *troubledCluster) { c.addPod("dns", On("n"), In("kube-system")) }),
		"scratch space":            podWith(emptyDir),
		"replicas":                 flagged("--min-replica-count", "3"),
		"budget: none":             withBudget("web", 0),
		"budget: two":              all(withBudget("web", 1), withBudget("second", 1)),
		"alone: budget for others": all(withBudget("web", 1), emptier("web")),
		"volume: bound":            func(c *troubledCluster) { volumeOnNode(c) },
		"volume: retained": func(c *troubledCluster) {
			claim, _ := volumeOnNode(c)
			c.Queue.Remove(claim)
		},
		"volume: being made": func(c *troubledCluster) {
			claim := NewClaim("data", "lvm", "10Gi")
			claim.Annotations = map[string]string{wellknown.SelectedNode: "n"}
			c.Put(NewClass("lvm", topoLVM), claim)
		},
		"alone: devices off":       all(func(c *troubledCluster) { holdsDevice()(c) }, flagged("--enable-dynamic-resource-allocation", "false")),
		"alone: no claim":          podWith(SharesClaim("link")),
		"alone: shared claim":      func(c *troubledCluster) { holdsDevice(CPU("1"))(c) },
		"alone: DaemonSet's claim": func(c *troubledCluster) { holdsDevice(OwnedBy("DaemonSet"))(c) },
		"alone: driver is down":    func(c *troubledCluster) { holdsDevice()(c); c.Queue.Remove(NewSlice(nicDriver, "n", 2)) },
		"alone: reserved claim": func(c *troubledCluster) {
			claim := holdsDevice()(c)
			claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{APIGroup: "example.com", Resource: "sessions", Name: "a"}}
			c.withPod(func(p *corev1.Pod) { p.Spec.ResourceClaims = nil })
			c.Put(claim)
		},
	},
}

func init() {
	if options.KubernetesMinor >= 36 {
		scaleDownTrouble.obstacles["pod: gang"] = all(flagged("--enable-pod-group-support", "true"), func(c *troubledCluster) { c.withPod(inPodGroup(c, "job")) })
		scaleUpTrouble.obstacles["alone: newer kubelet"] = func(c *troubledCluster) {
			c.withPod(func(p *corev1.Pod) {
				const rule = `{"restartPolicy": "Never", "restartPolicyRules": [{"action": "RestartAllContainers"}]}`
				require.NoError(c, json.Unmarshal([]byte(rule), &p.Spec.Containers[0]))
			})
		}
	}
}
