// Package simulation runs the whole loop on a fake clock against armsim and a small model of
// Kubernetes, through random load, faults and crashes, and checks what must always hold.
package simulation

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

var (
	seeds     = flag.Uint64("seeds", 300, "how many seeds to run")
	firstSeed = flag.Uint64("first-seed", 0, "the first seed")
)

// occurrence is something that a run must have come across, or its checks would prove nothing.
type occurrence string

const (
	drained            occurrence = "a pod was evicted"
	removedUnready     occurrence = "an unready node was removed"
	removedNeverJoined occurrence = "a machine that never registered was deleted"
	preempted          occurrence = "a pod was preempted"
	boughtForVolume    occurrence = "a node was added for a pod with a zonal volume"
	keptForVolume      occurrence = "an empty node was kept for its local volume"
	boughtInVain       occurrence = "a node was added that its pods could not use"
	keptElsewhere      occurrence = "another cluster's machines were kept"
	sparedIntruder     occurrence = "a removal was undone for a pod that landed late"
	hung               occurrence = "a call to Azure hung"
	lied               occurrence = "Azure was set to lie"
	deposed            occurrence = "a paused leader resumed beside its successor"
	restarted          occurrence = "a deallocated VM was started again"
	keptInUpgrade      occurrence = "a node was kept because AKS was upgrading its pool"
	boughtForClaim     occurrence = "a node was added for a pod with a resource claim"
	provisionedRequest occurrence = "nodes were provisioned for a request"
	heldBuffer         occurrence = "a buffer had its room"
	reachedQuota       occurrence = "a group was scaled up to its quota"
	boughtToReplace    occurrence = "a node was added to replace others"
	drainedToReplace   occurrence = "a replacement was finished"
	// waitedOut is allowed, but must stay rare.
	waitedOut occurrence = "a pod that a group could run had to wait for a workload's backoff"
)

var required = []occurrence{
	drained, removedUnready, removedNeverJoined, preempted, boughtForVolume, keptForVolume, boughtInVain, keptElsewhere, sparedIntruder, hung, lied, deposed,
	restarted, keptInUpgrade, boughtForClaim, provisionedRequest, heldBuffer, reachedQuota, drainedToReplace,
}

func TestSimulation(t *testing.T) {
	// The heap is tiny, so by default the collector would take a third of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(600))
	var next atomic.Uint64
	var workers sync.WaitGroup
	var mu sync.Mutex
	seedsWith := map[occurrence]uint64{}
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < *seeds; i = next.Add(1) - 1 {
				t.Run(fmt.Sprint("seed", *firstSeed+i), func(t *testing.T) {
					var occurred map[occurrence]bool
					synctest.Test(t, func(t *testing.T) { occurred = newWorld(t, *firstSeed+i).run() })
					mu.Lock()
					defer mu.Unlock()
					for what, did := range occurred {
						if did {
							seedsWith[what]++
						}
					}
				})
			}
		})
	}
	workers.Wait()
	for _, what := range append(required, boughtToReplace, waitedOut) {
		t.Logf("in %d of %d seeds, %s", seedsWith[what], *seeds, what)
	}
	if *seeds >= 300 {
		for _, what := range required {
			assert.GreaterOrEqual(t, seedsWith[what], *seeds/100, "seeds in which %s", what)
		}
		assert.LessOrEqual(t, seedsWith[waitedOut], *seeds/50, "seeds in which %s", waitedOut)
	}
}

const (
	tick = 2 * time.Second
	// The faults last for turmoil. The autoscaler then has recovery to come to rest, which it has
	// once it has done nothing for longer than any of its timers but a workload's backoff.
	turmoil  = 5 * time.Minute
	recovery = 40 * time.Minute
	rest     = 3 * time.Minute
	// workloadBackoff is the first one. By the end of a run it can have doubled twice.
	workloadBackoff = 10 * time.Minute
)

type world struct {
	*testing.T
	seed    uint64
	began   time.Time
	ctx     context.Context
	options *options.Options
	azure   *armsim.Sim
	groups  []*group
	feature feature
	// apiLatency and azureLatency are how long an answer takes.
	apiLatency, azureLatency time.Duration

	mu        sync.Mutex
	random    *rand.Rand
	processes []*process
	lease     leaseRecord
	plan      *plan.Plan
	workloads []*workload
	agent     *workload
	nodes     map[string]*node
	pods      map[string]*pod
	gone      []*pod
	// storage holds the claims and volumes.
	storage []event
	// objects are those of DRA and of the capacity APIs.
	objects map[string]metav1.Object
	spares  []*spare
	// replacements are those that a plan has started.
	replacements []*replacement
	status       *corev1.ConfigMap
	// statusLags is set while the last attempt to write the status has failed.
	statusLags bool
	fates      map[string]*fate
	// nextFates are those of the next machines.
	nextFates []fate
	hangs     []hang

	version, writesSeen, conflicts int
	stalledUntil, apiDownUntil     time.Time
	// acted is when the autoscaler last changed anything, and disturbed when it was last blind or slowed.
	acted, disturbed time.Time
	occurred         map[occurrence]bool

	historyMu  sync.Mutex
	history    []string
	violations []string
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) note(format string, args ...any) {
	w.historyMu.Lock()
	defer w.historyMu.Unlock()
	w.history = append(w.history, time.Now().Format("15:04:05.0 ")+fmt.Sprintf(format, args...))
}

func (w *world) violated(format string, args ...any) {
	w.note("VIOLATION: "+format, args...)
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

func (w *world) run() map[occurrence]bool {
	// The world moves between the whole seconds on which the autoscaler's timers fall.
	time.Sleep(123 * time.Millisecond)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.step(false)
	for end := time.Now().Add(turmoil); time.Now().Before(end) && len(w.violations) == 0; {
		w.step(true)
	}
	w.calm()
	w.comeToRest()
	for end := time.Now().Add(4 * workloadBackoff); w.helpable() != "" && time.Now().Before(end) && len(w.violations) == 0; {
		w.occurred[waitedOut], w.acted = true, time.Now()
		w.comeToRest()
	}

	for _, p := range w.processes {
		p.kill()
		w.mu.Unlock()
		<-p.done
		w.mu.Lock()
	}
	if len(w.violations) == 0 {
		w.checkSettled()
	}
	if len(w.violations) > 0 {
		decision, _ := json.Marshal(w.plan)
		w.Fatalf("%s\n\nlast plan: %s\n\nseed %d: %s\nReplay with: make soak SEEDS=1 FIRST_SEED=%d", strings.Join(w.history, "\n"), decision, w.seed, w.violations[0], w.seed)
	}
	return w.occurred
}

func (w *world) comeToRest() {
	for end := time.Now().Add(recovery); time.Since(w.acted) < rest && len(w.violations) == 0; {
		if w.step(false); time.Now().After(end) {
			w.violated("the autoscaler does not come to rest")
		}
	}
}

// step moves the world on by one tick. The caller holds mu, which is free while time passes.
func (w *world) step(disturbed bool) {
	if disturbed {
		if w.intrude(); w.oneIn(5) {
			w.disturb()
		}
		w.disturbSpares()
	}
	w.checkWrites()
	w.endUpgrades()
	w.runNodes()
	w.runSpares()
	w.runControllers(disturbed)
	w.schedule()

	w.processes = slices.DeleteFunc(w.processes, (*process).exited)
	if !slices.ContainsFunc(w.processes, func(p *process) bool { return p.ctx.Err() == nil && !p.paused() }) {
		w.start()
	}
	if time.Now().After(w.stalledUntil) && (!disturbed || w.random.IntN(4) > 0) {
		for _, p := range w.processes {
			p.deliver()
		}
	}
	w.mu.Unlock()
	time.Sleep(tick + time.Millisecond)
	synctest.Wait()
	w.mu.Lock()
}
