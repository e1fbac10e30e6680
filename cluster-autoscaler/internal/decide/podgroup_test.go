package decide_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestAGangKeepsItsNodes(t *testing.T) {
	podsNameTheirGroup := options.KubernetesMinor >= 36
	for _, c := range []struct {
		flag     string
		minCount int32
		kept     bool
	}{{"true", 2, podsNameTheirGroup}, {"true", 1, false}, {"false", 2, false}} {
		s := New(t, "--enable-pod-group-support="+c.flag)
		g := s.Group("a")
		g.Node("n1")
		g.Node("n2", Annotation(wellknown.ScaleDownDisabled, "true"))
		pod := s.Pod("train", On("n1"), func(p *corev1.Pod) {
			require.NoError(t, json.Unmarshal([]byte(`{"schedulingGroup": {"podGroupName": "job"}}`), &p.Spec))
		})
		group := &cluster.PodGroup{}
		group.Namespace, group.Name, group.Spec.SchedulingPolicy.Gang.MinCount = pod.Namespace, "job", c.minCount
		s.Put(group)
		require.Equal(t, c.kept, len(s.Decide().UnneededNodes) == 0, c)
	}
}
