package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

// screen keeps a table up to date on a terminal, and elsewhere prints a line for each change.
type screen struct {
	out io.Writer
	// width is the terminal's, or 0.
	width   int
	started time.Time
	rows    []row
	writes  int
	// drawn is the number of lines of the table that is on the screen.
	drawn int
	// caption is the foot of the live view.
	caption atomic.Pointer[string]
}

func newScreen() *screen {
	s := &screen{out: os.Stdout, started: time.Now()}
	if width, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && os.Getenv("TERM") != "dumb" {
		s.width = width
	}
	return s
}

func (s *screen) write(text string) { _, _ = io.WriteString(s.out, text) }

func (s *screen) erase() {
	if s.drawn > 0 {
		s.write(fmt.Sprintf("\x1b[%dA\x1b[J", s.drawn))
		s.drawn = 0
	}
}

// say prints a line that stays above the table.
func (s *screen) say(format string, args ...any) {
	s.erase()
	s.write(fmt.Sprintf("%3.0fs  %s\n", time.Since(s.started).Seconds(), fmt.Sprintf(format, args...)))
}

// keep leaves the table as it is, and goes on below it.
func (s *screen) keep() {
	s.drawn, s.rows = 0, nil
	s.write("\n")
}

func (s *screen) show(rows []row, writes []armsim.Write) {
	for _, write := range writes[s.writes:] {
		if len(write.Deleted) > 0 {
			s.say("Azure: delete %d of %s", len(write.Deleted), write.Group)
		} else {
			s.say("Azure: resize %s from %d to %d", write.Group, write.From, write.To)
		}
	}
	s.writes = len(writes)
	if s.width == 0 {
		for i, r := range rows {
			if s.rows != nil && r != s.rows[i] {
				s.say("%s: nodes %d booting, %d ready, %d leaving; pods %d running, %d pending", r.id, r.booting, r.ready, r.deleting, r.running, r.pending)
			}
		}
	} else if s.drawn == 0 || !slices.Equal(rows, s.rows) {
		s.draw(rows)
	}
	s.rows = rows
}

func (s *screen) draw(rows []row) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nGROUP\tKIND\tRUNNING\tPENDING\tNODES")
	for _, r := range rows {
		if r.about != "" || r.pending > 0 {
			bar := strings.Repeat("#", r.ready) + strings.Repeat("+", r.booting) + strings.Repeat("-", r.deleting)
			_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d %s\n", r.id, r.about, r.running, r.pending, r.instances(), bar)
		}
	}
	_ = table.Flush()
	text.WriteString("(# ready, + booting, - leaving)\n")
	s.erase()
	for line := range strings.Lines(text.String()) {
		// A line that wrapped would throw off the next erase.
		s.write(line[:min(len(line)-1, s.width-1)] + "\n")
		s.drawn++
	}
}
