package demand

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

var outOfTime = why.Because(why.TimeLimit, "the decision ran out of time, and a next one will get to it").
	WithFix("raise --max-binpacking-time and --max-nodegroup-binpacking-duration")

// Defer leaves a pod that has no place to a later decision.
func (p *Pod) Defer() {
	if !p.Placed {
		p.Deferred, p.MayScaleUp = true, false
		p.Outcome.Status, p.Outcome.Reason = plan.NotConsidered, outOfTime
	}
}

// DeferExamined lets the equivalence classes go first that earlier decisions did not get to. examined has the IDs of the others.
func (d *Demand) DeferExamined(examined []string) {
	had := lo.Keyify(examined)
	if len(had) == 0 || lo.EveryBy(d.Pods, func(pod *Pod) bool { return lo.HasKey(had, pod.Class.ID()) }) {
		return
	}
	for _, pod := range d.Pods {
		if lo.HasKey(had, pod.Class.ID()) {
			pod.Defer()
		}
	}
}

// Examined returns the argument of the next decision's DeferExamined, given that of this one. Once all classes have had their
// turn, it is empty.
func (d *Demand) Examined(before []string) []string {
	if !slices.ContainsFunc(d.Pods, (*Pod).IsLeftOver) {
		return nil
	}
	had, examined, waiting := lo.Keyify(before), sets.New[string](), sets.New[string]()
	for _, pod := range d.Pods {
		if id := pod.Class.ID(); lo.HasKey(had, id) || pod.Searched && !pod.Deferred {
			examined.Insert(id)
		} else if pod.IsLeftOver() {
			waiting.Insert(id)
		}
	}
	if examined.IsSuperset(waiting) {
		return nil
	}
	return sets.List(examined)
}

// IsLeftOver reports whether the pod waits for a later decision.
func (p *Pod) IsLeftOver() bool { return p.Deferred && !p.Placed }
