package costbound

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLower(t *testing.T) {
	f4, e4 := Node{3.8, 6.5, 0.169}, Node{3.8, 30.5, 0.252}
	for name, c := range map[string]struct {
		workloads []Workload
		want      float64
	}{
		"no pod":                            {nil, 0},
		"a node for each pod":               {[]Workload{{Cores: 3, GiB: 2, Replicas: 4}}, 4 * 0.169},
		"the last node counts in part":      {[]Workload{{Cores: 1, GiB: 1, Replicas: 4}}, 4.0 / 3 * 0.169},
		"two kinds of pod share dear nodes": {[]Workload{{Cores: 3, GiB: 2, Replicas: 4}, {Cores: 0.5, GiB: 24, Replicas: 2}}, 0.842},
	} {
		got, err := Lower(c.workloads, []Node{f4, e4})
		require.NoError(t, err, name)
		require.InDelta(t, c.want, got, 1e-3, name)
	}
}
