package nodegroupapi

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/v1alpha1"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

func TestBoundsOnlyNarrow(t *testing.T) {
	n := func(value int32) *int32 { return &value }
	for _, c := range []struct {
		min, max  *int32
		low, high int
		ignored   string
	}{
		{nil, nil, 2, 10, ""},
		{n(2), n(10), 2, 10, ""},
		{n(5), n(5), 5, 5, ""},
		{n(1), n(8), 2, 8, "minSize 1 is ignored: flags or tags allow 2 to 10"},
		{n(4), n(11), 4, 10, "maxSize 11 is ignored: flags or tags allow 2 to 10"},
		{nil, n(0), 2, 10, "maxSize 0 is ignored: flags or tags allow 2 to 10"},
		{n(11), nil, 2, 10, "minSize 11 is ignored: flags or tags allow 2 to 10"},
		{n(6), n(5), 2, 10, "minSize 6 is above maxSize 5, so both are ignored"},
	} {
		low, high, ignored := effectiveBounds(cloud.NodeGroup{Min: 2, Max: 10}, v1alpha1.NodeGroupSpec{MinSize: c.min, MaxSize: c.max})
		assert.Equal(t, []any{c.low, c.high, c.ignored}, []any{low, high, ignored})
	}
}

func TestLastReadyGenerationMovesOnlyWhenReady(t *testing.T) {
	for reason, blocked := range map[string]*why.Reason{
		v1alpha1.ReasonHealthy:   nil,
		v1alpha1.ReasonBackoff:   why.Because(why.Backoff, "%s", strings.Repeat("é", 40000)),
		v1alpha1.ReasonUnhealthy: why.Because("GroupUnhealthy", "not ready"),
	} {
		object := &v1alpha1.NodeGroup{Status: v1alpha1.NodeGroupStatus{LastReadyGeneration: 1}}
		object.Generation = 2
		status := nodeGroupStatus(object, &cloud.NodeGroup{ID: "a"}, &plan.Plan{NodeGroups: []plan.NodeGroupStatus{{ID: "a", Blocked: blocked}}})
		assert.Equal(t, reason, status.Conditions[0].Reason)
		assert.Less(t, len(status.Conditions[0].Message), 2*maxMessage)
		assert.EqualValues(t, 2, status.ObservedGeneration)
		assert.Equal(t, blocked == nil, status.LastReadyGeneration == 2, reason)
	}
}

func TestPhasesAndWhatBlocksADeletion(t *testing.T) {
	node := func(state plan.NodeState, code string) *plan.NodeOutcome {
		return &plan.NodeOutcome{State: state, Reason: why.Because(code, "because")}
	}
	for _, c := range []struct {
		state    cloud.InstanceState
		node     *plan.NodeOutcome
		phase    v1alpha1.Phase
		removing string
	}{
		{cloud.Creating, nil, v1alpha1.Creating, v1alpha1.ReasonNoNode},
		{cloud.Running, nil, v1alpha1.Starting, v1alpha1.ReasonNoNode},
		{cloud.Failed, nil, v1alpha1.Failed, v1alpha1.ReasonNoNode},
		{cloud.Stopped, nil, v1alpha1.NotReady, v1alpha1.ReasonNoNode},
		{cloud.Deleting, nil, v1alpha1.Deleting, "Deleting"},
		{cloud.Creating, node(plan.Starting, why.Starting), v1alpha1.Starting, why.Starting},
		{cloud.Running, node(plan.Ready, why.BlockedByDisruptionBudget), v1alpha1.Ready, why.BlockedByDisruptionBudget},
		{cloud.Failed, node(plan.Ready, why.MinSize), v1alpha1.Ready, why.MinSize},
		{cloud.Running, node(plan.Unready, why.UnreadyScaleDownOff), v1alpha1.NotReady, why.UnreadyScaleDownOff},
		{cloud.Running, node(plan.Ready, why.BeingRemoved), v1alpha1.Draining, "Draining"},
		{cloud.Running, &plan.NodeOutcome{State: plan.Ready}, v1alpha1.Draining, "Draining"},
	} {
		object := &v1alpha1.NodeGroupInstance{Spec: v1alpha1.NodeGroupInstanceSpec{Remove: true}}
		status := instanceStatus(object, instance{Instance: cloud.Instance{State: c.state, VMID: "id"}}, c.node)
		assert.Equal(t, c.phase, status.Phase)
		assert.Equal(t, c.phase == v1alpha1.Ready, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
		assert.Equal(t, c.removing, meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionRemoving).Reason)
	}
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	assert.Equal(t, "aks-web-123-vmss", objectName("AKS-Web-123-vmss"))
	// Users' manifests hold this name, so it must never change.
	assert.Equal(t, "batch-standard-d8s-v3-1e1fd347", objectName("batch/Standard_D8s_v3"))

	groups := []cloud.NodeGroup{{ID: "a", Instances: []cloud.Instance{{Name: "1-2"}}}, {ID: "a-1", Instances: []cloud.Instance{{Name: "2"}}}}
	for _, id := range []string{"a_b", "a-b", "a/b", "a..b", "_", "__", "-a", "é", strings.Repeat("x_", 200), strings.Repeat("x", 253)} {
		groups = append(groups, cloud.NodeGroup{ID: id, Instances: []cloud.Instance{{Name: "VM_1"}}})
	}
	seen := map[string]bool{}
	for _, m := range instancesOf(groups) {
		for _, name := range []string{m.name, m.group} {
			assert.Empty(t, validation.IsDNS1123Subdomain(name), name)
			seen[name] = true
		}
	}
	assert.Len(t, seen, 2*len(groups))
}
