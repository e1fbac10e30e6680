package live

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/report/render"
	"tideline.internal/cluster-autoscaler/test/terminal"
)

// cluster has one unneeded node, the last, and its others are ever fuller.
func cluster(nodes int, workload string) *answer.Status {
	price := &cloud.Price{PerHour: cloud.MoneyOf(0.2), Currency: "USD"}
	cost := price.PerHour * cloud.Money(nodes)
	decision := &plan.Plan{
		Counts: plan.NodeCounts{Registered: nodes, Ready: nodes}, Cost: &plan.Cost{Currency: "USD", Before: cost},
		NodeGroups: []plan.NodeGroupStatus{{ID: "web", Min: 1, Target: nodes, Max: 2 * nodes, Unneeded: 1, Price: price, CostPerHour: cost}},
		Pods: []*plan.PodOutcome{{Workload: workload, Status: plan.NotTriggerScaleUp, Groups: []plan.GroupReason{
			{Group: "web", Reason: &why.Reason{Message: "Insufficient cpu", Detail: "asks 12, a new node has 3.86"}},
		}}},
	}
	for i := range nodes {
		decision.Nodes = append(decision.Nodes, &plan.NodeOutcome{Name: fmt.Sprintf("aks-web-12345678-vmss%06d", i), Group: "web", State: plan.Ready, Utilization: float64(i) / float64(nodes)})
	}
	decision.Nodes[nodes-1].UnneededSince, decision.Nodes[nodes-1].Reason = time.Now(), &why.Reason{Message: "its timer is running"}
	return new(render.Summarize(decision, []answer.Action{{Kind: answer.RemoveNode, Nodes: []string{"old"}, Outcome: answer.UnderWay, Cause: "it was empty"}}, true))
}

// watching shows what the pointer holds, and has no answer while that is nil.
func watching(t *testing.T, status *atomic.Pointer[answer.Status]) (*terminal.Terminal, <-chan error) {
	t.Setenv("TERM", "xterm-256color")
	screen, ended := terminal.Open(t, 80, 24), make(chan error, 1)
	go func() {
		ended <- Watch{Interval: 20 * time.Millisecond, In: screen.TTY, Out: screen.TTY, Ask: func(context.Context) (*answer.Status, error) {
			if current := status.Load(); current != nil {
				return current, nil
			}
			return nil, errors.New("no leader")
		}}.Run(t.Context())
	}()
	return screen, ended
}

func TestEverythingShowsAt80x24(t *testing.T) {
	var status atomic.Pointer[answer.Status]
	status.Store(cluster(4, "Job shop/train"))
	screen, ended := watching(t, &status)
	screen.Await(`^Tideline +4 nodes \(4 ready\), 1 pending pod, \$0.800 an hour\n` +
		`Groups.*web █████░░░░░ +4 \(1-8\) +\$0.800/h 1 unneeded\n` +
		`Nodes.*vmss000003 ████████░░ +75% █████ \$0.200/h unneeded.*vmss000002 █████░░░░░ +50%.*` +
		`Pending.*Job shop/train: 1 with no group that can help\n +web: Insufficient cpu: asks 12, a new node has 3.86\n` +
		`Actions.*remove old under way it was empty.*q quit`)

	status.Store(nil)
	screen.Await(`No answer since .*no leader.*vmss000003`)
	status.Store(cluster(5, "Job a\x1b]0;title\x07\u009b2Jb"))
	assert.NotContains(t, screen.Await(`5 nodes.*Job a \]0;title  2Jb.*q quit`), "No answer")
	assert.NotContains(t, screen.Received(), "\x1b]0;title")

	screen.Type("q")
	require.NoError(t, <-ended)
	require.Eventually(t, func() bool { _, alternate := screen.Screen(); return !alternate }, time.Minute, 10*time.Millisecond)
}

func TestEveryOneOf1000NodesCanBeReached(t *testing.T) {
	var status atomic.Pointer[answer.Status]
	status.Store(cluster(1000, "Job shop/train"))
	screen, ended := watching(t, &status)
	screen.Await(`1000 nodes.*1-14 of 1000 ─+\n\S+vmss000999 .*unneeded.*Insufficient cpu.*under way.*q quit`)
	screen.Type("\x1b[6~")
	screen.Await(`15-28 of 1000 ─+\n\S+vmss000013`)
	screen.Type("G")
	screen.Await(`987-1000 of 1000.*vmss000998[^\n]*\nPending`)
	screen.Type("\r")
	screen.Await(`980-1000 of 1000.*vmss000998[^\n]*\ntab`)
	screen.Type("\x03")
	require.NoError(t, <-ended)
}

func TestNoSizeOverflows(t *testing.T) {
	status := cluster(50, "Job 日本語/"+strings.Repeat("長", 90))
	for _, width := range []int{0, 1, 20, 80, 200} {
		for height := range 30 {
			screen := &Screen{Status: status, Width: width, Height: height, zoomed: height%2 == 0}
			lines := strings.Split(screen.Render(), "\n")
			assert.LessOrEqual(t, len(lines), max(height, 1))
			for _, line := range lines {
				assert.LessOrEqual(t, ansi.StringWidth(line), width)
			}
		}
	}
}

func TestAPipeGetsALineForEachChange(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	answers := []*answer.Status{cluster(4, "Job \x1b[2J"), cluster(4, "Job \x1b[2J"), nil, nil, cluster(5, "Job \x1b[2J")}
	var out strings.Builder
	require.NoError(t, Watch{Out: &out, Ask: func(context.Context) (next *answer.Status, _ error) {
		if len(answers) == 0 {
			stop()
		} else if next, answers = answers[0], answers[1:]; next != nil {
			return next, nil
		}
		return nil, errors.New("no leader")
	}}.Run(ctx))
	for _, once := range []string{"group web: size 4, within 1 to 8", "group web: size 5", "Insufficient cpu", "remove old: under way", "no answer: no leader", "answers again"} {
		assert.Equal(t, 1, strings.Count(out.String(), once), once)
	}
	assert.NotContains(t, out.String(), "\x1b")
}

func BenchmarkRender5000Nodes(b *testing.B) {
	screen := &Screen{Status: cluster(5000, "Job shop/train"), Width: 80, Height: 24}
	for b.Loop() {
		screen.Render()
	}
}
