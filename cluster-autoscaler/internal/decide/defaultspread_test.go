package decide_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestDefaultSpreadConstraints(t *testing.T) {
	soft := Spreads(Zone, func(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway })
	for name, test := range map[string]struct {
		options []PodOption
		want    Added
	}{
		"are met as the pod's own would be":   {nil, Added{"a": 2, "b": 2, "c": 2}},
		"give way to a soft one of the pod's": {with(soft), Added{"a": 6}},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			spreadingByDefault(s)
			for _, g := range zonalGroups(s, 3) {
				s.Pod("other", On(g.Nodes(1)[0]), CPU("7"))
			}
			s.Pods("web", 6, append(test.options, CPU("7"))...)
			s.Put(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: corev1.ServiceSpec{Selector: App("web").MatchLabels}})
			assert.Equal(t, test.want, s.Decide().Added())
		})
	}
}
