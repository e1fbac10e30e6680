package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/duration"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// page is text for a terminal.
type page struct {
	bytes.Buffer
	plan *plan.Plan
}

// printable keeps names and messages from moving the cursor or breaking a table.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func (p *page) line(format string, args ...any) {
	p.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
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
			row[i] = printable(row[i])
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
		return reason.Message
	}
	return reason.Message + " (" + p.remaining(reason.Until) + " more)"
}

// explained gives a reason two rows, so that what to change stands under what is wrong.
func (p *page) explained(reason *why.Reason, subject ...string) [][]string {
	rows := [][]string{append(subject, p.message(reason))}
	if reason.Fix != "" {
		rows = append(rows, append(make([]string, len(subject)), "> "+reason.Fix))
	}
	return rows
}

func writePlan(w io.Writer, decision *plan.Plan) error {
	p := &page{plan: decision}
	if decision.NotSafeToAutoscale != nil {
		p.heading("Nothing is scaled: " + decision.NotSafeToAutoscale.String())
	}
	p.growth()
	p.removals()
	p.pending()
	p.kept()
	_, err := p.WriteTo(w)
	return err
}

func (p *page) growth() {
	if len(p.plan.ScaleUp) == 0 {
		p.heading("No group grows.")
	} else {
		p.heading("Groups to grow")
		rows := [][]string{{"GROUP", "SIZE", "FROM", "TO", "MAX", "PODS"}}
		for _, up := range p.plan.ScaleUp {
			rows = append(rows, []string{up.Group, p.plan.NodeGroup(up.Group).VMSize, strconv.Itoa(up.From), strconv.Itoa(up.To), strconv.Itoa(up.Max), strconv.Itoa(up.Pods)})
		}
		p.table("  ", rows)
	}
	var blocked [][]string
	for _, group := range p.plan.NodeGroups {
		if group.Blocked != nil {
			blocked = append(blocked, p.explained(group.Blocked, group.ID)...)
		}
	}
	if len(blocked) > 0 {
		p.heading("Groups that cannot grow")
		p.table("  ", blocked)
	}
}

func (p *page) when(node *plan.NodeOutcome) string {
	switch reason := node.Reason; {
	case reason == nil:
		return "now"
	case reason.Until.IsZero():
		return "later: " + reason.Message
	default:
		return "in " + p.remaining(reason.Until) + ": " + reason.Message
	}
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func (p *page) removals() {
	rows := [][]string{{"NODE", "GROUP", "USED", "DRAIN", "WHEN"}}
	var fixes []string
	for _, node := range p.plan.Nodes {
		if node.Unneeded() {
			rows = append(rows, []string{node.Name, node.Group, percent(node.Utilization), map[bool]string{true: "no", false: "yes"}[node.Empty], p.when(node)})
			if node.Reason != nil && node.Reason.Fix != "" && !slices.Contains(fixes, node.Reason.Fix) {
				fixes = append(fixes, node.Reason.Fix)
			}
		}
	}
	for _, stray := range p.plan.InstanceDeletions {
		rows = append(rows, []string{"(machine " + stray.Instance.Name + ")", stray.Group, "-", "no", "now: " + strings.ToLower(string(stray.Cause))})
	}
	if len(rows) == 1 {
		p.heading("No node is unneeded.")
		return
	}
	p.heading("Nodes to remove")
	p.table("  ", rows)
	for _, fix := range fixes {
		p.line("  > %s", fix)
	}
}

// fate is what a pod's outcome comes to, in words that its replicas share.
func fate(pod *plan.PodOutcome) string {
	switch pod.Status {
	case plan.TriggersScaleUp:
		return "on new nodes of " + pod.Group
	case plan.FitsUpcoming:
		return "on nodes of " + pod.Group + " that are starting"
	case plan.FitsExisting:
		return "on nodes that exist"
	case plan.NotTriggerScaleUp:
		return "with no group that can help"
	}
	return "not asking for a node"
}

func (p *page) obstacles(pod *plan.PodOutcome) (rows [][]string) {
	if pod.Reason != nil {
		rows = p.explained(pod.Reason)
	}
	if pod.Status != plan.NotTriggerScaleUp || pod.Reason != nil {
		return rows
	}
	// Groups that would hold the pod come first: they are what to change.
	for _, suits := range []bool{true, false} {
		for _, group := range pod.Groups {
			if group.Suits == suits {
				rows = append(rows, p.explained(group.Reason, group.Group)...)
			}
		}
	}
	return rows
}

func (p *page) pending() {
	type key struct {
		workload, fate, reason string
		groups                 *plan.GroupReason
	}
	var firsts []*plan.PodOutcome
	var counts []int
	index := map[key]int{}
	for _, pod := range p.plan.Pods {
		k := key{workload: pod.Workload, fate: fate(pod)}
		if pod.Reason != nil {
			k.reason = pod.Reason.Message
		}
		if len(pod.Groups) > 0 {
			k.groups = &pod.Groups[0]
		}
		if _, ok := index[k]; !ok {
			index[k], firsts, counts = len(firsts), append(firsts, pod), append(counts, 0)
		}
		counts[index[k]]++
	}
	if len(firsts) > 0 {
		p.heading("Pending pods")
	}
	for i, pod := range firsts {
		p.line("  %s: %d %s", pod.Workload, counts[i], fate(pod))
		p.table("    ", p.obstacles(pod))
	}
}

// maxListed is how many nodes that are kept for one and the same reason are named.
const maxListed = 10

func (p *page) kept() {
	var reasons []*why.Reason
	nodes := map[why.Reason][]*plan.NodeOutcome{}
	for _, node := range p.plan.Nodes {
		if !node.Unneeded() {
			if nodes[*node.Reason] == nil {
				reasons = append(reasons, node.Reason)
			}
			nodes[*node.Reason] = append(nodes[*node.Reason], node)
		}
	}
	if len(reasons) == 0 {
		return
	}
	p.heading("Nodes that stay")
	rows := [][]string{{"NODE", "GROUP", "USED", "WHY"}}
	for _, reason := range reasons {
		alike := nodes[*reason]
		for _, node := range alike[:min(len(alike), maxListed)] {
			used := percent(node.Utilization)
			if node.Group == "" || reason.Code == why.BeingRemoved {
				used = "-"
			}
			rows = append(rows, []string{node.Name, cmp.Or(node.Group, "-"), used, p.message(reason)})
		}
		if more := len(alike) - maxListed; more > 0 {
			rows = append(rows, []string{fmt.Sprintf("(%d more)", more), "", "", "the same; -o json lists them all"})
		}
		rows = append(rows, p.explained(reason, "", "", "")[1:]...)
	}
	p.table("  ", rows)
}
