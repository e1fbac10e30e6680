package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// This file gives Azure prices, and judges the replacements of nodes.

// replacement is one that a plan has started.
type replacement struct {
	plan.Replacement
	began time.Time
	// unbought is how many nodes each group may still add for it.
	unbought map[string]int
	over     bool
}

func (w *world) setUpPrices() []string {
	// Prices that are far apart make replacements worth their while within a run.
	small, large := 0.1, pick(w.random, 0.05, 0.2, 0.9, 0.9, 2, 2)
	w.azure.SetPrices(armsim.Price{Size: skus[0].Name, Linux: small, Spot: small / 4}, armsim.Price{Size: skus[1].Name, Linux: large, Spot: large / 4})
	w.note("the sizes cost %v and %v", small, large)
	flags := []string{
		"--consolidate-backoff-duration=1m", "--local-storage-publish-timeout=40s", fmt.Sprint("--consolidate-budget=", pick(w.random, 10, 50, 100)),
		fmt.Sprint("--scale-down-utilization-threshold=", pick(w.random, 0.1, 0.1, 0.5)),
	}
	if w.feature == withPrices {
		return append(flags, "--expander=price", fmt.Sprint("--consolidate=", !w.oneIn(4)))
	}
	return append(flags, "--consolidate")
}

// followReplacements demands that each one saves money by Azure's prices, and adds no node to a group that it takes one from.
func (w *world) followReplacements(decision *plan.Plan) {
	for _, event := range decision.ReplacementEvents {
		if event.Reason != why.ReplacementStarted {
			for _, r := range w.replacements {
				r.over = r.over || slices.Equal(r.Remove, event.Remove)
			}
			w.occurred[drainedToReplace] = w.occurred[drainedToReplace] || event.Reason == why.ReplacementFinished
			continue
		}
		w.replacements = append(w.replacements, &replacement{Replacement: event.Replacement, began: time.Now(), unbought: lo.Assign(event.Add)})
		saving := 0.0
		for _, name := range event.Remove {
			n := w.nodes[name]
			if n == nil {
				return
			}
			if saving += w.priceOf(n.machine); event.Add[n.machine.Group] > 0 {
				w.violated("%s is replaced by a node of its own group", name)
			}
		}
		for id, nodes := range event.Add {
			saving -= float64(nodes) * w.priceOf(w.group(id).sample.machine)
		}
		if saving < 0.01 {
			w.violated("replacing %v with %v saves %v", event.Remove, event.Add, saving)
		}
	}
}

func (w *world) priceOf(m armsim.Machine) float64 {
	price := w.azure.PriceOf(m.Size)
	return lo.Ternary(m.Group == "spot", price.Spot, price.Linux)
}

// boughtToReplace returns how many of the group's new machines a replacement accounts for. None accounts for one twice.
func (w *world) boughtToReplace(g *group, bought int) (explained int) {
	for _, r := range w.replacements {
		if nodes := min(r.unbought[g.id], bought-explained); nodes > 0 && time.Since(r.began) < longestStaleness {
			r.unbought[g.id], explained, w.occurred[boughtToReplace] = r.unbought[g.id]-nodes, explained+nodes, true
		}
	}
	return explained
}

// checkEvictionForReplacement demands that a saving costs no workload its last running pod.
func (w *world) checkEvictionForReplacement(p *pod) {
	replaced := slices.ContainsFunc(w.replacements, func(r *replacement) bool { return !r.over && slices.Contains(r.Remove, p.Spec.NodeName) })
	if !replaced || p.workload == w.agent || p.DeletionTimestamp != nil || time.Since(w.stalledUntil) < staleness {
		return
	}
	// The end of a replica that was none of our doing may not have shown in the watch yet.
	replica := func(other *pod) bool {
		return other != p && other.workload == p.workload && other.Spec.NodeName != "" && other.DeletionTimestamp == nil
	}
	if !slices.ContainsFunc(sorted(w.pods), replica) && time.Since(p.workload.lostPod) > staleness {
		w.violated("pod %s was evicted for a saving, although it was the last of its workload", p.Name)
	}
}
