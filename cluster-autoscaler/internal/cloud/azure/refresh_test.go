package azure_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func TestOnlySpotSetsAreReadOncePerPeriod(t *testing.T) {
	for _, period := range []string{`3`, `"3"`, `"3s"`} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "spot", Size: d2, Capacity: 2, Spot: true})
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "regular", Size: d2, Capacity: 2})
			r.open(options.Cloud{ConfigFile: writeFile(t, "azure.json", `{"getVmssSizeRefreshPeriod": `+period+`}`), Nodes: []string{"0:9:spot", "0:9:regular"}})
			r.run(30 * time.Second)
			gets := r.calls(armsim.GetScaleSet)
			assert.Len(r, gets, 10, period)
			for _, get := range gets {
				assert.Equal(r, "spot", get.Group)
			}
			r.run(time.Second)
			r.sim.Evict(r.instances("spot")[0])
			r.run(3 * time.Second)
			assert.Equal(r, 1, r.group("spot").Target)
		})
	}
}

func TestADeallocatedSpotVMIsSeenWithinThePeriod(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2, Spot: true, Deallocate: true})
		r.start("0:9:a")
		evicted := r.instances("a")[:1]
		r.sim.Evict(evicted[0])
		r.run(30 * time.Second)
		assert.Equal(r, evicted, r.ids("a", cloud.Stopped))
		assert.Equal(r, 2, r.group("a").Target)
	})
}

func TestAVMThatWasReplacedBetweenTwoReadsIsNoticed(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1, Spot: true})
		r.start("0:9:a")
		r.sim.Resize("a", 2)
		r.sim.Evict(r.instances("a")[0])
		r.run(time.Minute)
		assert.Equal(r, r.instances("a"), r.ids("a", cloud.Running))
	})
}

func TestAnIdleHourIsCheapAndChangesNothing(t *testing.T) {
	simulateWith(t, armsim.Options{Quirks: armsim.Quirks{VaryCase: true}}, func(r *rig) {
		var nodes []string
		for i := range 10 {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: fmt.Sprint("set", i), Size: d2, Capacity: 3})
			nodes = append(nodes, fmt.Sprint("0:9:set", i))
		}
		r.start(nodes...)
		before, groups := len(r.sim.Calls()), r.NodeGroups()
		r.run(time.Hour)
		assert.LessOrEqual(r, len(r.sim.Calls())-before, 180)
		assert.Len(r, r.calls(armsim.ListScaleSets), 61)
		assert.Empty(r, r.calls(armsim.ListVMs))
		assert.Same(r, &groups[0], &r.NodeGroups()[0])

		r.mustIncrease("set9", 1)
		assert.Equal(r, 3, groups[9].Target, "an answer is never modified")
		assert.Same(r, &groups[0].Instances[0], &r.NodeGroups()[0].Instances[0])
		assert.Same(r, groups[9].Template.Nodes[0], r.NodeGroups()[9].Template.Nodes[0])
	})
}

func TestALongScaleUpStaysInsideAzuresBuckets(t *testing.T) {
	simulateWith(t, armsim.Options{Throttle: true, Timing: armsim.Timing{Boot: 20 * time.Minute, Operation: 20 * time.Minute}}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2})
		r.sim.AddPool(twoSizes())
		r.start("0:9:a", "0:9:"+small)
		r.mustIncrease("a", 1)
		r.mustIncrease(small, 1)
		r.run(21 * time.Minute)
		for _, call := range r.sim.Calls() {
			require.NotEqual(r, 429, call.Status, call.Route)
		}
		assert.Len(r, r.ids("a", cloud.Running), 1)
	})
}

func (r *rig) counter(name string) (total float64) {
	families, err := r.registry.Gather()
	require.NoError(r, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "cluster_autoscaler_azure_"+name {
				total += metric.GetCounter().GetValue()
			}
		}
	}
	return total
}

func TestAnEmptyBucketHoldsBackOnlyItsOwnCalls(t *testing.T) {
	simulateWith(t, armsim.Options{Throttle: true}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "b", Size: d2})
		r.start("0:99:a", "0:99:b")
		began := time.Now()
		for range 12 {
			r.mustIncrease("a", 1)
		}
		for range 30 {
			err := r.increase("a", 1).Err
			require.Equal(r, cloud.Throttled, classOf(err))
			assert.Equal(r, 15*time.Second, err.RetryAfter)
		}
		assert.Zero(r, time.Since(began), "nothing sleeps")
		r.mustIncrease("b", 1)
		assert.Len(r, r.calls(armsim.PutScaleSet), 14)
		assert.EqualValues(r, len(r.sim.Calls()), r.counter("requests_total"))
		assert.EqualValues(r, 2, r.counter("throttled_requests_total"), "one PUT and one GET")
		assert.Positive(r, r.counter("held_back_calls_total"))
		time.Sleep(15 * time.Second)
		r.mustIncrease("a", 1)
	})
}

func TestTheConfiguredRateLimitTakesEffect(t *testing.T) {
	simulateWith(t, armsim.Options{PageSize: 1}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 20})
		r.open(options.Cloud{Nodes: []string{"0:99:a"}, ConfigFile: writeFile(t, "azure.json",
			`{"cloudProviderRateLimit": true, "virtualMachineScaleSetRateLimit": {"cloudProviderRateLimitBucketWrite": 1, "cloudProviderRateLimitQPSWrite": 0.1}}`)})
		require.NoError(r, r.Refresh(r.ctx))
		require.Nil(r, r.group("a").Err, "a list of many pages counts once")
		r.mustIncrease("a", 1)
		assert.Equal(r, cloud.Throttled, classOf(r.increase("a", 1).Err))
		time.Sleep(10 * time.Second)
		r.mustIncrease("a", 1)
	})
}

func TestFailedReadsAreRetriedWithBackoff(t *testing.T) {
	for config, want := range map[string][]int{
		`{}`: {0, 1, 3, 7, 15, 31, 47},
		`{"cloudProviderBackoff": true, "cloudProviderBackoffRetries": 2, "cloudProviderBackoffDuration": 5,
		  "cloudProviderBackoffExponent": 4, "cloudProviderBackoffJitter": 0}`: {0, 5, 25, 45},
	} {
		simulate(t, func(r *rig) {
			r.sim.Inject(armsim.Fault{})
			r.open(options.Cloud{Nodes: []string{"0:9:a"}, ConfigFile: writeFile(t, "azure.json", config)})
			began := time.Now()
			assert.Equal(r, cloud.Unreachable, cloud.ClassOf(r.Refresh(r.ctx)))
			r.run(time.Minute)
			var at []int
			for _, call := range r.calls(armsim.ListScaleSets) {
				at = append(at, int(call.At.Sub(began).Seconds()))
			}
			assert.Equal(r, want, at)
		})
	}
}

func TestPartOfAListIsNeverTakenForTheWhole(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 8})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "b", Size: d2, Capacity: 8})
		r.start("0:9:a", "0:9:b")
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListInstances), Group: "a", LaterPages: true, Error: armsim.ServerError})
		r.run(6 * time.Minute)
		assert.Nil(r, r.group("a").Err, "a short fault is ridden out")
		r.run(2 * time.Minute)
		assert.Equal(r, cloud.Unreachable, classOf(r.group("a").Err))
		assert.Len(r, r.group("a").Instances, 8)
		assert.Nil(r, r.group("b").Err)
		assert.NoError(r, r.Refresh(r.ctx))
	})
}

func TestDiscovery(t *testing.T) {
	simulate(t, func(r *rig) {
		for name, tags := range map[string]variables{
			"tagged":     {"Auto": "yes", "env": "a", "MIN": "2", "max": " 4"},
			"defaults":   {"auto": "yes", "env": "a"},
			"fixed":      {"auto": "yes", "env": "a", "min": "3", "max": "3"},
			"named":      {"auto": "yes", "env": "a", "min": "3", "max": "3"},
			"unreadable": {"auto": "yes", "env": "a", "max": "many"},
			"crossed":    {"auto": "yes", "env": "a", "min": "20"},
			"half":       {"auto": "yes"},
		} {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: name, Size: d2, Tags: tags})
		}
		pool := twoSizes()
		pool.Tags = variables{"auto": "yes", "env": "a", "max": "6"}
		r.sim.AddPool(pool)
		r.open(options.Cloud{Nodes: []string{"0:1:NAMED"}, AutoDiscovery: []string{"label:auto=yes,min=0,max=10", "label:env=a,min=1,max=50"}})
		r.run(time.Second)
		want := map[string][2]int{"tagged": {2, 4}, "defaults": {1, 10}, "fixed": {3, 3}, "NAMED": {0, 1}, small: {1, 6}, large: {1, 6}}
		assert.Equal(r, want, r.bounds())
		assert.Equal(r, 3, r.group(large).Target)

		r.sim.SetTag("half", "env", "a")
		r.sim.SetTag("fixed", "auto", "")
		r.sim.SetTag("pool", "max", "7")
		r.run(time.Minute)
		delete(want, "fixed")
		want["half"], want[small], want[large] = [2]int{1, 10}, [2]int{1, 7}, [2]int{1, 7}
		assert.Equal(r, want, r.bounds())
		assert.Equal(r, 1, strings.Count(r.log.String(), "unreadable matches"), r.log.String())
		assert.Equal(r, 1, strings.Count(r.log.String(), "crossed matches"))
	})
}

func TestAFlagWithOnlyBoundsDiscoversNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2})
		r.discover("label:min=0,max=5")
		assert.Empty(r, r.NodeGroups())
	})
}

func TestSKUsAreRefreshedDailyAndTheLastGoodListStays(t *testing.T) {
	simulateWith(t, armsim.Options{}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2})
		r.env["LOCATION"] = ""
		r.start("0:9:a")
		r.sim.AddSKU(armsim.SKU{Name: d2, VCPUs: 2, MemoryGiB: 8, Restricted: true})
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListSKUs), Times: 1})
		time.Sleep(23 * time.Hour)
		r.run(time.Second)
		assert.Len(r, r.calls(armsim.ListSKUs), 1)
		time.Sleep(time.Hour)
		r.run(time.Second)
		assert.Len(r, r.calls(armsim.ListSKUs), 2)
		assert.Nil(r, r.group("a").Template.SizeErr)
		r.run(5 * time.Second)
		assert.NotNil(r, r.group("a").Template.Unavailable)
	})
}

func TestWithoutTheSKUListTheFileAndTagsStandIn(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "filed", Size: d2})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "tagged", Size: d4, Tags: variables{tagPrefix + "resources_cpu": "3", tagPrefix + "resources_memory": "9Gi"}})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "unknown", Size: d8})
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListSKUs), Error: armsim.Forbidden})
		var file bytes.Buffer
		require.NoError(r, offline.WriteSKUFile(&file, []sku.SKU{{Name: d2, VCPUs: 2, MemoryGiB: 8, Architecture: "amd64"}}))
		r.open(options.Cloud{SKUFile: writeFile(t, "skus.json", file.String()), Nodes: []string{"0:9:filed", "0:9:tagged", "0:9:unknown"}})
		require.NoError(r, r.Refresh(r.ctx))
		for id, memory := range map[string]string{"filed": "7818Mi", "tagged": "9Gi"} {
			assert.Nil(r, r.group(id).Template.SizeErr)
			assert.Equal(r, memory, r.group(id).Template.Nodes[0].Status.Allocatable.Memory().String())
		}
		assert.NotNil(r, r.group("unknown").Template.SizeErr)
		assert.Nil(r, r.group("unknown").Err)
	})
}

func TestCheckAccessNamesWhatIsMissing(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2})
		r.sim.AddPool(twoSizes())
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListVMs, armsim.ListSKUs), Error: armsim.Forbidden})
		r.open(options.Cloud{Nodes: []string{"0:9:a", "0:9:" + small}})
		results := r.CheckAccess(r.ctx)
		var missing []string
		for _, access := range results {
			if classOf(access.Err) == cloud.Forbidden {
				missing = append(missing, access.Action)
			}
		}
		assert.Len(r, results, 5)
		assert.Equal(r, []string{"Microsoft.Compute/virtualMachines/read", "Microsoft.Compute/skus/read"}, missing)
	})
}

// BenchmarkIdleRefresh is what a loop iteration pays for 100 node groups of 50 instances when nothing is due.
func BenchmarkIdleRefresh(b *testing.B) {
	sim := armsim.New(armsim.Options{})
	var opts options.Cloud
	for i := range 100 {
		sim.AddScaleSet(armsim.ScaleSet{Name: fmt.Sprint("set", i), Size: d2, Capacity: 50})
		opts.Nodes = append(opts.Nodes, fmt.Sprint("0:99:set", i))
	}
	cfg, err := config.Load(opts, sim.Getenv)
	require.NoError(b, err)
	p, err := azure.New(cfg, azure.Deps{Transport: sim, Credential: armsim.Credential{}})
	require.NoError(b, err)
	defer p.Close()
	require.NoError(b, p.Refresh(b.Context()))
	for b.Loop() {
		require.NoError(b, p.Refresh(b.Context()))
		require.Len(b, p.NodeGroups(), 100)
	}
}
