package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/duration"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// Count gives a number with its noun.
func Count(number int, noun string) string {
	return fmt.Sprint(number, " ", noun, lo.Ternary(number == 1, "", "s"))
}

// IncreaseCause says what the new nodes of one of the plan's increases are for.
func IncreaseCause(decision *plan.Plan, increase plan.Increase) string {
	pods := map[string]int{}
	count := func(outcomes []*plan.PodOutcome, owner string) {
		for _, pod := range outcomes {
			if pod.Status == plan.TriggersScaleUp && pod.Group == increase.Group {
				pods[cmp.Or(owner, pod.Workload)]++
			}
		}
	}
	count(decision.Pods, "")
	for _, buffer := range decision.CapacityBuffers {
		count(buffer.Placeholders, "CapacityBuffer "+buffer.Namespace+"/"+buffer.Name)
	}
	replacement, replaces := lo.Find(decision.Replacements, func(r plan.Replacement) bool { return r.Add[increase.Group] > 0 && r.WaitsFor == nil })
	switch group := lo.FromPtr(decision.NodeGroup(increase.Group)); {
	case len(pods) > 0:
		largestFirst := slices.SortedFunc(maps.Keys(pods), func(a, b string) int { return cmp.Or(pods[b]-pods[a], cmp.Compare(a, b)) })
		return fmt.Sprintf("no node had room for %s of %s", Count(lo.Sum(lo.Values(pods)), "pod"), Some(largestFirst))
	case replaces:
		return "the new nodes replace " + Some(replacement.Remove)
	case increase.From < group.Min:
		return fmt.Sprintf("the group was below its minimum of %d", group.Min)
	}
	return "a ProvisioningRequest, or pods that had yet to be created, needed room"
}

// DeletionCause says why one of the plan's deletions starts.
func DeletionCause(decision *plan.Plan, deletion plan.NodeDeletion) string {
	node := lo.FromPtr(lo.FindOrElse(decision.Nodes, nil, func(node *plan.NodeOutcome) bool { return node.Name == deletion.Node }))
	unneeded := "it was unneeded"
	if node.Unneeded() {
		unneeded += " for " + duration.HumanDuration(decision.Time.Sub(node.UnneededSince))
	}
	switch {
	case deletion.Resumed:
		return "its removal had begun earlier"
	case deletion.Requested:
		return "its NodeGroupInstance asked for that"
	case deletion.Replacement != "":
		return "consolidation found cheaper room for its pods"
	case deletion.Unready:
		return unneeded + ", and was not ready"
	case deletion.Empty:
		return unneeded + ", and had no pod to move"
	}
	return fmt.Sprintf("%s: it was %s used, and its pods fitted on other nodes", unneeded, percent(node.Utilization))
}
