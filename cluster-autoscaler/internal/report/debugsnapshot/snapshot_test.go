package debugsnapshot_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/report/debugsnapshot"
	"tideline.internal/cluster-autoscaler/test/scene"
)

func replay(t *testing.T, data []byte) *plan.Plan {
	read, err := debugsnapshot.Parse(data)
	require.NoError(t, err)
	s := scene.New(t)
	s.Config.Policy, s.Input, s.Now = read.Policy, read.Input, read.Time
	read.Replay(s.Queue)
	input := s.Observe()
	s.Decider.Remember(func(m *checkpoint.Checkpoint) { *m = *read.Checkpoint })
	decision, _ := s.Decider.Decide(input, s.Now)
	return decision
}

func write(s *scene.Scene) []byte {
	var data bytes.Buffer
	input := s.Observe()
	require.NoError(s, debugsnapshot.Of(s.Decider.Cluster, input, s.Decider.Memory(), s.Now).Write(&data))
	return data.Bytes()
}

func TestADumpReplaysToTheSamePlan(t *testing.T) {
	for seed := range uint64(60) {
		s := scene.New(t, "--expander=random")
		s.Random(rand.New(rand.NewPCG(seed, 0)))
		if seed%2 == 0 {
			s.Grow()
			s.Now = s.Now.Add(11 * time.Minute)
		}
		got, err := json.Marshal(replay(t, write(s)))
		require.NoError(t, err)
		want, err := json.Marshal(s.Decide().Plan)
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(got), "seed %d", seed)
	}
}

func TestADumpCarriesSlicesOrTheirAbsence(t *testing.T) {
	s := scene.New(t)
	nodes := s.Group("a", scene.Label(wellknown.GPULabel, "nvidia")).Nodes(5)
	s.Put(scene.NewSlice("gpu.nvidia.com", nodes[0], 1))
	decision := replay(t, write(s))
	require.Equal(t, 1, decision.Counts.Ready)
	require.NotNil(t, decision.NotSafeToAutoscale)

	s.Queue.Unreadable(cluster.ResourceSlices)
	require.Nil(t, replay(t, write(s)).NotSafeToAutoscale)
}

// The file is what version 1 wrote. It must stay readable, and is never regenerated.
func TestVersion1(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	decision := replay(t, data)
	require.Equal(t, 2, decision.ScaleUp[0].To-decision.ScaleUp[0].From)
	require.Equal(t, decision.Time.Add(-5*time.Minute), decision.Nodes[0].UnneededSince)

	read, err := debugsnapshot.Parse(data)
	require.NoError(t, err)
	require.Equal(t, 3, read.Policy.Nodes.MaxUnregisteredDeletions, "a later setting has its default")

	_, err = debugsnapshot.Parse(bytes.Replace(data, []byte(`"version":1`), []byte(`"version":2`), 1))
	require.ErrorContains(t, err, "version 2")
}

func FuzzParse(f *testing.F) {
	data, err := os.ReadFile("testdata/v1.json")
	require.NoError(f, err)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := debugsnapshot.Parse(data); err == nil {
			require.NotNil(t, replay(t, data))
		}
	})
}

func TestOneRequestAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests := debugsnapshot.NewRequests()
		get := func() int {
			response := httptest.NewRecorder()
			requests.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/snapshotz", nil))
			return response.Code
		}
		require.Equal(t, http.StatusServiceUnavailable, get())
		require.Nil(t, requests.Take())

		first := make(chan int)
		go func() { first <- get() }()
		<-requests.Waiting()
		require.Equal(t, http.StatusTooManyRequests, get())
		requests.Take() <- &debugsnapshot.Snapshot{}
		require.Equal(t, http.StatusOK, <-first)
	})
}
