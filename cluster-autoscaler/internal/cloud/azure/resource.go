package azure

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

// armResource is what one write changes: a scale set, or a VMs pool with all its sizes.
type armResource struct {
	name string
	list *resourceList
	// doc is what the last read showed, and missing says that the resource has gone since.
	doc     *backend.Resource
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

func newResource(name string, list *resourceList) *armResource {
	return &armResource{name: name, list: list, fleets: map[string]*fleet{}, superseded: map[string]time.Time{}, turn: make(chan struct{}, 1)}
}

func (r *armResource) found() bool { return !r.missing && r.doc != nil }

func (r *armResource) owns(m backend.Instance) bool { return strings.EqualFold(m.Resource, r.name) }

// standsIn reports whether the resource's own GET is recent enough to do without the list of all.
func (r *armResource) standsIn(now time.Time) bool { return now.Sub(r.sizeRead.at) < patience }

func (r *armResource) fleet(size string) *fleet {
	size = strings.ToLower(size)
	if r.fleets[size] == nil {
		r.fleets[size] = &fleet{deletes: map[identity]deletion{}, listed: !r.membersRead.at.IsZero()}
	}
	return r.fleets[size]
}

func (r *armResource) any(test func(*fleet) bool) bool {
	return slices.ContainsFunc(lo.Values(r.fleets), test)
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

// observe takes what a read showed. doc is nil if the resource was not there.
func (r *armResource) observe(doc *backend.Resource, now time.Time) {
	if doc == nil {
		r.missing = true
		return
	}
	if r.lags(doc.ETag, now) && (!doc.ExactCount || doc.Requested[""] < r.fleet("").capacity) {
		return
	}
	if r.missing {
		r.missing, r.membersRead = false, reading{}
	}
	if doc.ExactCount {
		r.setCapacity(r.fleet(""), doc.Requested[""], now)
	} else {
		r.observeProfiles(doc, now)
	}
	r.doc, r.etag, r.busy = doc, doc.ETag, doc.Busy
}

// observeProfiles estimates capacities from counts that are not exact: AKS may leave that of a scale
// profile alone when a VM is deleted or evicted. It is believed only while VMs may be on their way.
func (r *armResource) observeProfiles(doc *backend.Resource, now time.Time) {
	if r.doc == nil || doc.ETag != r.etag || doc.Busy != r.busy {
		r.revised, r.lastChange = now, now
	}
	for size := range doc.Requested {
		r.fleet(size)
	}
	arriving := doc.Busy && !r.any(func(f *fleet) bool { return f.deleting > 0 }) || len(doc.Existing) == 0 && now.Sub(r.revised) < settleTime
	for size, f := range r.fleets {
		r.setCapacity(f, max(doc.Existing[size], lo.Ternary(arriving, doc.Requested[size], 0)), now)
		f.profile.observe(doc.Requested[size], doc.Existing[size], len(doc.Existing) > 0 && !doc.Busy)
		f.profile.reconcile(f.live, f.owed)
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

// observeMembers takes a list that began at the given time, which may hold other resources' VMs too.
func (r *armResource) observeMembers(listed []backend.Instance, began time.Time, cfg *config.Config) {
	bySize := map[string][]member{}
	for _, m := range listed {
		if r.owns(m) {
			r.fleet(m.VMSize)
			bySize[m.VMSize] = append(bySize[m.VMSize], member{Instance: m})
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
		f.profile.vacant = len(bySize) == 0 && r.doc != nil && r.doc.Succeeded
		f.profile.reconcile(f.live, f.owed)
	}
	r.membersRead.succeed(began)
}
