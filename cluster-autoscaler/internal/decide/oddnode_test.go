package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestOneOddNodeDoesNotDefineItsGroupForGood(t *testing.T) {
	for name, amounts := range map[corev1.ResourceName]struct{ odd, asked string }{"memory": {"8Gi", "20Gi"}, "cpu": {"2", "7"}, gpu: {"1", "4"}} {
		for _, stays := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", stays: ", stays), func(t *testing.T) {
				s := New(t)
				g := s.Group("a", Has(gpu, "4"))
				odd := g.Node("odd", Has(name, amounts.odd))
				s.Pod("web", Request(name, amounts.asked))
				require.Empty(t, s.Decide().Added())
				if !stays {
					g.Drop(odd)
				}
				s.Restart(true)
				require.Empty(t, s.After(59*time.Minute).Added())
				s.Now = s.Now.Add(time.Minute)
				require.Equal(t, Added{"a": 1}, s.Grow().Added())

				second := g.Boot(Has(name, amounts.odd))[0]
				require.Empty(t, s.After(time.Minute).Added())
				g.Drop(second)
				require.Empty(t, s.After(48*time.Hour).Added(), "two nodes are believed")
			})
		}
	}
}
