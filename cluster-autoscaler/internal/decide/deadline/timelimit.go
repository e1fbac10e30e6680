package deadline

import (
	"time"

	"github.com/samber/lo"
)

// TimeLimit bounds one part of a decision in real time. A nil one is never reached.
type TimeLimit struct {
	clock   *Clock
	flag    string
	end     time.Time
	reached bool
}

// StartLimit returns the limit that the flag sets, from now on. It returns nil if that is 0, or if the clock has no stopwatch.
func (c *Clock) StartLimit(flag string, limit time.Duration) *TimeLimit {
	if c.Stopwatch == nil || limit <= 0 {
		return nil
	}
	return &TimeLimit{clock: c, flag: flag, end: c.Stopwatch().Add(limit)}
}

// Reached reports whether time is up. The caller must then leave work out, since the clock notes that it has.
func (l *TimeLimit) Reached() bool {
	if l != nil && !l.reached && !l.clock.Stopwatch().Before(l.end) {
		l.reached, l.clock.limitsReached = true, lo.Union(l.clock.limitsReached, []string{l.flag})
	}
	return l != nil && l.reached
}

// LimitsReached returns the flags whose limits have cut the decision short.
func (c *Clock) LimitsReached() []string { return c.limitsReached }
