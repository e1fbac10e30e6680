package azure

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

// armResource is what one write changes: a scale set, or a VMs pool with all its sizes.
type armResource struct {
	name   string
	isPool bool
	// set or pool is the last document seen, and missing says that it has gone since.
	set     *scaleSet
	pool    *agentPool
	missing bool
	// unlisted is true if the latest list of all lacks it.
	unlisted bool
	// fleets are by lower-case size. A scale set has one, under "".
	fleets map[string]*fleet

	etag string
	// superseded holds the ETags that our writes replaced, and when. A read that shows one lags.
	superseded map[string]time.Time
	// busy is true while AKS runs an operation on the pool.
	busy bool
	// revised is when the pool's ETag or business last changed.
	revised time.Time

	// sizeRead is the resource's own GET. Most sizes come with the list of all of them instead.
	sizeRead, membersRead reading
	// sized is the tick of the read that gave the size. A slower one that began before it is stale.
	sized uint64
	// listTook is how long the last good list of members took.
	listTook time.Duration
	// early shortens the life of the present list of members, to spread the calls.
	early time.Duration
	// lastChange paces the reads of a changing resource.
	lastChange time.Time
	// doubt is the error of a write that may have been accepted, until fresh reads settle it.
	doubt *cloud.Error
	// Those reads may lag, so the resource counts as changing until watchUntil.
	watchUntil time.Time

	// turn admits one writer at a time. It is a channel so that the wait can be cancelled.
	turn    chan struct{}
	writing bool
	// touched is the tick of the last write. A read that began before it is thrown away.
	touched uint64
	// operations is how many accepted writes are being polled, and quietSince when one last ended.
	operations int
	quietSince time.Time
}

func newResource(name string, isPool bool) *armResource {
	return &armResource{name: name, isPool: isPool, fleets: map[string]*fleet{}, superseded: map[string]time.Time{}, turn: make(chan struct{}, 1)}
}

func (r *armResource) found() bool { return !r.missing && (r.set != nil || r.pool != nil) }

// standsIn reports whether the resource's own GET is recent enough to do without the list of all.
func (r *armResource) standsIn(now time.Time) bool { return now.Sub(r.sizeRead.at) < patience }

// azureName is the name as Azure spells it.
func (r *armResource) azureName() string {
	if r.pool != nil {
		return lo.FromPtr(r.pool.Name)
	}
	if r.set != nil {
		return lo.FromPtr(r.set.Name)
	}
	return r.name
}

func (r *armResource) fleet(size string) *fleet {
	size = strings.ToLower(size)
	if r.fleets[size] == nil {
		r.fleets[size] = &fleet{listed: !r.membersRead.at.IsZero()}
	}
	return r.fleets[size]
}

func (r *armResource) any(test func(*fleet) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.fleets)), test)
}

// changing reports whether the resource should be read more often than an idle one.
func (r *armResource) changing() bool {
	return r.operations > 0 || r.busy || r.doubt != nil || r.membersRead.at.Before(r.watchUntil) ||
		r.any(func(f *fleet) bool { return f.changing() || len(f.deletes) > 0 })
}

// pace is the time between reads of a changing resource. It grows while nothing happens, so
// that a VM that is stuck costs little.
func (r *armResource) pace(now time.Time) time.Duration {
	return max(2*time.Second, now.Sub(r.lastChange)/10)
}

func (r *armResource) spot() bool {
	if r.pool != nil {
		return isSpot(string(lo.FromPtr(lo.FromPtr(r.pool.Properties).ScaleSetPriority)))
	}
	return r.set != nil && isSpot(string(lo.FromPtr(profileOf(r.set).Priority)))
}

// evictsInPlace reports whether an eviction leaves the size alone, so that only a list shows it.
func (r *armResource) evictsInPlace() bool {
	return r.set != nil && r.spot() && !strings.EqualFold(string(lo.FromPtr(profileOf(r.set).EvictionPolicy)), "Delete")
}

func (r *armResource) lags(etag string, now time.Time) bool {
	replaced, ok := r.superseded[etag]
	return ok && now.Sub(replaced) < settleTime
}

// supersede records an accepted resize, whose answer carried the new ETag.
func (r *armResource) supersede(etag string, now time.Time) {
	maps.DeleteFunc(r.superseded, func(old string, _ time.Time) bool { return !r.lags(old, now) })
	if etag != r.etag || etag == "" {
		r.superseded[r.etag] = now
	}
	if etag != "" {
		r.etag = etag
	}
}

func (r *armResource) observeSet(set *scaleSet, now time.Time) {
	f, capacity := r.fleet(""), int(lo.FromPtr(lo.FromPtr(set.SKU).Capacity))
	if r.lags(lo.FromPtr(set.Etag), now) && capacity < f.capacity {
		return
	}
	r.set, r.etag = set, lo.FromPtr(set.Etag)
	r.setCapacity(f, capacity, now)
	r.reappear()
}

func (r *armResource) observePool(pool *agentPool, now time.Time) {
	properties := lo.FromPtr(pool.Properties)
	etag := lo.FromPtr(properties.ETag)
	if r.lags(etag, now) {
		return
	}
	busy := !slices.Contains([]string{"succeeded", "failed", "canceled", ""}, strings.ToLower(lo.FromPtr(properties.ProvisioningState)))
	if r.pool == nil || etag != r.etag || busy != r.busy {
		r.revised, r.lastChange = now, now
	}
	r.pool, r.etag, r.busy = pool, etag, busy
	r.reappear()

	asked, existing := map[string]int{}, map[string]int{}
	for _, profile := range scaleProfiles(pool) {
		r.fleet(lo.FromPtr(profile.Size))
		asked[strings.ToLower(lo.FromPtr(profile.Size))] += int(lo.FromPtr(profile.Count))
	}
	for _, status := range lo.Compact(properties.VirtualMachineNodesStatus) {
		existing[strings.ToLower(lo.FromPtr(status.Size))] += int(lo.FromPtr(status.Count))
	}
	// AKS may leave a profile's count alone when a VM is deleted or evicted. The count is
	// believed only while VMs may be on their way.
	arriving := busy && !r.any(func(f *fleet) bool { return f.deleting > 0 }) || len(existing) == 0 && now.Sub(r.revised) < settleTime
	for size, f := range r.fleets {
		r.setCapacity(f, max(existing[size], lo.Ternary(arriving, asked[size], 0)), now)
		f.profile.observe(asked[size], existing[size], len(existing) > 0 && !busy)
		f.profile.reconcile(f.live, f.owed)
	}
}

func (r *armResource) reappear() {
	if r.missing {
		r.missing, r.membersRead = false, reading{}
	}
}

func (r *armResource) setCapacity(f *fleet, capacity int, now time.Time) {
	if capacity = max(capacity, 0); capacity != f.capacity {
		if capacity < f.capacity && f.resizes > 0 && f.held == 0 && f.deleting+f.departed == 0 {
			f.held, f.heldUntil = f.target(), now.Add(arm.PollDelay)
		}
		f.capacity, r.lastChange, r.membersRead.wanted = capacity, now, true
	}
}

// observeMembers takes a list that began at the given time. For a pool it is that of all VMs.
func (r *armResource) observeMembers(members []member, began time.Time, cfg *config.Config) {
	bySize := map[string][]member{"": members}
	if r.isPool {
		clear(bySize)
		for _, m := range members {
			if strings.EqualFold(m.pool, r.name) {
				r.fleet(m.size)
				bySize[m.size] = append(bySize[m.size], m)
			}
		}
	}
	for size, f := range r.fleets {
		if f.observe(bySize[size], cfg) {
			r.lastChange = began
		}
		f.settle(began)
		if r.operations == 0 && began.Sub(r.quietSince) >= settleTime {
			f.owed = 0
		}
		f.profile.vacant = len(bySize) == 0 && r.succeeded()
		f.profile.reconcile(f.live, f.owed)
	}
	r.membersRead.succeed(began)
}
