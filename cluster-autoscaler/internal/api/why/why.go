// Package why holds the reasons that every decision carries, with all of their codes.
package why

import (
	"fmt"
	"strings"
	"time"
)

// Reason says why something is not done, and what would change that.
type Reason struct {
	// Code is stable and meant for programs.
	Code    string `json:"code"`
	Message string `json:"message"`
	// Detail has the facts behind Message, such as what the pod asks for and what a node has.
	Detail string `json:"detail,omitempty"`
	Fix    string `json:"fix,omitempty"`
	// Until is when the reason lapses by itself, if it does.
	Until time.Time `json:"until,omitzero"`
	// Blocker names what keeps a node, if its operator can lift that. It is the same for all nodes that it keeps.
	Blocker string `json:"-"`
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

// WithBlocker sets what keeps the node.
func (r *Reason) WithBlocker(name string) *Reason {
	r.Blocker = name
	return r
}

// WithUntil sets when the reason lapses.
func (r *Reason) WithUntil(t time.Time) *Reason {
	r.Until = t
	return r
}

func (r *Reason) String() string {
	text := r.Message
	if r.Detail != "" {
		text += " (" + r.Detail + ")"
	}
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

// Panic is a panic that was contained.
type Panic struct {
	Subject string `json:"subject"`
	Value   string `json:"value"`
	Stack   string `json:"-"`
}

// Truncate cuts a message to limit bytes, and marks the cut.
func Truncate(message string, limit int) string {
	const mark = "<truncated>"
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-len(mark)], "") + mark
}
