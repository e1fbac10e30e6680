package loop_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/fake"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/loop"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/internal/report/metrics"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// The preferred group wastes less than the fallback. Either takes one pod on each node.
const (
	preferredSize, fallbackSize = "Standard_D2s_v3", "Standard_D4s_v3"
	preferredPool               = "preferred/" + preferredSize
)

var (
	resizes      = []armsim.Route{armsim.PutScaleSet, armsim.PutPool}
	gets         = []armsim.Route{armsim.GetScaleSet, armsim.GetPool}
	listsOfVMs   = []armsim.Route{armsim.ListInstances, armsim.ListVMs}
	listsOfAll   = []armsim.Route{armsim.ListScaleSets, armsim.ListPools}
	eitherKind   = []string{"preferred", preferredPool}
	eitherPacing = []string{"--frequent-loops-enabled=true", "--frequent-loops-enabled=false"}
)

// azureRig runs the loop with the real provider. No machine ever registers, so each stays upcoming.
type azureRig struct {
	*rig
	sim *armsim.Sim
}

func onAzure(t *testing.T, preferred string, test func(*azureRig), flags ...string) {
	with(t, func(r *rig) {
		sim := armsim.New(armsim.Options{Timing: armsim.Timing{Boot: armsim.Forever, Operation: 30 * time.Second}})
		if preferred == preferredPool {
			sim.AddPool(armsim.Pool{Name: "preferred", Sizes: []armsim.PoolSize{{Size: preferredSize}}})
		} else {
			sim.AddScaleSet(armsim.ScaleSet{Name: preferred, Size: preferredSize})
		}
		sim.AddScaleSet(armsim.ScaleSet{Name: "fallback", Size: fallbackSize, Tags: map[string]string{"only": "fallback"}})
		test(&azureRig{r, sim})
	}, append(flags, "--expander=least-waste", "--nodes=0:20:"+preferred, "--nodes=0:20:fallback")...)
}

func (r *azureRig) start() {
	settings, err := config.Load(r.options.Cloud, r.sim.Getenv)
	require.NoError(r, err)
	provider, err := azure.New(settings, azure.Deps{Transport: r.sim, Credential: armsim.Credential{}})
	require.NoError(r, err)
	r.Observe()
	client := fake.NewSimpleClientset()
	autoscaler := loop.New(loop.Config{
		Options: r.options, Cluster: r.Decider.Cluster, Queue: r.Queue, Cloud: provider, Client: client, Liveness: r.liveness,
		Report: report.New(r.options, metrics.New(r.registry, r.options), r, client),
	})
	r.running.Go(func() {
		defer provider.Close()
		autoscaler.Run(r.ctx)
	})
}

// breakPreferred spares the fallback. The list of a pool's VMs names no group, and no scale set uses it.
func (r *azureRig) breakPreferred(fault armsim.Fault) {
	for _, route := range fault.Routes {
		fault.Routes, fault.Group = []armsim.Route{route}, "preferred"
		if route == armsim.ListVMs {
			fault.Group = ""
		}
		r.sim.Inject(fault)
	}
}

func (r *azureRig) addPod(app string, options ...scene.PodOption) {
	r.Pod(app, append(options, scene.CPU("1500m"), scene.HostPort(80), scene.Created(time.Now().Add(-time.Minute)))...)
}

func (r *azureRig) purchases() (purchases []string) {
	for _, write := range r.sim.Writes() {
		group, _, _ := strings.Cut(write.Group, "/")
		purchases = append(purchases, fmt.Sprintf("%s %d->%d", group, write.From, write.To))
	}
	return purchases
}

func (r *azureRig) attempts() []armsim.Call {
	return slices.DeleteFunc(r.sim.Calls(), func(c armsim.Call) bool { return c.Group != "preferred" || !slices.Contains(resizes, c.Route) })
}

func TestPodsGetTheNextGroupWithinThirtySeconds(t *testing.T) {
	faults := map[string]armsim.Fault{
		"a write that hangs":  {Routes: resizes, Hang: armsim.Forever},
		"a write is dropped":  {Routes: resizes},
		"a write conflicts":   {Routes: resizes, Error: armsim.Conflict},
		"a write is too many": {Routes: resizes, Error: armsim.Error{Status: 429, Code: "TooManyRequests", RetryAfter: time.Second}},
	}
	for _, status := range []int{500, 502, 503, 504} {
		faults[fmt.Sprint("a write gets ", status)] = armsim.Fault{Routes: resizes, Error: armsim.Error{Status: status}}
	}
	for name, routes := range map[string][]armsim.Route{"the GET": gets, "the list of VMs": listsOfVMs} {
		faults[name+" fails"] = armsim.Fault{Routes: routes, Error: armsim.ServerError}
		faults[name+" hangs"] = armsim.Fault{Routes: routes, Hang: armsim.Forever}
		faults[name+" has no body"] = armsim.Fault{Routes: routes, EmptyBody: true}
	}
	for name, fault := range faults {
		for _, preferred := range eitherKind {
			for _, pacing := range eitherPacing {
				t.Run(name+" "+preferred+" "+pacing, func(t *testing.T) {
					onAzure(t, preferred, func(r *azureRig) {
						r.start()
						time.Sleep(9999 * time.Millisecond)
						r.breakPreferred(fault)
						r.addPod("web")
						began := time.Now()
						time.Sleep(10 * time.Minute)
						require.Equal(r, []string{"fallback 0->1"}, r.purchases())
						took := r.sim.Writes()[0].At.Sub(began)
						r.Log("fell back after", took)
						assert.Less(r, took, 30*time.Second)
					}, pacing)
				})
			}
		}
	}
}

func TestAWriteThatLandsAfterAllIsNotBoughtAgain(t *testing.T) {
	for name, fault := range map[string]armsim.Fault{
		"at once":            {Error: armsim.ServerError, AfterEffect: true},
		"later":              {Error: armsim.ServerError, EffectAfter: 17 * time.Second},
		"before it hangs":    {Hang: armsim.Forever, AfterEffect: true},
		"after it has hung":  {Hang: armsim.Forever, EffectAfter: 17 * time.Second},
		"after a slow reply": {Hang: 10 * time.Second},
	} {
		for _, preferred := range eitherKind {
			t.Run(name+" "+preferred, func(t *testing.T) {
				onAzure(t, preferred, func(r *azureRig) {
					fault.Routes = resizes
					r.breakPreferred(fault)
					r.addPod("web")
					r.start()
					time.Sleep(10 * time.Minute)
					assert.Equal(r, []string{"preferred 0->1"}, r.purchases())
				})
			})
		}
	}
}

func TestAWriteThatLandsAfterTheFallbackServesTheNextPod(t *testing.T) {
	onAzure(t, "preferred", func(r *azureRig) {
		r.breakPreferred(armsim.Fault{Routes: resizes, Error: armsim.ServerError, EffectAfter: 40 * time.Second})
		r.addPod("web")
		r.start()
		time.Sleep(time.Minute)
		r.addPod("api")
		time.Sleep(10 * time.Minute)
		assert.Equal(r, []string{"fallback 0->1", "preferred 0->1"}, r.purchases())
	})
}

func TestAGroupThatKeepsFailingGoesIntoBackoff(t *testing.T) {
	for _, refusal := range []armsim.Error{armsim.ServerError, {Status: 429, Code: "TooManyRequests", RetryAfter: time.Second}} {
		onAzure(t, "preferred", func(r *azureRig) {
			r.breakPreferred(armsim.Fault{Routes: resizes, Error: refusal})
			r.start()
			for i := range 12 {
				r.addPod(fmt.Sprint("app", i))
				time.Sleep(30 * time.Second)
				require.Equal(r, i+1, r.sim.Capacity("fallback"), "each pod gets its node in time")
			}
			assert.Len(r, r.attempts(), 4, "three pauses, and then the backoff")
			r.sim.ClearFaults()
			time.Sleep(5 * time.Minute)
			r.addPod("last")
			time.Sleep(time.Second)
			assert.Equal(r, 1, r.sim.Capacity("preferred"))
		})
	}
}

func TestAHungCallHoldsUpNoOtherGroup(t *testing.T) {
	calls := map[string][]armsim.Route{
		"write": resizes, "GET": gets, "list of VMs": listsOfVMs, "list of scale sets": {armsim.ListScaleSets},
		"list of pools": {armsim.ListPools}, "poll": {armsim.GetOperation},
	}
	for name, routes := range calls {
		for _, preferred := range eitherKind {
			for when, longest := range map[string]time.Duration{"at the start": 6 * time.Second, "later": 2 * time.Second} {
				t.Run(name+" "+preferred+" "+when, func(t *testing.T) {
					onAzure(t, preferred, func(r *azureRig) {
						if when == "later" {
							r.start()
							time.Sleep(5*time.Minute - time.Second)
						}
						if fault := (armsim.Fault{Routes: routes, Hang: armsim.Forever}); len(routes) == 1 {
							r.sim.Inject(fault)
						} else {
							r.breakPreferred(fault)
						}
						r.addPod("web")
						if when != "later" {
							r.start()
						}
						for i := range 10 {
							time.Sleep(time.Second)
							before := r.sim.Capacity("fallback")
							r.addPod(fmt.Sprint("app", i), scene.Selects("only", "fallback"))
							time.Sleep(longest)
							require.Greater(r, r.sim.Capacity("fallback"), before, "pod %d", i)
						}
					})
				})
			}
		}
	}
}

func TestGroupsGrowWithoutTheListOfAll(t *testing.T) {
	for name, fault := range map[string]armsim.Fault{"fails": {Error: armsim.ServerError}, "hangs": {Hang: armsim.Forever}, "is empty": {EmptyList: true}} {
		for _, preferred := range eitherKind {
			t.Run(name+" "+preferred, func(t *testing.T) {
				onAzure(t, preferred, func(r *azureRig) {
					fault.Routes = listsOfAll
					r.sim.Inject(fault)
					r.start()
					for i := range 2 {
						r.addPod(fmt.Sprint("app", i))
						time.Sleep(15 * time.Second)
						require.Equal(r, i+1, r.sim.Capacity(preferred))
						time.Sleep(5 * time.Minute)
					}
					assert.Zero(r, r.sim.Capacity("fallback"))
				})
			})
		}
	}
}

func TestPodsThatComeDuringASlowWriteStayWithTheirGroup(t *testing.T) {
	onAzure(t, "preferred", func(r *azureRig) {
		r.breakPreferred(armsim.Fault{Routes: resizes, Hang: 5 * time.Second})
		r.addPod("web")
		r.start()
		time.Sleep(time.Second)
		r.addPod("api")
		time.Sleep(time.Minute)
		assert.Equal(r, []string{"preferred 0->1", "preferred 1->2"}, r.purchases())
	})
}
