package clusterstate

import (
	"maps"
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
)

// Memory is what is remembered of each group, by ID.
type Memory map[string]*GroupMemory

// GroupMemory is what is remembered of one group.
type GroupMemory struct {
	Template template.Memory `json:"template,omitzero"`
	Backoff  Backoff         `json:"backoff,omitzero"`

	// Target is the last that was read or asked for, and Grown when we last raised it.
	Target       int       `json:"target,omitempty"`
	LastIncrease time.Time `json:"grown,omitzero"`
	// StaleUntil is until when a read below Target is taken to be stale.
	StaleUntil time.Time `json:"doubted,omitzero"`
	// Unanswered is true while Azure has neither accepted nor refused that increase, nor shown it.
	Unanswered bool `json:"unanswered,omitempty"`
	// TransientFailures counts the increases in a row that met a fault which may pass.
	TransientFailures int `json:"setbacks,omitempty"`
	// Placeholders is the part of the target that has no machine yet, oldest first.
	Placeholders []Placeholders `json:"unlisted,omitempty"`
	// Unregistered holds the machines that have not been ready nodes since we first saw them.
	Unregistered map[string]UnregisteredInstance `json:"awaited,omitempty"`

	SeenFailure   time.Time `json:"seenFailure,omitzero"`
	RetryDeleteAt time.Time `json:"retryDiscard,omitzero"`
	// Newest is when the newest machine that has been listed was created, by Azure's clock.
	Newest time.Time `json:"newest,omitzero"`
	// UnregisteredDeletions is when machines were given up that we did not see being created.
	UnregisteredDeletions []time.Time `json:"unregisteredDeletions,omitempty"`
	// Missing is since when the group has not been among the provider's.
	Missing time.Time `json:"missing,omitzero"`
}

// Placeholders is capacity that was asked for at one time.
type Placeholders struct {
	Count int       `json:"count"`
	Since time.Time `json:"since"`
	// Failed is when its operation was seen to fail, and Lost is set once it is given up.
	Failed time.Time `json:"failed,omitzero"`
	Lost   bool      `json:"lost,omitempty"`
}

// UnregisteredInstance is the time that a machine has been waited for.
type UnregisteredInstance struct {
	Since time.Time `json:"since"`
	// Reported is set once the machine has been given up on.
	Reported bool `json:"reported,omitempty"`
	// SeenCreated is set if we saw the machine being created, and so know that it never had a node.
	SeenCreated bool `json:"seenCreated,omitempty"`
	// Counted is set once its deletion has been counted in UnregisteredDeletions.
	Counted bool `json:"charged,omitempty"`
}

func (m *Memory) of(id string) *GroupMemory {
	if *m == nil {
		*m = Memory{}
	}
	if (*m)[id] == nil {
		(*m)[id] = &GroupMemory{}
	}
	return (*m)[id]
}

// forgetOthers is patient, because discovery finds no group at all while Azure is unreachable.
func (m *Memory) forgetOthers(groups []*NodeGroup, now time.Time) {
	for _, saved := range *m {
		if saved.Missing.IsZero() {
			saved.Missing = now
		}
	}
	for _, group := range groups {
		group.Memory.Missing = time.Time{}
	}
	maps.DeleteFunc(*m, func(_ string, g *GroupMemory) bool { return !g.Missing.IsZero() && now.Sub(g.Missing) > 3*time.Hour })
}

func (m *GroupMemory) unlisted() (total int) {
	for _, placeholders := range m.Placeholders {
		total += placeholders.Count
	}
	return total
}

// resizeUnlisted takes new machines to fill the oldest slots that were still hoped for.
func (m *GroupMemory) resizeUnlisted(count int, now time.Time) {
	excess := m.unlisted() - count
	if excess < 0 {
		m.Placeholders = append(m.Placeholders, Placeholders{Count: -excess, Since: now})
	}
	for _, lost := range []bool{false, true} {
		for i := range m.Placeholders {
			if placeholders := &m.Placeholders[i]; placeholders.Lost == lost && excess > 0 {
				filled := min(excess, placeholders.Count)
				placeholders.Count, excess = placeholders.Count-filled, excess-filled
			}
		}
	}
	m.Placeholders = slices.DeleteFunc(m.Placeholders, func(placeholders Placeholders) bool { return placeholders.Count == 0 })
}

// DiscardFailed delays the next attempt to delete the group's strays.
func (m *Memory) DiscardFailed(groupID string, now time.Time) {
	m.of(groupID).RetryDeleteAt = now.Add(3 * shortBackoff)
}

// Backoff keeps a group that has failed from being tried again at once.
type Backoff struct {
	Until       time.Time     `json:"until,omitzero"`
	Length      time.Duration `json:"length,omitempty"`
	LastFailure time.Time     `json:"lastFailure,omitzero"`
	Code        string        `json:"code,omitempty"`
	Message     string        `json:"message,omitempty"`
}

// Start begins a backoff. It is twice as long as the last, unless that is still running or is
// long past.
func (b *Backoff) Start(now time.Time, code, message string, policy *policy.Nodes) {
	switch {
	case b.Length == 0 || now.Sub(b.LastFailure) >= policy.BackoffReset:
		b.Length = policy.InitialBackoff
	case now.Sub(b.LastFailure) >= b.Length:
		b.Length = min(2*b.Length, policy.MaxBackoff)
	}
	b.Until, b.LastFailure, b.Code, b.Message = now.Add(b.Length), now, code, message[:min(len(message), 1000)]
}

func (b *Backoff) failedJustNow(now time.Time) bool { return now.Sub(b.LastFailure) < time.Minute }
