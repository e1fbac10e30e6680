// Package why holds the reasons that every decision carries.
package why

import (
	"fmt"
	"runtime/debug"
	"time"
)

// Reason says why something is not done, and what would change that.
type Reason struct {
	// Code is stable and meant for programs.
	Code    string `json:"code"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Until is when the reason lapses by itself, if it does.
	Until time.Time `json:"until,omitzero"`
}

// Because returns a reason with a formatted message.
func Because(code, format string, args ...any) *Reason {
	return &Reason{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithFix sets what the operator can change.
func (r *Reason) WithFix(format string, args ...any) *Reason {
	r.Fix = fmt.Sprintf(format, args...)
	return r
}

// WithUntil sets when the reason lapses.
func (r *Reason) WithUntil(t time.Time) *Reason {
	r.Until = t
	return r
}

func (r *Reason) String() string {
	text := r.Message
	if !r.Until.IsZero() {
		text += " until " + r.Until.UTC().Format(time.RFC3339)
	}
	if r.Fix != "" {
		text += "; " + r.Fix
	}
	return text
}

// Notice is something that an operator should hear of, although no action follows from it.
type Notice struct {
	// Reason is the reason of the Warning event that reports it.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// InternalError is the code of an object that was set aside after a panic.
const InternalError = "InternalError"

// Panic is a panic that was contained.
type Panic struct {
	Subject string `json:"subject"`
	Value   string `json:"value"`
	Stack   string `json:"-"`
}

// Journal collects what one decision has to report besides its plan.
type Journal struct {
	Notices []Notice `json:"notices,omitempty"`
	Panics  []Panic  `json:"panics,omitempty"`
}

// Warn adds a notice.
func (j *Journal) Warn(reason, format string, args ...any) {
	j.Notices = append(j.Notices, Notice{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// Guard runs judge. If that panics, it returns the reason to set the subject aside, so that
// one odd object cannot stop decisions about the others.
func (j *Journal) Guard(kind, name string, judge func()) (setAside *Reason) {
	defer func() {
		if value := recover(); value != nil {
			j.Panics = append(j.Panics, Panic{Subject: kind + " " + name, Value: fmt.Sprint(value), Stack: string(debug.Stack())})
			setAside = Because(InternalError, "set aside after an internal error: %v", value).
				WithFix("report this, with the stack trace from the log")
		}
	}()
	judge()
	return nil
}
