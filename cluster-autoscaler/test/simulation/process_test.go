package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/actuate/lease"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/loop"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/internal/report/healthcheck"
	"tideline.internal/cluster-autoscaler/internal/report/metrics"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// process is one life of the autoscaler: the real election, loop, decider and provider.
type process struct {
	world *world
	name  string
	lease *lease.Lease
	ctx   context.Context
	kill  context.CancelFunc
	done  chan struct{}

	// queue is nil until it leads. events are on their way to it, and it has had all up to delivered.
	queue     *cluster.Queue
	events    []event
	delivered int
	// leaseSeen is the version of the Lease that it last read or wrote.
	leaseSeen int

	// crashIn and pauseIn count down steps. A step is the moment before or after a request.
	crashIn, pauseIn int
	pauseFor         time.Duration
	resumes          time.Time
}

// event is a change on its way down the watch.
type event struct {
	object  metav1.Object
	deleted bool
}

func (w *world) emit(e event) {
	w.version++
	for _, p := range w.processes {
		if p.queue != nil {
			p.events = append(p.events, e)
		}
	}
}

func (p *process) deliver() {
	if p.queue == nil || p.paused() {
		return
	}
	for _, e := range p.events {
		if e.deleted {
			p.queue.Remove(e.object)
		} else {
			p.queue.Put(e.object)
		}
	}
	p.events, p.delivered = nil, p.world.version
}

func (p *process) paused() bool { return time.Now().Before(p.resumes) }

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (w *world) start() {
	p := &process{world: w, name: fmt.Sprint("process-", time.Now().Format("150405")), done: make(chan struct{})}
	p.ctx, p.kill = context.WithCancel(w.ctx)
	p.lease, w.processes = lease.New(leaseLock{p}, w.options.Election), append(w.processes, p)
	go func() {
		defer close(p.done)
		defer p.kill()
		if err := p.lease.Lead(p.ctx, p.lead); err != nil {
			w.note("%s exits: %v", p.name, err)
		}
	}()
}

func (p *process) lead(ctx context.Context) error {
	w := p.world
	p.list()
	settings, err := config.Load(w.options.Cloud, w.azure.Getenv)
	assert.NoError(w, err)
	provider, err := azure.New(settings, azure.Deps{Transport: p, Credential: armsim.Credential{}, MayWrite: p.lease.Check, Rand: rand.New(rand.NewPCG(w.seed, 1))})
	assert.NoError(w, err)
	defer provider.Close()
	profile, err := fit.ParseProfile("")
	assert.NoError(w, err)
	observed, err := decide.NewCluster(ctx, decide.Config{Policy: w.options.Policy, Profile: profile})
	assert.NoError(w, err)
	loop.New(loop.Config{
		Options: w.options, Cluster: observed, Queue: p.queue, Cloud: provider, Client: p.client(true), Unlimited: p.client(false), Liveness: &healthcheck.Liveness{}, NodeGroupAPI: p, Statuses: statusWriter{p},
		Report: report.New(w.options, metrics.New(prometheus.NewRegistry(), w.options), nil, p.client(false)),
	}).Run(ctx)
	return nil
}

// list starts the process's watch with the whole cluster.
func (p *process) list() {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	w.note("%s leads", p.name)
	p.queue, p.events = cluster.NewQueue(), slices.Clone(w.storage)
	add := func(object metav1.Object) { p.events = append(p.events, event{object: object}) }
	add(scene.NewDaemonSet(w.agent.name))
	for _, load := range w.workloads {
		if add(load.replicaSet()); load.budgeted {
			add(scene.NewBudget(load.name, load.name, load.allowed))
		}
	}
	for _, object := range sorted(w.objects) {
		add(object)
	}
	for _, n := range sorted(w.nodes) {
		add(n.Node)
	}
	for _, pod := range sorted(w.pods) {
		add(pod.Pod)
	}
	p.resumes = time.Time{}
	p.deliver()
}

// Adjust and Publish let the simulation see each plan.
func (p *process) Adjust(groups []cloud.NodeGroup) ([]cloud.NodeGroup, map[string]bool) {
	return groups, nil
}

func (p *process) Publish(_ []cloud.NodeGroup, decision *plan.Plan) {
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	if decision != p.world.plan {
		p.world.followReplacements(decision)
	}
	p.world.plan = decision
	if slices.ContainsFunc(decision.Nodes, func(n *plan.NodeOutcome) bool { return n.Reason != nil && n.Reason.Code == why.GroupBusy }) {
		p.world.occurred[keptInUpgrade] = true
	}
	for _, panicked := range decision.Panics {
		p.world.violated("panic: %s\n%s", panicked.Value, panicked.Stack)
	}
}

var errDead = errors.New("the process has crashed")

// step may crash or pause the process. The caller holds the world's lock.
func (p *process) step() {
	w := p.world
	if p.crashIn--; p.crashIn == 0 {
		w.note("%s crashes", p.name)
		p.kill()
	}
	if p.pauseIn--; p.pauseIn == 0 {
		p.resumes = time.Now().Add(p.pauseFor)
		w.note("%s is paused until %s", p.name, p.resumes.Format(time.TimeOnly))
	}
}

// wait lets the time pass, and then any pause. A paused process neither sends nor hears anything.
// The caller holds the world's lock, which is free meanwhile.
func (p *process) wait(ctx context.Context, d time.Duration) error {
	sleep := func(ctx context.Context, d time.Duration) {
		p.world.mu.Unlock()
		defer p.world.mu.Lock()
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	if d > 0 {
		sleep(ctx, d)
	}
	for p.paused() && p.ctx.Err() == nil {
		sleep(p.ctx, time.Until(p.resumes))
		if p.world.disturbed = time.Now(); p.queue != nil && p.world.lease.HolderIdentity != p.name {
			p.world.occurred[deposed] = true
		}
	}
	if p.ctx.Err() != nil {
		return errDead
	}
	return ctx.Err()
}

// Do carries a request to Azure.
func (p *process) Do(request *http.Request) (*http.Response, error) {
	w, ctx, write := p.world, request.Context(), request.Method != http.MethodGet
	w.mu.Lock()
	defer w.mu.Unlock()
	if write {
		// It has left the process, which can no longer be paused before it.
		if p.ctx.Err() != nil {
			return nil, errDead
		}
		w.checkLease(p, "wrote to Azure")
		w.checkDeleteRequest(p, request)
	} else {
		p.step()
		if err := p.wait(ctx, 0); err != nil {
			return nil, err
		}
	}

	latency := w.azureLatency
	if i := slices.IndexFunc(w.hangs, func(h hang) bool { return h.write == write }); i >= 0 {
		h := w.hangs[i]
		w.hangs, w.occurred[hung] = slices.Delete(w.hangs, i, i+1), true
		w.note("%s %s hangs: %+v", request.Method, request.URL.Path, h)
		defer func() { w.disturbed = time.Now() }()
		if latency = h.length; !h.afterEffect {
			if err := p.wait(ctx, latency); err != nil {
				return nil, err
			}
			return nil, errors.New("the connection was reset")
		}
	}
	response, err := w.azure.Do(request)
	if write {
		w.checkWrites()
	}
	p.step()
	if waitErr := p.wait(ctx, latency); waitErr != nil {
		if err == nil {
			_ = response.Body.Close()
		}
		return nil, waitErr
	}
	return response, err
}
