package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/apimachinery/pkg/util/duration"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Money gives an amount for an hour, such as $0.192.
func Money(amount cloud.Money, currency string) string {
	return inCurrency("%.3f", amount.Units(), currency)
}

// Monthly gives what an amount for an hour comes to in a month.
func Monthly(perHour cloud.Money, currency string) string {
	return inCurrency("%.0f", perHour.Units()*plan.HoursPerMonth, currency)
}

func inCurrency(format string, units float64, currency string) string {
	number := message.NewPrinter(language.English).Sprintf(format, units)
	return lo.Ternary(currency == "USD", "$"+number, strings.TrimSpace(number+" "+currency))
}

// Added names a replacement's new nodes.
func Added(nodes map[string]int) string {
	if len(nodes) == 0 {
		return "no new node"
	}
	return strings.Join(lo.Map(slices.Sorted(maps.Keys(nodes)), func(group string, _ int) string { return fmt.Sprintf("%d of %s", nodes[group], group) }), " and ")
}

func (p *page) replacements() {
	if p.plan.Replacements == nil {
		return
	} else if len(p.plan.Replacements) == 0 {
		p.heading("No node is worth replacing.")
		return
	}
	p.heading("Nodes to replace")
	rows := [][]string{{"NODES", "WITH", "SAVES A MONTH", "WHEN"}}
	var fixes []string
	for _, r := range p.plan.Replacements {
		when := p.when(r.WaitsFor)
		if r.Phase != checkpoint.Planned {
			when = lo.Ternary(r.Phase == checkpoint.Draining, "now: draining", "now: scaling up")
		}
		rows = append(rows, []string{strings.Join(r.Remove, ", "), Added(r.Add), Monthly(r.SavesPerHour, lo.FromPtr(p.plan.Cost).Currency), when})
		fixes = append(fixes, lo.FromPtr(r.WaitsFor).Fix)
	}
	p.table("  ", rows)
	p.fixes(fixes)
}

func (p *page) isReplaced(node *plan.NodeOutcome) bool {
	return slices.ContainsFunc(p.plan.Replacements, func(r plan.Replacement) bool { return slices.Contains(r.Remove, node.Name) })
}

func (p *page) cost() {
	cost := p.plan.Cost
	if cost == nil {
		return
	}
	p.heading("Cost of the VMs")
	p.table("  ", [][]string{
		{"", "AN HOUR", "A MONTH"},
		{"Now", Money(cost.Before, cost.Currency), Monthly(cost.Before, cost.Currency)},
		{"After this plan", Money(cost.After, cost.Currency), Monthly(cost.After, cost.Currency)},
	})
	if len(cost.Unpriced) > 0 {
		p.line("  These groups have no price, and are left out: %s", strings.Join(cost.Unpriced, ", "))
	}
	if age := p.plan.Time.Sub(cost.Fetched); !cost.Fetched.IsZero() && age > time.Hour {
		p.line("  The oldest price was listed %s ago.", duration.HumanDuration(age))
	}
	if len(cost.Blockers) > 0 {
		p.heading("What keeps nodes that could go")
	}
	for _, blocker := range cost.Blockers {
		nodes := fmt.Sprint(len(blocker.Nodes), lo.Ternary(len(blocker.Nodes) == 1, " node", " nodes"))
		p.line("  %s keeps %s: %s a month", lo.Capitalize(blocker.Name[:1])+blocker.Name[1:], nodes, Monthly(blocker.PerHour, cost.Currency))
		p.line("    > %s", blocker.Fix)
	}
}
