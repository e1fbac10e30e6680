package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// flaw is how a group's machines differ from what its configuration says.
type flaw string

const (
	sound        flaw = ""
	fewerDevices flaw = "its nodes have one device, and its tag says four"
	lateTaint    flaw = "a controller taints its nodes"
	noLabel      flaw = "its nodes lack the label of the group"
	oneZone      flaw = "it has three zones, and Azure picks only one"
	elsewhere    flaw = "its machines join another cluster"
)

const (
	device      = "example.com/device"
	templateTag = "k8s.io_cluster-autoscaler_node-template_"
	auditTaint  = "example.com/audit"
)

var skus = slices.DeleteFunc(armsim.DefaultSKUs(), func(sku armsim.SKU) bool {
	return sku.Name != "Standard_D2s_v3" && sku.Name != "Standard_D4s_v3"
})

type group struct {
	id, resource string
	min, max     int
	flaw         flaw
	// quota is the limit of a CapacityQuota on its nodes, or 0.
	quota int
	// ofAKS is set if it has an agent pool, which AKS upgrades from upgradeBegan to upgradeEnds.
	ofAKS, deallocates        bool
	upgradeBegan, upgradeEnds time.Time
	// sample is a node like its next, and promised one as the configuration describes it.
	sample, promised *node
	evicted          time.Time
	// boughtInVain is when it last grew for pods that its nodes cannot run. rounds counts how often
	// it has done so although a node of the time before stood ready.
	boughtInVain time.Time
	rounds       int
}

func newWorld(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{
		T: t, seed: seed, began: time.Now(), random: random, agent: &workload{name: "agent", milliCPU: agentMilliCPU, priority: 1000},
		nodes: map[string]*node{}, pods: map[string]*pod{}, fates: map[string]*fate{}, occurred: map[occurrence]bool{},
		feature: feature(seed % features), objects: map[string]metav1.Object{},
		apiLatency: pick[time.Duration](random, 0, 20, 700) * time.Millisecond, azureLatency: pick[time.Duration](random, 0, 0, 900) * time.Millisecond,
	}
	w.ctx = klog.NewContext(t.Context(), funcr.New(func(_, line string) { w.note("  %s", line) }, funcr.Options{}))
	quirks := armsim.Quirks{
		LateCapacityDrop: w.oneIn(3), DeletesKeepETag: w.oneIn(3), ResizePreempts: w.oneIn(3), BlankDeletingIDs: w.oneIn(3), ReuseInstanceIDs: w.oneIn(3), VaryCase: w.oneIn(3),
	}
	timing := armsim.Timing{Boot: 10*time.Second + w.seconds(30), Operation: w.seconds(15), Delete: w.seconds(20), Stale: pick(random, 0, 0, w.seconds(8))}
	w.azure = armsim.New(armsim.Options{Quirks: quirks, Timing: timing, SKUs: skus})
	flags := append(w.addGroups(),
		"--scale-down-unneeded-time=30s", "--scale-down-unready-time=30s", "--scale-down-delay-after-add=30s", "--scale-down-delay-after-failure=20s",
		"--unremovable-node-recheck-timeout=40s", "--max-node-provision-time=90s", "--max-node-startup-time=1m", "--initial-node-group-backoff-duration=40s",
		"--max-node-group-backoff-duration=80s", "--max-pod-eviction-time=40s", "--max-graceful-termination-sec=30", fmt.Sprint("--workload-backoff-duration=", workloadBackoff),
		fmt.Sprint("--max-drain-parallelism=", 1+random.IntN(3)), fmt.Sprint("--max-nodes-total=", pick(random, 0, 0, 4+random.IntN(8))),
		"--scan-interval="+pick(random, "10s", "30s", "30s", "30s"),
		fmt.Sprint("--balance-similar-node-groups=", w.oneIn(3)), fmt.Sprint("--scale-down-delay-type-local=", w.oneIn(3)),
		fmt.Sprint("--cordon-node-before-terminating=", !w.oneIn(3)), "--expander="+pick(random, "least-waste", "random", "most-pods,least-nodes"))
	flags = append(flags, w.setUpFeature()...)
	var err error
	w.options, _, err = options.Parse(flags, nil)
	require.NoError(t, err)
	w.note("%v %+v %+v, latencies %s and %s", flags, quirks, timing, w.apiLatency, w.azureLatency)
	w.meetMachines(false)
	for i := range 1 + random.IntN(4) {
		w.addWorkload(fmt.Sprint("app", i))
	}
	return w
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) seconds(most int) time.Duration {
	return time.Duration(1+w.random.IntN(most)) * time.Second
}

func (w *world) addWorkload(name string) {
	random, g := w.random, pick(w.random, w.groups...)
	load := &workload{
		name: name, replicas: random.IntN(6), milliCPU: pick[int64](random, 200, 400, 700, 1200, 1700, 3000), exitTime: w.seconds(25),
		priority: pick[int32](random, 0, 0, 0, 0, 100, 100, expendable), recreated: w.oneIn(4),
	}
	// Most constraints keep a node from being replaced, so these worlds have fewer.
	if w.feature == withConsolidation && !w.oneIn(3) {
		load.replicas, load.milliCPU, load.priority, load.budgeted = max(load.replicas, 2), min(load.milliCPU, 1200), 0, w.oneIn(3)
	} else if load.priority != expendable {
		load.alone, load.budgeted, load.undrainable, load.neverScheduled = w.oneIn(4), w.oneIn(3), w.oneIn(6), w.oneIn(40)
		switch kind := random.IntN(12); {
		case kind < 3:
			load.spread = true
		case kind < 6:
			load.group = g.resource
		case kind < 8:
			load.zone = fmt.Sprint("eastus-", 1+random.IntN(3))
			if zone := g.sample.Labels[scene.Zone]; g.flaw != oneZone && g.id == g.resource {
				load.zone = zone
			}
			w.addVolume(load.name, "disk", scene.DiskDriver, scene.Zone, load.zone)
		}
		if g.promised.devices() > 0 && !w.oneIn(3) {
			load.devices, load.claims = 1+random.Int64N(2), w.feature == withClaims
		}
	}
	w.workloads = append(w.workloads, load)
	w.note("%+v", *load)
}

// addGroups returns their flags.
func (w *world) addGroups() (flags []string) {
	samples := armsim.New(armsim.Options{SKUs: skus})
	names := []string{"one", "two", "flexible", "spot", "pool"}
	w.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for i, name := range names[:max(1+w.random.IntN(3), lo.Ternary(w.feature == withConsolidation, 2, 1))] {
		size := pick(w.random, skus...).Name
		g := &group{id: name, resource: name, min: pick(w.random, 0, 0, 1, 2), max: 2 + w.random.IntN(7)}
		if name == "spot" {
			g.min = 0
		}
		if w.oneIn(4) {
			g.flaw = pick(w.random, lateTaint, noLabel, elsewhere)
			if name != "pool" {
				g.flaw = pick(w.random, g.flaw, fewerDevices, oneZone)
			}
		}
		capacity := g.min + w.random.IntN(g.max-g.min+1)/2
		// Pods that start on large nodes, beside an empty group of small ones, give consolidation something to do.
		if w.feature == withConsolidation && i < 2 {
			size, g.min, capacity = skus[1-i].Name, 0, (1-i)*max(capacity, 2)
		}
		if g.flaw == elsewhere {
			capacity = max(capacity, 1)
		}
		zones, tags := []string{fmt.Sprint(1 + w.random.IntN(3))}, map[string]string{templateTag + "label_group": name, templateTag + "label_zonal": "yes"}
		hasDevices := g.flaw == fewerDevices || w.oneIn(6) || w.feature == withClaims && name != "pool"
		if hasDevices && w.feature == withClaims {
			tags[templateTag+"dra_"+deviceDriver] = "count=4"
		} else if hasDevices {
			tags[templateTag+"resources_example.com_device"] = "4"
		}
		set := armsim.ScaleSet{Name: name, Size: size, Zones: zones, Flexible: name == "flexible", Spot: name == "spot", Deallocate: w.oneIn(2), Tags: tags}
		g.ofAKS, g.deallocates = name == "pool" || (name == "one" || name == "two") && w.oneIn(2), name != "pool" && w.oneIn(3)
		policy := lo.Ternary(g.deallocates, "Deallocate:", "")
		if g.ofAKS {
			if set.AKSPool = name; g.deallocates && w.oneIn(2) {
				policy, set.PoolProperties = "", map[string]any{"scaleDownMode": "Deallocate"}
			}
		}
		if g.flaw == oneZone {
			set.Zones, capacity, g.min = []string{"1", "2", "3"}, 0, 0
		}
		for sim, capacity := range map[*armsim.Sim]int{w.azure: capacity, samples: 1} {
			if name == "pool" {
				g.id = name + "/" + size
				sim.AddPool(armsim.Pool{Name: name, Sizes: []armsim.PoolSize{{Size: size, Count: capacity}}, Labels: map[string]string{"group": name}})
				continue
			}
			set.Capacity = capacity
			if sim.AddScaleSet(set); g.flaw == oneZone {
				sim.SetZones(name, "1")
			}
		}
		for _, m := range samples.Machines() {
			if m.Group == g.id {
				m.Hostname = "sample"
				g.promised, g.sample = w.newNode(m, sound), w.newNode(m, g.flaw)
			}
		}
		if hasDevices && w.feature == withClaims && name != "pool" {
			g.promised.published, g.sample.published = 4, lo.Ternary[int64](g.flaw == fewerDevices, 1, 4)
		}
		if g.flaw == lateTaint {
			scene.Taint(auditTaint, "")(g.sample.Node)
		}
		w.note("group %s of %s in zones %v, tags %v, of AKS: %v, deallocates: %v. %s", g.id, size, set.Zones, tags, g.ofAKS, g.deallocates, g.flaw)
		w.groups, flags = append(w.groups, g), append(flags, fmt.Sprintf("--nodes=%d:%d:%s%s", g.min, g.max, policy, g.id))
	}
	return flags
}

func (w *world) group(id string) *group {
	for _, g := range w.groups {
		if g.id == id {
			return g
		}
	}
	return nil
}
