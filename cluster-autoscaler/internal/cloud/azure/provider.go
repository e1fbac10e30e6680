// Package azure implements cloud.Provider on scale sets and AKS VMs pools.
//
// It caches what the backends read, and decides what is safe to write. inventory sorts Azure's
// resources into node groups, and nodeGroupState tracks the size and instances of each. IncreaseSize,
// DeleteInstances and DeallocateInstances are the only writers. Each reads afresh first, and polls in the background.
package azure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/samber/lo"
	"k8s.io/client-go/util/workqueue"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

const defaultParallel = 8

// Deps are a provider's dependencies. All are optional.
type Deps struct {
	Clock clock.Clock
	// Transport carries ARM calls and logins.
	Transport policy.Transporter
	// Credential replaces the configured identity.
	Credential azcore.TokenCredential
	Registerer prometheus.Registerer
	// MayWrite is asked just before each write goes out. Its error holds the write back.
	MayWrite func() error
	// Rand is the source of jitter. The provider must be its only user.
	Rand *rand.Rand
	// Parallel is how many resources are read or written at once. At 1, calls keep one order.
	Parallel int
}

// Provider is the Azure side of the autoscaler.
type Provider struct {
	deps    Deps
	client  *arm.Client
	changed chan struct{}

	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup

	// mu guards the rest. It is never held during a call to Azure.
	mu sync.Mutex
	inventory
	tasks map[any]*task
	// unready holds the keys of the provider IDs that WatchPower was last given.
	unready map[string]bool
	// watchesNodes is true once WatchNodes has been called.
	watchesNodes bool
	// refreshed is true once the first refresh has returned.
	refreshed bool
	// tick orders reads and writes, which a clock cannot do when they fall in one instant.
	tick uint64
}

var _ cloud.Provider = (*Provider)(nil)

// New returns a provider that has not called Azure yet. Close it when done.
func New(cfg *config.Config, deps Deps) (_ *Provider, err error) {
	deps.Clock = cmp.Or[clock.Clock](deps.Clock, clock.RealClock{})
	deps.Rand = cmp.Or(deps.Rand, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
	deps.Parallel = cmp.Or(max(deps.Parallel, 0), defaultParallel)
	if deps.Credential == nil {
		if deps.Credential, err = cfg.NewCredential(deps.Transport); err != nil {
			return nil, fmt.Errorf("set up the %s: %w", cfg.Identity, err)
		}
	}
	opts := cfg.Options
	opts.Clock, opts.Transport, opts.Credential, opts.MayWrite = deps.Clock, deps.Transport, deps.Credential, deps.MayWrite
	c := arm.NewClient(opts, deps.Registerer)
	p := &Provider{deps: deps, client: c, changed: make(chan struct{}, 1), tasks: map[any]*task{}, inventory: newInventory(cfg, c)}
	p.life, p.end = context.WithCancel(context.Background())
	p.update(func() { p.syncNodeGroups(deps.Clock.Now()) })
	return p, nil
}

// Close ends the background work and waits for it. Azure finishes what it has accepted.
func (p *Provider) Close() {
	p.locked(p.end)
	p.background.Wait()
}

// NodeGroups implements cloud.Provider. While nothing changes it returns the same slice.
func (p *Provider) NodeGroups() []cloud.NodeGroup {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.published
}

// Discovered reports whether NodeGroups is complete: every list that discovery reads has been read.
func (p *Provider) Discovered() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cfg.Discovery == nil || p.scaleSets.docs != nil && (!p.cfg.VMsPools || p.pools.docs != nil)
}

// Warnings returns what has been found amiss in the node groups' configuration.
func (p *Provider) Warnings() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.warned))
}

// Changed implements cloud.Provider.
func (p *Provider) Changed() <-chan struct{} { return p.changed }

func (p *Provider) signal() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *Provider) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// update makes a change and shows it in NodeGroups.
func (p *Provider) update(change func()) {
	p.locked(func() {
		change()
		p.publish(p.deps.Clock.Now())
	})
}

func (p *Provider) inParallel(jobs []func()) {
	workqueue.ParallelizeUntil(context.Background(), p.deps.Parallel, len(jobs), func(i int) { jobs[i]() })
}

// sleep reports whether it slept to the end.
func (p *Provider) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-p.deps.Clock.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// asError keeps a nil *cloud.Error from becoming an error that is not nil.
func asError(err *cloud.Error) error { return lo.Ternary[error](err == nil, nil, err) }
