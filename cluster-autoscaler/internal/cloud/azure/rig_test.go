package azure_test

import (
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

const (
	d2, d4, d8 = "Standard_D2s_v3", "Standard_D4s_v3", "Standard_D8s_v3"
	tagPrefix  = "k8s.io_cluster-autoscaler_node-template_"
)

type variables = map[string]string

// rig is a provider on a simulated Azure, inside a bubble of fake time.
type rig struct {
	*testing.T
	*azure.Provider
	ctx      context.Context
	sim      *armsim.Sim
	env      variables
	registry *prometheus.Registry
	log      ktesting.Buffer
	// rewrite, if set, changes the body of each answer on its way to the provider.
	rewrite func(body string) string
}

func (r *rig) Do(req *http.Request) (*http.Response, error) {
	answer, err := r.sim.Do(req)
	if err != nil || r.rewrite == nil {
		return answer, err
	}
	body, err := io.ReadAll(answer.Body)
	answer.Body = io.NopCloser(strings.NewReader(r.rewrite(string(body))))
	return answer, err
}

var usualTiming = armsim.Timing{Boot: 40 * time.Second, Operation: 30 * time.Second, Delete: 20 * time.Second}

func simulate(t *testing.T, test func(*rig)) {
	t.Helper()
	simulateWith(t, armsim.Options{Timing: usualTiming, PageSize: 3, Quirks: armsim.Quirks{EmptyLastPage: true}}, test)
}

func simulateWith(t *testing.T, opts armsim.Options, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(0)))
		r := &rig{T: t, sim: armsim.New(opts), ctx: klog.NewContext(t.Context(), logger), log: logger.GetSink().(ktesting.Underlier).GetBuffer()}
		r.env = r.sim.Variables()
		test(r)
	})
}

// open starts a provider and leaves the first refresh to the test.
func (r *rig) open(opts options.Cloud) {
	r.Helper()
	cfg, err := config.Load(opts, getenv(r.env))
	require.NoError(r, err)
	r.registry = prometheus.NewRegistry()
	r.Provider, err = azure.New(cfg, azure.Deps{Transport: r, Credential: armsim.Credential{}, Registerer: r.registry, Rand: rand.New(rand.NewPCG(1, 2)), Parallel: 1})
	require.NoError(r, err)
	r.Cleanup(r.Close)
}

func (r *rig) start(nodes ...string) {
	r.Helper()
	r.open(options.Cloud{Nodes: nodes})
	require.NoError(r, r.Refresh(r.ctx))
}

func (r *rig) discover(flags ...string) {
	r.Helper()
	r.open(options.Cloud{AutoDiscovery: flags})
	require.NoError(r, r.Refresh(r.ctx))
}

// run refreshes once a second, as a busy loop would.
func (r *rig) run(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		time.Sleep(time.Second)
		synctest.Wait()
		_ = r.Refresh(r.ctx)
	}
}

func (r *rig) group(id string) cloud.NodeGroup {
	r.Helper()
	groups := r.NodeGroups()
	i := slices.IndexFunc(groups, func(g cloud.NodeGroup) bool { return g.ID == id })
	require.GreaterOrEqual(r, i, 0, "no group %s", id)
	return groups[i]
}

func (r *rig) bounds() map[string][2]int {
	bounds := map[string][2]int{}
	for _, g := range r.NodeGroups() {
		bounds[g.ID] = [2]int{g.Min, g.Max}
	}
	return bounds
}

func (r *rig) increase(id string, by int) cloud.Outcome {
	r.Helper()
	from := r.group(id).Target
	return r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: id, From: from, To: from + by}})[0]
}

func (r *rig) mustIncrease(id string, by int) {
	r.Helper()
	require.Equal(r, cloud.Outcome{Added: by}, r.increase(id, by))
}

// ids returns the provider IDs of a node group's instances in the state.
func (r *rig) ids(id string, state cloud.InstanceState) []string {
	var ids []string
	for _, instance := range r.group(id).Instances {
		if instance.State == state {
			ids = append(ids, instance.ProviderID)
		}
	}
	return ids
}

func (r *rig) mustDelete(id string, count int) []string {
	r.Helper()
	toDelete := r.ids(id, cloud.Running)[:count]
	require.NoError(r, r.DeleteInstances(r.ctx, id, toDelete, nil))
	return toDelete
}

// instances returns the provider IDs that the simulator has in the node group.
func (r *rig) instances(id string) []string {
	var ids []string
	for _, m := range r.sim.Machines() {
		if m.Group == id {
			ids = append(ids, m.ProviderID)
		}
	}
	return ids
}

func (r *rig) calls(route armsim.Route) []armsim.Call {
	return slices.DeleteFunc(r.sim.Calls(), func(c armsim.Call) bool { return c.Route != route })
}

func on(routes ...armsim.Route) []armsim.Route { return routes }

func classOf(err *cloud.Error) cloud.Class {
	if err == nil {
		return "no error"
	}
	return err.Class
}

func getenv(layers ...variables) func(string) string {
	all := variables{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return func(name string) string { return all[name] }
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
