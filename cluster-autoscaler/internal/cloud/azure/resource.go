package azure

import (
	"maps"
	"slices"
	"strconv"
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
	// states are by lower-case size. A scale set has one, under "".
	states map[string]*nodeGroupState

	// pool is the agent pool of a scale set of AKS, as a writer last read it, at poolRead.
	pool     *backend.Resource
	poolRead time.Time

	// etag is the newest that is known. A read or a write last showed it at observed.
	etag     string
	observed time.Time
	// refusedETag is the last that Azure called stale, at refusedAt.
	refusedETag string
	refusedAt   time.Time
	// superseded holds the ETags that our writes replaced, and when. A read that shows one lags.
	superseded map[string]time.Time
	// busy is true while AKS runs an operation on the pool.
	busy bool
	// revised is when the pool's ETag or busy state last changed.
	revised time.Time

	// sizeRead is the resource's own GET. Most sizes come with the list of all of them instead.
	sizeRead, instancesRead readState
	// sizeTick is the tick of the read that gave the size. A slower one that began before it is stale.
	sizeTick uint64
	// listTook is how long the last good list of instances took.
	listTook time.Duration
	// listJitter shortens the life of the present list of instances, to spread the calls.
	listJitter time.Duration
	// resizedAt and resizedTo are those of our last resize that Azure has answered.
	resizedAt time.Time
	resizedTo int
	// hasUnlistedNodes is set while the cluster has a node of the scale set that matches none of its VMs.
	hasUnlistedNodes bool
	// lastChange paces the reads of a changing resource.
	lastChange time.Time
	// unconfirmedWrite is the error of a write that may have been accepted, until fresh reads settle it.
	unconfirmedWrite *cloud.Error
	// Those reads may lag, so the resource counts as changing until watchUntil.
	watchUntil time.Time

	// writeLock admits one writer at a time. It is a channel so that the wait can be cancelled.
	writeLock chan struct{}
	writing   bool
	// writeTick is the tick of the last write. A read that began before it is thrown away.
	writeTick uint64
	// operations is how many accepted writes are being polled, and quietSince when one last ended.
	operations int
	quietSince time.Time
}

func newResource(name string, list *resourceList) *armResource {
	return &armResource{name: name, list: list, states: map[string]*nodeGroupState{}, superseded: map[string]time.Time{}, writeLock: make(chan struct{}, 1)}
}

func (r *armResource) found() bool { return !r.missing && r.doc != nil }

func (r *armResource) owns(vm backend.Instance) bool { return strings.EqualFold(vm.Resource, r.name) }

// hasRecentGet reports whether the resource's own GET is recent enough to do without the list of all.
func (r *armResource) hasRecentGet(now time.Time) bool { return now.Sub(r.sizeRead.at) < maxStaleness }

func (r *armResource) stateOf(size string) *nodeGroupState {
	size = strings.ToLower(size)
	if r.states[size] == nil {
		r.states[size] = &nodeGroupState{deletes: map[identity]deletion{}, powerChanges: map[identity]*powerChange{}, listed: !r.instancesRead.at.IsZero()}
	}
	return r.states[size]
}

func (r *armResource) anyState(test func(*nodeGroupState) bool) bool {
	return slices.ContainsFunc(lo.Values(r.states), test)
}

// changing reports whether the resource should be read more often than an idle one.
func (r *armResource) changing() bool {
	return r.operations > 0 || r.busy || r.unconfirmedWrite != nil || r.instancesRead.at.Before(r.watchUntil) ||
		r.anyState(func(s *nodeGroupState) bool { return s.changing() || len(s.deletes)+len(s.powerChanges) > 0 })
}

// readInterval is the time between reads of a changing resource. It grows while nothing happens, so
// that a VM that is stuck costs little.
func (r *armResource) readInterval(now time.Time) time.Duration {
	return max(2*time.Second, now.Sub(r.lastChange)/10)
}

func (r *armResource) lags(etag string, now time.Time) bool {
	replaced, ok := r.superseded[etag]
	return ok && now.Sub(replaced) < settleTime
}

// isOlder reports whether the document is from before the one that is known. A scale set's ETag is a
// counter, although Azure does not promise that, so the doubt lasts only a while.
func (r *armResource) isOlder(doc *backend.Resource, now time.Time) bool {
	theirs, theirErr := strconv.Atoi(strings.Trim(doc.ETag, `"`))
	ours, ourErr := strconv.Atoi(strings.Trim(r.etag, `"`))
	return theirErr == nil && ourErr == nil && theirs < ours && r.found() && doc.UniqueID == r.doc.UniqueID && now.Sub(r.observed) < settleTime
}

// etagIsRefused reports whether reads still show an ETag with which a write has just failed.
func (r *armResource) etagIsRefused(now time.Time) bool {
	return r.etag == r.refusedETag && now.Sub(r.refusedAt) < settleTime
}

// supersede records an accepted resize, whose answer carried the new ETag.
func (r *armResource) supersede(etag string, now time.Time) {
	maps.DeleteFunc(r.superseded, func(old string, _ time.Time) bool { return !r.lags(old, now) })
	if etag != r.etag || etag == "" {
		r.superseded[r.etag] = now
	}
	if etag != "" {
		r.etag, r.observed = etag, now
	}
}

// observe takes what a read showed. doc is nil if the resource was not there.
func (r *armResource) observe(doc *backend.Resource, now time.Time) {
	if doc == nil {
		r.missing = true
		return
	}
	if r.isOlder(doc, now) || r.lags(doc.ETag, now) && (!doc.ExactCount || doc.Requested[""] < r.stateOf("").capacity) {
		return
	}
	if r.missing {
		r.missing, r.instancesRead = false, readState{}
	}
	// One VM may have replaced another, which leaves the count as it was.
	r.instancesRead.wanted = r.instancesRead.wanted || doc.ETag != r.etag || r.operations > 0 && r.doc != nil && r.isUpdating() && doc.Succeeded
	if doc.ExactCount {
		r.setCapacity(r.stateOf(""), doc.Requested[""], now)
	} else {
		r.observeProfiles(doc, now)
	}
	r.doc, r.etag, r.busy, r.observed = doc, doc.ETag, doc.Busy, now
}

// observeProfiles estimates capacities from counts that are not exact: AKS may leave that of a scale
// profile alone when a VM is deleted or evicted. It is believed only while VMs may be on their way.
func (r *armResource) observeProfiles(doc *backend.Resource, now time.Time) {
	if r.doc == nil || doc.ETag != r.etag || doc.Busy != r.busy {
		r.revised, r.lastChange = now, now
	}
	for size := range doc.Requested {
		r.stateOf(size)
	}
	arriving := doc.Busy && !r.anyState(func(s *nodeGroupState) bool { return s.deleting > 0 }) || len(doc.Existing) == 0 && !doc.Failed && now.Sub(r.revised) < settleTime
	for size, s := range r.states {
		r.setCapacity(s, max(doc.Existing[size], lo.Ternary(arriving, doc.Requested[size], 0)), now)
		s.profile.observe(doc.Requested[size], doc.Existing[size], len(doc.Existing) > 0 && !doc.Busy)
		s.profile.reconcile(s.live, s.upcoming)
	}
}

func (r *armResource) setCapacity(s *nodeGroupState, capacity int, now time.Time) {
	if capacity = max(capacity, 0); capacity != s.capacity {
		if capacity < s.capacity && s.resizes > 0 && s.heldTarget == 0 && s.deleting+s.recentlyDeleted == 0 {
			s.heldTarget, s.heldUntil = s.target(), now.Add(arm.PollDelay)
		}
		s.capacity, r.lastChange, r.instancesRead.wanted = capacity, now, true
	}
}

// observeInstances takes a list that began at the given time, which may hold other resources' VMs too.
func (r *armResource) observeInstances(listed []backend.Instance, began time.Time, cfg *config.Config) {
	bySize := map[string][]instance{}
	for _, vm := range listed {
		if r.owns(vm) {
			r.stateOf(vm.VMSize)
			bySize[vm.VMSize] = append(bySize[vm.VMSize], instance{Instance: vm})
		}
	}
	for size, s := range r.states {
		if s.observe(bySize[size], cfg) {
			r.lastChange = began
		}
		s.settle(began)
		if r.operations == 0 && began.Sub(r.quietSince) >= settleTime {
			s.upcoming = 0
		}
		s.profile.vacant = len(bySize) == 0 && r.doc != nil && r.doc.Succeeded
		s.profile.reconcile(s.live, s.upcoming)
	}
	r.instancesRead.succeed(began)
}
