package providerserver

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const placeholderPrefix = "tideline://unfilled/"

// nodeGroupState is what the client has been told about a node group beyond what Azure shows.
type nodeGroupState struct {
	// increase is the latest one, which may still be on its way to Azure.
	increase *increase
	// deleting holds the keys of instances whose delete Azure has not accepted yet. deletedAt
	// holds those for which it has, with the time.
	deleting  map[string]bool
	deletedAt map[string]time.Time
	// rejectedDelete is the latest delete that failed after its call had been answered.
	rejectedDelete *cloud.Failure

	placeholders []placeholder
	serial       int
	seenFailure  *cloud.Failure
	errorText    string
}

type increase struct {
	cloud.Increase
	at      time.Time
	done    chan struct{}
	pending bool
	err     error
	// answered is set once a caller has been told that it succeeded, and seen once the client
	// has read the size since.
	answered, seen bool
	// cleanedUp is set once the client has deleted failed VMs, which can be listed before a poll tells of the failure.
	cleanedUp bool
}

// placeholder stands for a VM that was requested and will not come. The protocol can report a
// late failure only as the error of an instance, and Azure does not always leave one.
type placeholder struct {
	id  string
	err *cloud.Error
	at  time.Time
}

func (state *nodeGroupState) addPlaceholders(nodeGroup string, count int, err *cloud.Error, now time.Time) {
	for range count {
		state.serial++
		state.placeholders = append(state.placeholders, placeholder{fmt.Sprintf("%s%d/%s", placeholderPrefix, state.serial, nodeGroup), err, now})
	}
}

// requestedSize is the node group's size in Azure once the pending increase is through.
func (state *nodeGroupState) requestedSize(g cloud.NodeGroup) int {
	if state.increase != nil && state.increase.pending {
		return max(g.Target, state.increase.To)
	}
	return g.Target
}

// sizeAfterDeletes is the size once the pending deletes are through as well.
func (state *nodeGroupState) sizeAfterDeletes(g cloud.NodeGroup) int {
	return state.requestedSize(g) - lo.CountBy(g.Instances, func(i cloud.Instance) bool { return i.State != cloud.Deleting && state.isDeleting(i) })
}

// isDeleting reports whether a delete of the instance is under way, in Azure or still here.
func (state *nodeGroupState) isDeleting(i cloud.Instance) bool {
	return i.State == cloud.Deleting || len(state.deleting) > 0 && state.deleting[cloud.Key(i.ProviderID)]
}

func (state *nodeGroupState) target(g cloud.NodeGroup) int {
	return state.sizeAfterDeletes(g) + len(state.placeholders)
}

// listLag is how long the list of instances may still be older than a failed operation.
const listLag = 10 * time.Second

// listShowsFailure reports whether the list of instances is recent enough to show what a failed increase left
// behind. Otherwise a placeholder could be added for a VM that is listed as failed later, and be deleted in its
// place.
func listShowsFailure(g cloud.NodeGroup, now time.Time) bool {
	settled := lo.CountBy(g.Instances, func(i cloud.Instance) bool { return i.State != cloud.Creating && i.State != cloud.Deleting })
	return settled >= g.Target || now.Sub(g.IncreaseFailure.At) >= listLag
}

// sync makes a new failure visible, and forgets what is old.
func (state *nodeGroupState) sync(g cloud.NodeGroup, now time.Time) {
	if g.IncreaseFailure != nil && g.IncreaseFailure != state.seenFailure && listShowsFailure(g, now) {
		state.seenFailure = g.IncreaseFailure
		if !lo.FromPtr(state.increase).cleanedUp && !slices.ContainsFunc(g.Instances, func(i cloud.Instance) bool { return i.State == cloud.Failed }) {
			missing := 1
			if state.increase != nil && !state.increase.pending {
				missing = max(missing, state.increase.To-state.target(g))
			}
			state.addPlaceholders(g.ID, missing, g.IncreaseFailure.Err, now)
		}
	}
	state.placeholders = slices.DeleteFunc(state.placeholders, func(p placeholder) bool { return now.Sub(p.at) >= retention })
	maps.DeleteFunc(state.deletedAt, func(_ string, at time.Time) bool { return now.Sub(at) >= retention })
}
