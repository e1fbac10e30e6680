// Package simulation runs the whole loop on a fake clock against armsim and a small model of
// Kubernetes, through random load, faults and crashes, and checks what must always hold.
package simulation

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

var (
	seeds     = flag.Uint64("seeds", 300, "how many seeds to run")
	firstSeed = flag.Uint64("first-seed", 0, "the first seed")
)

func TestSimulation(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { newWorld(t, seed).run() })
		})
	}
}

const (
	tick = 2 * time.Second
	// The faults last for turmoil. The autoscaler then has recovery to come to rest, which it has
	// once it has done nothing for longer than any of its timers.
	turmoil  = 8 * time.Minute
	recovery = 40 * time.Minute
	rest     = 4 * time.Minute
)

type group struct {
	id, resource string
	min, max     int
	// sample is a node like its next.
	sample  *node
	evicted time.Time
}

type world struct {
	*testing.T
	seed    uint64
	ctx     context.Context
	options *options.Options
	azure   *armsim.Sim
	groups  []*group

	mu        sync.Mutex
	random    *rand.Rand
	process   *process
	plan      *decide.Plan
	workloads []*workload
	agent     *workload
	nodes     map[string]*node
	pods      map[string]*pod
	gone      []*pod
	status    *corev1.ConfigMap
	events    []event
	fates     map[string]fate

	version, listings, writesSeen int
	conflicts, muteNext           int
	stalledUntil, apiDownUntil    time.Time
	// acted is when the autoscaler last changed anything.
	acted time.Time

	historyMu  sync.Mutex
	history    []string
	violations []string
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) note(format string, args ...any) {
	w.historyMu.Lock()
	defer w.historyMu.Unlock()
	w.history = append(w.history, time.Now().Format("15:04:05 ")+fmt.Sprintf(format, args...))
}

func (w *world) violated(format string, args ...any) {
	w.note("VIOLATION: "+format, args...)
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

func newWorld(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{
		T: t, seed: seed, random: random, agent: &workload{name: "agent", milliCPU: agentMilliCPU},
		nodes: map[string]*node{}, pods: map[string]*pod{}, fates: map[string]fate{},
	}
	w.ctx = klog.NewContext(t.Context(), funcr.New(func(_, line string) { w.note("  %s", line) }, funcr.Options{}))
	maybe := func() bool { return random.IntN(3) == 0 }
	quirks := armsim.Quirks{
		LateCapacityDrop: maybe(), DeletesKeepETag: maybe(), ResizePreempts: maybe(), BlankDeletingIDs: maybe(), ReuseInstanceIDs: maybe(), VaryCase: maybe(),
	}
	timing := armsim.Timing{Boot: 15*time.Second + w.seconds(45), Operation: w.seconds(15), Delete: w.seconds(30), Stale: pick(random, 0, 0, w.seconds(8))}
	w.azure = armsim.New(armsim.Options{Quirks: quirks, Timing: timing})
	flags := append(w.addGroups(),
		"--scale-down-unneeded-time=1m", "--scale-down-delay-after-add=1m", "--scale-down-delay-after-failure=30s", "--unremovable-node-recheck-timeout=1m",
		"--max-node-provision-time=2m", "--max-node-startup-time=2m", "--initial-node-group-backoff-duration=1m", "--max-node-group-backoff-duration=2m",
		"--max-pod-eviction-time=40s", fmt.Sprint("--max-drain-parallelism=", 1+random.IntN(3)), fmt.Sprint("--max-nodes-total=", pick(random, 0, 0, 4+random.IntN(8))),
		fmt.Sprint("--balance-similar-node-groups=", maybe()), fmt.Sprint("--scale-down-delay-type-local=", maybe()),
		fmt.Sprint("--cordon-node-before-terminating=", !maybe()), "--expander="+pick(random, "least-waste", "random", "most-pods,least-nodes"))
	var err error
	w.options, _, err = options.Parse(flags, nil)
	require.NoError(t, err)
	w.note("%v %+v %+v", flags, quirks, timing)

	for i := range 1 + random.IntN(4) {
		load := &workload{
			name: fmt.Sprint("app", i), replicas: random.IntN(6), milliCPU: pick[int64](random, 200, 700, 1200, 1700, 3000),
			alone: maybe(), budgeted: maybe(), undrainable: random.IntN(6) == 0, exitTime: w.seconds(25),
		}
		if load.spread = random.IntN(4) == 0; !load.spread && maybe() {
			load.group = pick(random, w.groups...).sample.Labels["group"]
		}
		w.workloads = append(w.workloads, load)
		w.note("%+v", *load)
	}
	return w
}

// addGroups returns their flags.
func (w *world) addGroups() (flags []string) {
	const labelTag = "k8s.io_cluster-autoscaler_node-template_label_"
	samples := armsim.New(armsim.Options{})
	names := []string{"one", "two", "flexible", "spot", "pool"}
	w.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names[:1+w.random.IntN(3)] {
		size := pick(w.random, "Standard_D2s_v3", "Standard_D4s_v3")
		g := &group{id: name, resource: name, min: pick(w.random, 0, 0, 1, 2), max: 2 + w.random.IntN(7)}
		if name == "spot" {
			g.min = 0
		}
		zone, deallocate := fmt.Sprint(1+w.random.IntN(3)), w.random.IntN(2) == 0
		for sim, capacity := range map[*armsim.Sim]int{w.azure: g.min + w.random.IntN(g.max-g.min+1)/2, samples: 1} {
			if name == "pool" {
				g.id = name + "/" + size
				sim.AddPool(armsim.Pool{Name: name, Sizes: []armsim.PoolSize{{Size: size, Count: capacity}}, Labels: map[string]string{"group": name}})
				continue
			}
			sim.AddScaleSet(armsim.ScaleSet{
				Name: name, Size: size, Capacity: capacity, Zones: []string{zone}, Flexible: name == "flexible", Spot: name == "spot", Deallocate: deallocate,
				Tags: map[string]string{labelTag + "group": name, labelTag + "zonal": "yes"},
			})
		}
		for _, m := range samples.Machines() {
			if m.Group == g.id {
				g.sample = newNode(m)
				g.sample.Name = "sample"
			}
		}
		w.groups, flags = append(w.groups, g), append(flags, fmt.Sprintf("--nodes=%d:%d:%s", g.min, g.max, g.id))
	}
	return flags
}

func (w *world) run() {
	// The world moves between the whole seconds on which the autoscaler's timers fall.
	time.Sleep(123 * time.Millisecond)
	w.step(false)
	for end := time.Now().Add(turmoil); time.Now().Before(end) && len(w.violations) == 0; {
		w.step(true)
	}

	w.mu.Lock()
	w.note("the faults stop")
	w.azure.ClearFaults()
	w.azure.SetQuota(armsim.RegionalQuota, -1)
	w.process.crashIn, w.conflicts, w.muteNext, w.stalledUntil, w.acted = 0, 0, 0, time.Now(), time.Now()
	w.mu.Unlock()
	for end := time.Now().Add(recovery); time.Since(w.acted) < rest && len(w.violations) == 0; {
		if w.step(false); time.Now().After(end) {
			w.violated("the autoscaler does not come to rest")
		}
	}
	w.process.kill()
	<-w.process.done
	if len(w.violations) == 0 {
		w.checkSettled()
	}
	if len(w.violations) > 0 {
		plan, _ := json.Marshal(w.plan)
		w.Fatalf("%s\n\nlast plan: %s\n\nseed %d: %s\nReplay with: make soak SEEDS=1 FIRST_SEED=%d", strings.Join(w.history, "\n"), plan, w.seed, w.violations[0], w.seed)
	}
}

func (w *world) step(disturbed bool) {
	if p := w.process; p != nil && p.ctx.Err() != nil {
		<-p.done
	}
	w.mu.Lock()
	if disturbed {
		if w.intrude(); w.random.IntN(8) == 0 {
			w.disturb()
		}
	}
	w.runNodes()
	w.runControllers()
	w.schedule()
	if w.process == nil || w.process.ctx.Err() != nil {
		w.start()
	} else if !disturbed || w.random.IntN(4) > 0 {
		w.deliver()
	}
	w.mu.Unlock()
	time.Sleep(tick + time.Millisecond)
	synctest.Wait()
}
