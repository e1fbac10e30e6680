package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// localTime names the zone, since the question is usually about a time in someone's alert.
func localTime(t time.Time) string { return t.Local().Format("Jan _2 15:04:05 MST") }

// Deed words an action without its cause.
func Deed(action answer.Action) string {
	nodes := Some(action.Nodes)
	switch action.Kind {
	case answer.ScaleUp:
		return "grow " + action.Group + lo.Ternary(action.To > 0, fmt.Sprintf(" from %d to %d", action.From, action.To), "")
	case answer.RemoveNode:
		return "remove " + nodes
	case answer.DeallocateNode:
		return "deallocate " + nodes
	case answer.DeleteInstance:
		return "delete VM " + nodes
	case answer.ReplaceNodes:
		return "replace " + nodes
	}
	return string(action.Kind) + " " + nodes
}

// Outcome words what came of an action.
func Outcome(action answer.Action) string {
	if action.Repeats > 0 {
		return fmt.Sprintf("failed %d times", action.Repeats+1)
	}
	return lo.Ternary(action.Outcome == answer.UnderWay, "under way", strings.ToLower(string(action.Outcome)))
}

func actionRows(actions []answer.Action) [][]string {
	rows := [][]string{{"TIME", "ACTION", "OUTCOME", "WHY"}}
	for _, action := range actions {
		rows = append(rows, []string{localTime(action.Time), Deed(action), Outcome(action), action.Cause})
		if len(action.Evicted) > 0 {
			rows = append(rows, []string{"", "", "", "evicted pods of " + strings.Join(action.Evicted, ", ")})
		}
		if action.Error != "" {
			rows = append(rows, []string{"", "", "", "error: " + action.Error})
		}
	}
	return rows
}

// History lists actions with their causes and outcomes, in local time.
func History(actions []answer.Action) string {
	var p page
	p.table("", actionRows(actions))
	return p.String()
}

// Tally sums a dry run up in one line.
func Tally(tally answer.Tally) string {
	return fmt.Sprintf("Dry run: agreed %d, differed %d, open %d", tally.Of(answer.Agreed), tally.Of(answer.Differed), tally.Of(answer.Open))
}

// Verdict says where a dry run and the other autoscaler agreed, and gives the dry run's reason wherever they did not.
func Verdict(verdict *answer.Verdict) string {
	p := &page{plan: &plan.Plan{}}
	p.heading("Tideline's dry run, compared with what has happened to the cluster since " + localTime(verdict.Since))
	counts := func(kind string, count map[answer.Result]int) []string {
		return []string{kind, fmt.Sprint(count[answer.Agreed]), fmt.Sprint(count[answer.Differed]), fmt.Sprint(count[answer.Open])}
	}
	p.table("  ", [][]string{{"", "AGREED", "DIFFERED", "OPEN"}, counts("Scale-ups", verdict.Tally.ScaleUps), counts("Removals", verdict.Tally.Removals)})
	list := func(heading string, result answer.Result, limit int) {
		rows := [][]string{{"TIME", "SUBJECT", "TIDELINE", "THE OTHER", "TIDELINE'S REASON"}}
		matching := slices.DeleteFunc(slices.Clone(verdict.Comparisons), func(c answer.Comparison) bool { return c.Result != result })
		for _, c := range lo.Subset(matching, -limit, uint(limit)) {
			subject, deed := "group "+c.Group, func(nodes int) string { return "add " + Count(nodes, "node") }
			if c.Kind != answer.ScaleUp {
				subject, deed = "node "+c.Node, func(nodes int) string { return lo.Ternary(nodes > 0, "remove", "keep") }
			}
			rows = append(rows, []string{localTime(c.Time), subject, deed(c.Ours), deed(c.Theirs), c.Reason})
		}
		if len(rows) > 1 {
			p.section(heading, rows)
		}
	}
	list("Where they differed", answer.Differed, len(verdict.Comparisons))
	list("Where one may still follow the other", answer.Open, len(verdict.Comparisons))
	list("Where they agreed most recently", answer.Agreed, maxInStatus)
	if len(verdict.Comparisons) == 0 {
		p.heading("Neither has wanted to add or remove a node yet.")
	}
	return p.String()
}
