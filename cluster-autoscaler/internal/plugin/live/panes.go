package live

import (
	"cmp"
	"fmt"
	"slices"

	"charm.land/lipgloss/v2"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

const (
	groupsPane = iota
	nodesPane
	pendingPane
	actionsPane
	paneCount
)

// pane is a list of which only some rows may show.
type pane struct {
	title string
	rows  int
	row   func(int) string
}

func (s *Screen) panes() [paneCount]pane {
	return [...]pane{s.groups(), s.nodes(), s.pending(), s.actions()}
}

func (s *Screen) money(amount cloud.Money) string {
	if s.Status.Cost == nil {
		return ""
	}
	return text(plain, "%9s ", lo.Ternary(amount > 0, render.Money(amount, s.Status.Cost.Currency)+"/h", "-"))
}

// busyFirst keeps what changes in sight when a pane is too short for all.
func busyFirst[T any](items []T, isBusy func(T) bool) []T {
	return slices.Concat(lo.FilterReject(items, func(item T, _ int) bool { return isBusy(item) }))
}

func (s *Screen) groups() pane {
	groups := busyFirst(s.Status.Groups, func(g plan.NodeGroupStatus) bool { return render.Activity(g) != "" })
	width := widest(groups, s.Width/3, func(g plan.NodeGroupStatus) string { return g.ID })
	return pane{"Groups: size, limits and cost", len(groups), func(i int) string {
		g := groups[i]
		activity := text(yellow, "%s", render.Activity(g))
		if g.Blocked != nil {
			activity = text(red, "%s: %s", render.Activity(g), render.Facts(g.Blocked))
		}
		return column(g.ID, width) + bar(lo.Ternary(g.Target >= g.Max && g.Max > g.Min, yellow, cyan), float64(g.Target)/float64(max(g.Max, 1)), 10) +
			text(bold, " %4d", g.Target) + text(faint, " %-9s", fmt.Sprintf("(%d-%d)", g.Min, g.Max)) + s.money(g.CostPerHour) + activity
	}}
}

func nodeState(node answer.Node) (string, lipgloss.Style) {
	switch {
	case node.State == plan.Deleting || node.Code == why.BeingRemoved || node.Unneeded && node.Why == "":
		return "leaving", red
	case node.State != plan.Ready:
		return lo.SnakeCase(string(node.State)), lo.Ternary(node.State == plan.Unready, red, yellow)
	case node.Unneeded:
		return "unneeded", yellow
	}
	return "", green
}

func (s *Screen) nodes() pane {
	// Of the nodes at rest, those that waste the most come first.
	nodes := slices.SortedStableFunc(slices.Values(s.Status.Nodes), func(a, b answer.Node) int {
		waste := func(node answer.Node) float64 {
			return lo.Ternary(node.Group == "", -1, (1-node.Utilization)*float64(max(node.CostPerHour, 1)))
		}
		return cmp.Compare(waste(b), waste(a))
	})
	nodes = busyFirst(nodes, func(node answer.Node) bool {
		return node.State != plan.Ready || node.Unneeded || node.Code == why.BeingRemoved
	})
	width, dearest := widest(nodes, s.Width/3, func(node answer.Node) string { return node.Name }), cloud.Money(1)
	for _, node := range nodes {
		dearest = max(dearest, node.CostPerHour)
	}
	return pane{lo.Ternary(s.Status.Cost == nil, "Nodes: use", "Nodes: use and cost"), len(nodes), func(i int) string {
		node := nodes[i]
		state, style := nodeState(node)
		line := column(node.Name, width) + bar(style, node.Utilization, 10) + text(plain, " %3.0f%% ", 100*node.Utilization)
		if s.Status.Cost != nil {
			line += bar(blue, float64(node.CostPerHour)/float64(dearest), 5) + s.money(node.CostPerHour)
		}
		if state != "" {
			line += text(style, "%s ", state)
		}
		return line + text(faint, "%s", lo.Ternary(node.Code == why.UtilizationTooHigh || state == "leaving", "", node.Why))
	}}
}

func (s *Screen) pending() pane {
	type row struct {
		answer.Workload
		isReason bool
	}
	var rows []row
	for _, workload := range s.Status.Pending {
		if rows = append(rows, row{workload, false}); workload.Reason != nil {
			rows = append(rows, row{workload, true})
		}
	}
	return pane{"Pending", len(rows), func(i int) string {
		if rows[i].isReason {
			return text(faint, "  %s", render.Obstacle(rows[i].Workload))
		}
		return text(plain, "%s: ", rows[i].Name) + text(lo.Ternary(rows[i].Status == plan.NotTriggerScaleUp, red, yellow), "%d %s", rows[i].Pods, rows[i].Outcome)
	}}
}

func (s *Screen) actions() pane {
	newestFirst := slices.Clone(s.Status.Actions)
	slices.Reverse(newestFirst)
	actions := busyFirst(newestFirst, func(action answer.Action) bool { return action.Outcome == answer.UnderWay })
	return pane{"Actions", len(actions), func(i int) string {
		action := actions[i]
		style := lo.ValueOr(map[answer.Outcome]lipgloss.Style{answer.UnderWay: yellow, answer.Done: green}, action.Outcome, red)
		return text(faint, "%s ", action.Time.Local().Format("15:04:05")) + text(plain, "%s ", render.Deed(action)) +
			text(style, "%s ", render.Outcome(action)) + text(faint, "%s", cmp.Or(action.Error, action.Cause))
	}}
}
