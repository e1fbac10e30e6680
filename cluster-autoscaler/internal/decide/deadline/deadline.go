// Package deadline is the only way in which a decision reads the time. It notes the first
// moment at which an answer would differ, so that the loop can sleep until then.
package deadline

import "time"

// Clock is one instant, and the nearest deadline that was found to lie after it.
type Clock struct {
	Now time.Time
	// Stopwatch reads the real time, for the time limits alone. Without it there are none.
	Stopwatch func() time.Time

	next          time.Time
	limitsReached []string
}

// Passed reports whether t has come.
func (c *Clock) Passed(t time.Time) bool {
	if !c.Now.Before(t) {
		return true
	}
	c.DecideAgainAt(t)
	return false
}

// DecideAgainAt notes that the decision does not hold beyond t.
func (c *Clock) DecideAgainAt(t time.Time) {
	if c.next.IsZero() || t.Before(c.next) {
		c.next = t
	}
}

// Elapsed reports whether at least d has gone by since start.
func (c *Clock) Elapsed(start time.Time, d time.Duration) bool { return c.Passed(start.Add(d)) }

// Next returns the nearest deadline still to come, or the zero time.
func (c *Clock) Next() time.Time { return c.next }
