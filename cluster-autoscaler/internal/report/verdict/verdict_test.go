package verdict

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

type edit func(*plan.Plan)

func size(group string, target int) edit {
	return func(p *plan.Plan) { p.NodeGroup(group).Target = target }
}

func pod(status plan.PodStatus, group string, reasons ...plan.GroupReason) edit {
	return func(p *plan.Plan) {
		p.Pods = append(p.Pods, &plan.PodOutcome{Name: fmt.Sprint(len(p.Pods)), Workload: "Job shop/j", Status: status, Group: group, Groups: reasons})
	}
}

func wants(group string, to int) edit {
	return func(p *plan.Plan) {
		p.ScaleUp = append(p.ScaleUp, plan.Increase{Group: group, From: p.NodeGroup(group).Target, To: to})
		pod(plan.TriggersScaleUp, group)(p)
	}
}

func unneeded(p *plan.Plan) {
	p.Nodes[0].UnneededSince, p.Nodes[0].Reason = p.Time.Add(-10*time.Minute), &why.Reason{Message: "its timer runs"}
}

func removes(p *plan.Plan) {
	unneeded(p)
	p.NodeDeletions, p.Nodes[0].Reason = []plan.NodeDeletion{{Node: "n", Group: "a", Empty: true}}, nil
}

func taint(p *plan.Plan) {
	p.Nodes[0].Object.Spec.Taints = []corev1.Taint{{Key: wellknown.ToBeDeletedTaint}}
}

func gone(p *plan.Plan) { p.Nodes = nil }

// play gives a plan each minute. The comparer's patience is two.
func play(t *testing.T, steps [][]edit) (comparisons []string, tally answer.Tally) {
	comparer, now := New(10*time.Second, []string{"least-waste"}), time.Now()
	for _, edits := range append([][]edit{{}}, steps...) {
		now = now.Add(time.Minute)
		decision := &plan.Plan{Time: now, NodeGroups: []plan.NodeGroupStatus{{ID: "a"}, {ID: "b"}}, Nodes: []*plan.NodeOutcome{
			{Name: "n", Group: "a", State: plan.Ready, Object: &corev1.Node{}, Reason: &why.Reason{Message: "a pod has a local volume", Detail: "data"}},
		}}
		for _, edit := range edits {
			edit(decision)
		}
		comparer.Observe(klog.NewContext(t.Context(), klog.Logger{}), decision, now)
	}
	verdict := comparer.Verdict()
	for _, c := range verdict.Comparisons {
		comparisons = append(comparisons, fmt.Sprintf("%s %s%s %d:%d %s", c.Result, c.Group, c.Node, c.Ours, c.Theirs, c.Reason))
	}
	return comparisons, verdict.Tally
}

func TestVerdicts(t *testing.T) {
	const forPod, empty = "no node had room for 1 pod of Job shop/j", "it was unneeded for 10m, and had no pod to move"
	a2, a3, b2, want3 := size("a", 2), size("a", 3), size("b", 2), wants("a", 3)
	tainted := pod(plan.NotTriggerScaleUp, "", plan.GroupReason{Group: "a", Reason: &why.Reason{Message: "untolerated taint", Detail: "gpu"}})
	for name, c := range map[string]struct {
		steps [][]edit
		want  []string
	}{
		"nothing happens":           {[][]edit{{}, {}}, nil},
		"the same size":             {[][]edit{{want3}, {a3}}, []string{"Agreed a 3:3 " + forPod}},
		"the same size in steps":    {[][]edit{{want3}, {a2, want3}, {a3}}, []string{"Agreed a 3:3 " + forPod}},
		"twice":                     {[][]edit{{wants("a", 2)}, {a2}, {a2, want3}, {a3}}, []string{"Agreed a 2:2 " + forPod, "Agreed a 1:1 " + forPod}},
		"the other may follow":      {[][]edit{{want3}, {want3}}, []string{"Open a 3:0 " + forPod}},
		"the other does not":        {[][]edit{{want3}, {want3}, {want3}, {want3}, {want3}}, []string{"Differed a 3:0 " + forPod}},
		"the other is late":         {[][]edit{{want3}, {want3}, {want3}, {want3}, {want3}, {a3}}, []string{"Agreed a 3:3 " + forPod}},
		"the other adds more":       {[][]edit{{wants("a", 2)}, {a3}, {a3}, {a3}, {a3}}, []string{"Differed a 2:3 " + forPod}},
		"the other is first":        {[][]edit{{size("a", 1), pod(plan.FitsUpcoming, "a")}}, []string{"Agreed a 1:1 the other was first, and its new nodes are for 1 pending pod"}},
		"the other has no cause":    {[][]edit{{a2}, {a2}, {a2}, {a2}}, []string{"Differed a 0:2 no pod was pending"}},
		"the group would not help":  {[][]edit{{tainted}, {a2, tainted}, {a2}, {a2}, {a2}}, []string{"Differed a 0:2 the group does not help Job shop/j: untolerated taint: gpu"}},
		"both remove a node":        {[][]edit{{removes}, {removes}, {taint}, {gone}}, []string{"Agreed an 1:1 " + empty}},
		"our timer is later":        {[][]edit{{unneeded}, {gone}}, []string{"Agreed an 1:1 it was unneeded, and would have gone later: its timer runs"}},
		"only the other removes it": {[][]edit{{taint}, {taint}, {gone}}, []string{"Differed an 0:1 a pod has a local volume: data"}},
		"only we would":             {[][]edit{{removes}, {removes}, {removes}, {removes}, {removes}}, []string{"Differed an 1:0 " + empty}},
		"the other removes it late": {[][]edit{{removes}, {removes}, {removes}, {removes}, {taint}}, []string{"Agreed an 1:1 " + empty}},
		"another group": {[][]edit{{want3}, {b2, pod(plan.FitsUpcoming, "b")}, {b2}, {b2}, {b2}}, []string{
			"Differed a 3:0 " + forPod, "Differed b 0:2 it would have grown a from 0 to 3, by the expander least-waste: " + forPod,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			got, tally := play(t, c.steps)
			assert.Equal(t, c.want, got)
			assert.Equal(t, len(c.want), tally.Of(answer.Agreed)+tally.Of(answer.Differed)+tally.Of(answer.Open))
		})
	}
}

func TestADifferenceOutlastsManyAgreements(t *testing.T) {
	steps := [][]edit{{taint}}
	for i := range 2 * maxKept {
		steps = append(steps, []edit{gone, size("a", i), wants("a", i+1)}, []edit{gone, size("a", i+1)})
	}
	got, tally := play(t, steps)
	assert.Len(t, got, maxKept)
	assert.Contains(t, got[0], "Differed an")
	assert.Equal(t, 2*maxKept, tally.Of(answer.Agreed))
}
