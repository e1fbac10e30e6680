package armsim_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

// resizeWithin writes a capacity of 4, and returns the status, or 0 if no answer came in time.
func resizeWithin(t *testing.T, sim *armsim.Sim, do func(*http.Request) (*http.Response, error), patience time.Duration) int {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	url := "https://management.azure.com/subscriptions/" + sim.Options().Subscription + setPath + "?api-version=2024-11-01"
	req, err := http.NewRequestWithContext(ctx, "PUT", url, strings.NewReader(`{"location": "eastus", "sku": {"capacity": 4}}`))
	require.NoError(t, err)
	req.Header.Set("Authorization", "Bearer "+armsim.Token)
	answer, err := do(req)
	if err != nil {
		return 0
	}
	require.NoError(t, answer.Body.Close())
	return answer.StatusCode
}

func TestARequestHangs(t *testing.T) {
	for name, c := range map[string]struct {
		fault                      armsim.Fault
		took                       time.Duration
		status, capacity, inAnHour int
	}{
		"and is served":           {armsim.Fault{Hang: time.Second}, time.Second, 200, 4, 4},
		"and fails":               {armsim.Fault{Hang: time.Second, Error: armsim.ServerError}, time.Second, 500, 3, 3},
		"until the client leaves": {armsim.Fault{Hang: armsim.Forever}, time.Minute, 0, 3, 3},
		"after its effect":        {armsim.Fault{Hang: armsim.Forever, AfterEffect: true}, time.Minute, 0, 4, 4},
		"before its effect":       {armsim.Fault{Hang: armsim.Forever, EffectAfter: 2 * time.Minute}, time.Minute, 0, 3, 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sim, start := armsim.New(armsim.Options{}), time.Now()
				sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: size, Capacity: 3})
				sim.Inject(c.fault)
				assert.Equal(t, c.status, resizeWithin(t, sim, sim.Do, time.Minute))
				assert.Equal(t, c.took, time.Since(start))
				assert.Equal(t, c.capacity, sim.Capacity("a"))
				time.Sleep(time.Hour)
				assert.Equal(t, c.inAnHour, sim.Capacity("a"))
			})
		})
	}
}

func TestARequestHangsBehindTheProxy(t *testing.T) {
	b := newBench(t, armsim.Options{})
	server, err := b.Serve()
	require.NoError(t, err)
	defer server.Close()
	b.Inject(armsim.Fault{Hang: armsim.Forever, Times: 1})
	for len(b.Calls()) == 0 {
		require.Zero(t, resizeWithin(t, b.Sim, server.Client().Do, 300*time.Millisecond))
	}
	assert.Equal(t, 3, b.Capacity("a"))
	assert.Equal(t, 200, resizeWithin(t, b.Sim, server.Client().Do, time.Minute))
}

func TestAFailedWriteLandsLaterUnlessItsETagIsStale(t *testing.T) {
	b := newBench(t, armsim.Options{})
	b.Inject(armsim.Fault{Error: armsim.ServerError, EffectAfter: time.Minute})
	assert.Equal(t, 500, b.put(5, "If-Match", `"1"`))
	assert.Equal(t, 500, b.put(9, "If-Match", `"1"`))
	assert.Equal(t, 3, b.Capacity("a"))
	landed := b.now.Add(time.Minute)
	b.now = b.now.Add(time.Hour)
	assert.Equal(t, []armsim.Write{{At: landed, Route: armsim.PutScaleSet, Group: "a", From: 3, To: 5}}, b.Writes())
}

func TestLies(t *testing.T) {
	b := newBench(t, armsim.Options{})
	b.AddPool(armsim.Pool{Name: "p", Sizes: []armsim.PoolSize{{Size: size, Count: 2}}})
	get := func(path string, lie armsim.Fault) string {
		b.Inject(lie)
		defer b.ClearFaults()
		status, body := b.send("GET", path, "")
		assert.Equal(t, 200, status, path)
		return body
	}
	sets, pools := strings.TrimSuffix(setPath, "/a"), strings.TrimSuffix(pool, "/p")
	for _, path := range []string{sets, setPath + "/virtualMachines", strings.Replace(sets, "virtualMachineScaleSets", "virtualMachines", 1), pools} {
		assert.JSONEq(t, `{"value": []}`, get(path, armsim.Fault{EmptyList: true}), path)
		assert.Empty(t, get(path, armsim.Fault{EmptyBody: true}), path)
	}
	assert.Contains(t, get(pool, armsim.Fault{EmptyList: true}), "virtualMachineNodesStatus")
	for _, path := range []string{pool, pools} {
		body := get(path, armsim.Fault{NoPoolStatus: true})
		assert.Contains(t, body, `"count":2`)
		assert.NotContains(t, body, "virtualMachineNodesStatus")
	}
}
