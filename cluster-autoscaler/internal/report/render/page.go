// Package render turns a plan into text for a terminal.
package render

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/duration"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// page is text for a terminal.
type page struct {
	bytes.Buffer
	plan *plan.Plan
}

func (p *page) line(format string, args ...any) {
	p.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) heading(title string) {
	if p.Len() > 0 {
		p.WriteString("\n")
	}
	p.line("%s", title)
}

func (p *page) table(indent string, rows [][]string) {
	var aligned bytes.Buffer
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			// The columns are aligned by counting characters.
			row[i] = norm.NFC.String(Printable(row[i]))
		}
		_, _ = io.WriteString(table, strings.Join(row, "\t")+"\n")
	}
	_ = table.Flush()
	for line := range strings.Lines(aligned.String()) {
		p.line("%s%s", indent, strings.TrimRight(line, " \n"))
	}
}

func (p *page) remaining(until time.Time) string {
	return duration.HumanDuration(until.Sub(p.plan.Time))
}

func (p *page) message(reason *why.Reason) string {
	if reason.Until.IsZero() {
		return Facts(reason)
	}
	return Facts(reason) + " (" + p.remaining(reason.Until) + " more)"
}

// Facts is a reason's message, followed by its detail.
func Facts(reason *why.Reason) string {
	if reason.Detail == "" {
		return reason.Message
	}
	return reason.Message + ": " + reason.Detail
}

// reasonRows gives a reason two rows, so that what to change stands under what is wrong.
func (p *page) reasonRows(reason *why.Reason, subject ...string) [][]string {
	rows := [][]string{append(subject, p.message(reason))}
	if reason.Fix != "" {
		rows = append(rows, append(make([]string, len(subject)), "> "+reason.Fix))
	}
	return rows
}
