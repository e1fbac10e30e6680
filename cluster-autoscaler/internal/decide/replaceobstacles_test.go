package decide_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func whyNotReplaced(c *troubledCluster, decision *plan.Plan) *why.Reason {
	node := outcomeOfNode(c, decision)
	if lo.FromPtr(node.Reason).Code == why.BeingReplaced {
		return node.Reason
	}
	replacement, _ := lo.Find(decision.Replacements, func(r plan.Replacement) bool { return slices.Contains(r.Remove, c.node) })
	return cmp.Or(replacement.WaitsFor, node.NotReplaced)
}

func cheaperAt(price float64) obstacle {
	return func(c *troubledCluster) { c.cheaper.Price = dollars(price) }
}

func prefersSpread(zone string) obstacle {
	return func(c *troubledCluster) {
		c.cheaper.Price = nil
		c.fixedNode("other", Label(Zone, zone))
		c.changePod("web-1", On("other"))
		c.withApp("web", Spreads(Zone, func(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }))
	}
}

func withHistory(change func(*checkpoint.NodeHistory, *corev1.Pod)) obstacle {
	return func(c *troubledCluster) {
		c.set("--scale-down-unneeded-time", "1h")
		c.Decide()
		c.remember(func(m *checkpoint.Checkpoint) {
			change(m.Consolidation.Node("n", c.view().Nodes.Named("n").CreationTimestamp.Time), c.pods["web-0"])
		})
		c.Decide()
		c.set("--scale-down-unneeded-time", "0")
	}
}

func replacementStarts(c *troubledCluster) { c.Grow() }

func newNodeBoots(options ...NodeOption) obstacle {
	return func(c *troubledCluster) {
		c.Now = c.Now.Add(time.Minute)
		c.cheaper.Boot(options...)
	}
}

// hasRoomElsewhere lets n go without a purchase, although it is used too much for scale-down.
func hasRoomElsewhere(c *troubledCluster) { c.fixedNode("spare", Cores(64)) }

var replaceTrouble = trouble{
	begin: func(c *troubledCluster) {
		c.question, c.Input.Immediate = whyNotReplaced, true
		c.flags["--consolidate"], c.flags["--scale-down-utilization-threshold"] = "true", "0"
		c.set("--scale-down-unneeded-time", "0")
		c.cheaper = c.Group("cheaper", Cores(4))
		c.group.Price, c.cheaper.Price = dollars(1), dollars(0.5)
		c.group.Node("n")
		c.addPod("web", On("n"), CPU("1"))
		c.addPod("web", On("n"), CPU("1"))
	},
	obstacles: map[string]obstacle{
		"price: none":              func(c *troubledCluster) { c.group.Price = nil },
		"price: no target":         func(c *troubledCluster) { c.cheaper.Price = nil },
		"price: higher":            cheaperAt(9),
		"price: a bit less":        cheaperAt(0.95),
		"price: a cent":            all(cheaperAt(0.005), func(c *troubledCluster) { c.group.Price = dollars(0.01) }),
		"price: under a cent less": all(cheaperAt(0.015), func(c *troubledCluster) { c.group.Price = dollars(0.02) }),
		"price: Spot":              all(cheaperAt(0.8), func(c *troubledCluster) { c.group.Spot, c.cheaper.Spot = true, true }),
		"node annotation":          nodeWith(Annotation(wellknown.DoNotDisrupt, "true")),
		"pod annotation":           podWith(Annotated(wellknown.DoNotDisrupt, "true")),
		"pod: Job":                 func(c *troubledCluster) { c.addPod("task", On("n"), OwnedBy("Job")) },
		"pod: one replica":         func(c *troubledCluster) { c.addPod("single", On("n")) },
		"budget":                   withBudget("web", 0),
		"minimum":                  func(c *troubledCluster) { c.group.Min = 1 },
		"total nodes":              flagged("--max-nodes-total", "1"),
		"azure":                    azureSays(cloud.Throttled),
		"unready":                  nodeWith(NotReady),
		"timer: flag":              flagged("--scale-down-unneeded-time", "1h"),
		"timer: tag":               overriding(cloud.Overrides{UnneededTime: new(time.Hour)}),
		"quiet hours":              flagged("--consolidate-quiet-hours", "0 9 * * 1-5 8h"),
		"disruptions":              flagged("--consolidate-budget", "0"),
		"delay":                    justAfter(grown),
		"alone: other nodes":       func(c *troubledCluster) { c.cheaper.Create(1) },
		"alone: drains":            all(hasRoomElsewhere, deleting(plan.NodeDeletion{Node: "other"})),
		"alone: removals":          all(hasRoomElsewhere, flagged("--max-scale-down-parallelism", "1"), deleting(plan.NodeDeletion{Node: "other", Empty: true})),
		"alone: one zone":          prefersSpread("z2"),
		"alone: one node":          prefersSpread("z1"),
		"past: added":              withHistory(func(h *checkpoint.NodeHistory, _ *corev1.Pod) { h.Added = true }),
		"past: moved":              withHistory(func(h *checkpoint.NodeHistory, pod *corev1.Pod) { h.Moved = map[string]int{string(pod.UID): 2} }),
		"past: failed":             func(c *troubledCluster) { c.GrowWith(noCapacity); c.After(10 * time.Minute) },
		"alone: buying":            replacementStarts,
		"alone: new node":          all(replacementStarts, newNodeBoots(NotReady), func(c *troubledCluster) { c.node = "cheaper-0" }),
		"alone: draining":          all(replacementStarts, newNodeBoots()),
		"alone: takes pods":        all(emptier("web", CPU("1")), cheaperAt(9)),
		"alone: many nodes": func(c *troubledCluster) {
			c.set("--scale-down-unneeded-time", "1h")
			for _, name := range c.group.Nodes(320, Has(corev1.ResourcePods, "1")) {
				c.Pod("small", On(name), Selects(Host, name))
			}
		},
	},
}
