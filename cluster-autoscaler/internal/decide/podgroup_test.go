package decide_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// inPodGroup sets a field that not every Kubernetes minor has.
func inPodGroup(t testing.TB, name string) PodOption {
	return func(p *corev1.Pod) {
		require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{"schedulingGroup": {"podGroupName": %q}}`, name), &p.Spec))
	}
}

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
		pod := s.Pod("train", On("n1"), inPodGroup(t, "job"))
		group := &cluster.PodGroup{}
		group.Namespace, group.Name, group.Spec.SchedulingPolicy.Gang.MinCount = pod.Namespace, "job", c.minCount
		s.Put(group)
		require.Equal(t, c.kept, len(s.Decide().UnneededNodes) == 0, c)
	}
}
