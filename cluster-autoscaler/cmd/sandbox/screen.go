package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

// row is the state of one group. The last row is for pending pods that name no group.
type row struct {
	group
	booting, ready, leaving int
	running, pending        int
}

func (r row) machines() int { return r.booting + r.ready + r.leaving }

func (c *cluster) observe(ctx context.Context) ([]row, error) {
	cached := metav1.ListOptions{ResourceVersion: "0"}
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, cached)
	if err != nil {
		return nil, err
	}
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, cached)
	if err != nil {
		return nil, err
	}
	rows := make([]row, len(groups)+1)
	for i, g := range groups {
		rows[i].group = g
	}
	rows[len(groups)].id = "(any group)"
	find := func(match func(group) bool) *row {
		if i := slices.IndexFunc(groups, match); i >= 0 {
			return &rows[i]
		}
		return &rows[len(groups)]
	}

	byName := map[string]corev1.Node{}
	for _, node := range nodes.Items {
		byName[node.Name] = node
	}
	for _, machine := range c.Azure.Machines() {
		r, node := find(func(g group) bool { return g.id == machine.Group }), byName[machine.Hostname]
		switch {
		case machine.Deleting, slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "ToBeDeletedByClusterAutoscaler" }):
			r.leaving++
		case slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}):
			r.ready++
		default:
			r.booting++
		}
	}
	for _, pod := range pods.Items {
		switch pod.Status.Phase {
		case corev1.PodRunning:
			find(func(g group) bool { return g.role == byName[pod.Spec.NodeName].Labels[roleLabel] }).running++
		case corev1.PodPending:
			find(func(g group) bool { return g.role == pod.Spec.NodeSelector[roleLabel] }).pending++
		}
	}
	return rows, nil
}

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
				s.say("%s: nodes %d booting, %d ready, %d leaving; pods %d running, %d pending", r.id, r.booting, r.ready, r.leaving, r.running, r.pending)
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
			bar := strings.Repeat("#", r.ready) + strings.Repeat("+", r.booting) + strings.Repeat("-", r.leaving)
			_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d %s\n", r.id, r.about, r.running, r.pending, r.machines(), bar)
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
