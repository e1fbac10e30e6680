package policy

import (
	"errors"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Consolidation says when nodes are replaced by cheaper ones.
type Consolidation struct {
	Enabled bool `json:"enabled,omitempty"`
	// MinSaving and Budget are percentages.
	MinSaving float64 `json:"minSaving"`
	Budget    float64 `json:"budget"`
	// QuietHours are in the form that ParseQuietHours reads.
	QuietHours []string      `json:"quietHours,omitempty"`
	Backoff    time.Duration `json:"backoff"`
}

// QuietHours are times that begin on a schedule.
type QuietHours struct {
	schedule cron.Schedule
	length   time.Duration
}

// ParseQuietHours reads a cron schedule in UTC that is followed by a duration.
func ParseQuietHours(text string) (q QuietHours, err error) {
	fields := strings.Fields(text)
	last := max(len(fields)-1, 0)
	if q.length, err = time.ParseDuration(strings.Join(fields[last:], "")); err != nil || q.length <= 0 {
		return q, errors.New("it must end in a duration")
	}
	if q.schedule, err = cron.ParseStandard("CRON_TZ=UTC " + strings.Join(fields[:last], " ")); err != nil {
		return q, err
	}
	if _, onTheClock := q.schedule.(*cron.SpecSchedule); !onTheClock || q.schedule.Next(time.Unix(0, 0)).IsZero() {
		return q, errors.New("its schedule names no time of day that ever comes")
	}
	return q, nil
}

// End returns when the quiet hours end that include now, or the zero time if none do.
func (q QuietHours) End(now time.Time) time.Time {
	if began := q.schedule.Next(now.Add(-q.length)); !began.IsZero() && !began.After(now) {
		return began.Add(q.length)
	}
	return time.Time{}
}
