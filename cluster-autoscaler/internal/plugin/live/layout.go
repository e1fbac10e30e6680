package live

import (
	"fmt"
	"math"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/report/render"
)

// The terminal's own sixteen colours suit both a dark and a light one.
var (
	plain  = lipgloss.NewStyle()
	bold   = plain.Bold(true)
	faint  = plain.Foreground(lipgloss.BrightBlack)
	green  = plain.Foreground(lipgloss.Green)
	yellow = plain.Foreground(lipgloss.Yellow)
	red    = plain.Foreground(lipgloss.Red)
	cyan   = plain.Foreground(lipgloss.Cyan)
	blue   = plain.Foreground(lipgloss.Blue)
)

// text is the only way for words from the cluster onto the screen.
func text(style lipgloss.Style, format string, args ...any) string {
	return style.Render(render.Printable(fmt.Sprintf(format, args...)))
}

// column cuts a name at its start, since node names differ at their ends.
func column(name string, width int) string {
	name = render.Printable(name)
	if over := ansi.StringWidth(name) - width; over > 0 {
		name = ansi.TruncateLeft(name, over+1, "…")
	}
	return name + strings.Repeat(" ", max(width-ansi.StringWidth(name), 0)+1)
}

func widest[T any](items []T, limit int, name func(T) string) (width int) {
	for _, item := range items {
		width = max(width, ansi.StringWidth(name(item)))
	}
	return min(width, limit)
}

func bar(style lipgloss.Style, share float64, width int) string {
	filled := 0
	if share > 0 {
		filled = min(max(int(math.Round(share*float64(width))), 1), width)
	}
	return style.Render(strings.Repeat("█", filled)) + faint.Render(strings.Repeat("░", width-filled))
}

// heights shares the lines out a row at a time, so that a short pane leaves its room to the others.
func (s *Screen) heights(panes [paneCount]pane) (heights [paneCount]int) {
	free := s.Height - 2 - lo.Ternary(s.zoomed, 1, paneCount) - lo.Ternary(s.alert() == "", 0, 1)
	if s.zoomed {
		heights[s.focus] = max(free, 0)
		return heights
	}
	for given := true; given; {
		given = false
		for _, i := range []int{groupsPane, nodesPane, pendingPane, actionsPane, nodesPane} {
			if free > 0 && heights[i] < max(panes[i].rows, 1) {
				heights[i], free, given = heights[i]+1, free-1, true
			}
		}
	}
	return heights
}

func (s *Screen) alert() string {
	switch status := s.Status; {
	case s.problem != nil:
		return text(red, "No answer since %s: %v", status.Time.Local().Format("15:04:05"), s.problem)
	case status.Halted != nil:
		return text(red, "Nothing is scaled: %s", render.Facts(status.Halted))
	case status.Tally != nil:
		return text(yellow, "%s", render.Tally(*status.Tally))
	}
	return ""
}

// Render draws the screen. It styles only the rows that show, however many nodes there are.
func (s *Screen) Render() string {
	lines := lo.Compact([]string{text(bold, "Tideline  ") + text(plain, "%s", render.Headline(s.Status)), s.alert()})
	panes := s.panes()
	for i, height := range s.heights(panes) {
		if s.zoomed && i != s.focus {
			continue
		}
		p := panes[i]
		s.offsets[i] = max(min(s.offsets[i], p.rows-height), 0)
		first, last, title := s.offsets[i], min(s.offsets[i]+height, p.rows), p.title
		if last-first < p.rows {
			title += fmt.Sprintf(", %d-%d of %d", first+1, last, p.rows)
		}
		lines = append(lines, text(lo.Ternary(i == s.focus, cyan.Bold(true), bold), "%s ", title)+faint.Render(strings.Repeat("─", max(s.Width-len(title)-1, 0))))
		for row := first; row < last; row++ {
			lines = append(lines, p.row(row))
		}
		if p.rows == 0 && height > 0 {
			lines = append(lines, faint.Render("none"))
		}
	}
	lines = append(lines, make([]string, max(s.Height-1-len(lines), 0))...)
	foot := text(faint, "tab next pane   ↑ ↓ scroll   enter zoom   q quit")
	if s.caption != "" {
		foot = text(cyan, "%s", s.caption)
	}
	lines = lo.Slice(append(lines, foot), 0, s.Height)
	return strings.Join(lo.Map(lines, func(line string, _ int) string { return ansi.Truncate(line, s.Width, "…") }), "\n")
}
