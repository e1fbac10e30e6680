package providerserver

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const placeholderPrefix = "tideline://unfilled/"

// ledger is what the client has been told about a group beyond what Azure shows.
type ledger struct {
	// increase is the latest one, which may still be on its way to Azure.
	increase *increase
	// leaving holds the keys of instances whose delete Azure has not accepted yet, and gone
	// those for which it has, with the time.
	leaving map[string]bool
	gone    map[string]time.Time
	// refused is the latest delete that failed after its call had been answered.
	refused *cloud.Failure

	placeholders []placeholder
	serial       int
	seenFailure  *cloud.Failure
	trouble      string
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
}

// placeholder stands for a VM that was promised and will not come. The protocol can report a
// late failure only as the error of an instance, and Azure does not always leave one.
type placeholder struct {
	id  string
	err *cloud.Error
	at  time.Time
}

func placeholderGroup(providerID string) (string, bool) {
	rest, ok := strings.CutPrefix(providerID, placeholderPrefix)
	_, group, _ := strings.Cut(rest, "/")
	return group, ok
}

func (l *ledger) addPlaceholders(group string, count int, err *cloud.Error, now time.Time) {
	for range count {
		l.serial++
		l.placeholders = append(l.placeholders, placeholder{fmt.Sprintf("%s%d/%s", placeholderPrefix, l.serial, group), err, now})
	}
}

// bought is the group's size in Azure once the pending increase is through.
func (l *ledger) bought(g cloud.NodeGroup) int {
	if l.increase != nil && l.increase.pending {
		return max(g.Target, l.increase.To)
	}
	return g.Target
}

// staying is the size once the pending deletes are through as well.
func (l *ledger) staying(g cloud.NodeGroup) int {
	size := l.bought(g)
	for i := 0; len(l.leaving) > 0 && i < len(g.Instances); i++ {
		if instance := g.Instances[i]; instance.State != cloud.Deleting && l.leaving[cloud.Key(instance.ProviderID)] {
			size--
		}
	}
	return size
}

func (l *ledger) target(g cloud.NodeGroup) int { return l.staying(g) + len(l.placeholders) }

// listLag is how long the list of instances may be from before an operation's failure.
const listLag = 10 * time.Second

// listShowsFailure reports whether the instances can tell what the group's failed increase has left.
// A placeholder for a VM that turns up as failed would be deleted in its place.
func listShowsFailure(g cloud.NodeGroup, now time.Time) bool {
	expected := g.Target
	for _, instance := range g.Instances {
		if instance.State != cloud.Creating && instance.State != cloud.Deleting {
			expected--
		}
	}
	return expected <= 0 || now.Sub(g.IncreaseFailure.At) >= listLag
}

// catchUp makes a new failure visible, and forgets what is old.
func (l *ledger) catchUp(g cloud.NodeGroup, now time.Time) {
	if g.IncreaseFailure != nil && g.IncreaseFailure != l.seenFailure && listShowsFailure(g, now) {
		l.seenFailure = g.IncreaseFailure
		if !slices.ContainsFunc(g.Instances, func(i cloud.Instance) bool { return i.State == cloud.Failed }) {
			missing := 1
			if l.increase != nil && !l.increase.pending {
				missing = max(missing, l.increase.To-l.target(g))
			}
			l.addPlaceholders(g.ID, missing, g.IncreaseFailure.Err, now)
		}
	}
	l.placeholders = slices.DeleteFunc(l.placeholders, func(p placeholder) bool { return now.Sub(p.at) >= memory })
	maps.DeleteFunc(l.gone, func(_ string, at time.Time) bool { return now.Sub(at) >= memory })
}
