// Package workloadbackoff stops a node group from scaling up for a workload whose pods do not land on
// the new nodes. It looks at what happened to the pods and not for a cause, so it also stops the
// causes that nobody has thought of.
package workloadbackoff

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Tracker follows the attempts during one decision, and keeps them in the checkpoint.
type Tracker struct {
	state     *clusterstate.State
	placement *placement.Placement
	pods      []*demand.Pod
	saved     *checkpoint.Checkpoint

	attempts map[checkpoint.Workload][]*checkpoint.Attempt
	groups   map[string]*placement.NodeGroup
	// running, arrivals and daemonSets are caches.
	arrivals   map[arrivalsKey]*arrivals
	running    map[*clusterstate.Node]map[checkpoint.Workload]bool
	daemonSets []byte
}

// NewTracker gives the pods, which are not placed yet, the restrictions of earlier attempts.
func NewTracker(p *placement.Placement, pods []*demand.Pod, saved *checkpoint.Checkpoint) *Tracker {
	t := &Tracker{state: p.State, placement: p, pods: pods, saved: saved, running: map[*clusterstate.Node]map[checkpoint.Workload]bool{}}
	t.groups, t.arrivals = lo.KeyBy(p.NodeGroups, func(g *placement.NodeGroup) string { return g.ID }), map[arrivalsKey]*arrivals{}
	t.forgetAttempts()
	t.migrateZoneAttempts()
	t.restrict()
	return t
}

// Add gives further pods their restrictions, and follows the nodes that are added for them.
func (t *Tracker) Add(pods []*demand.Pod) {
	t.pods = slices.Concat(t.pods, pods)
	t.restrict()
}

const (
	// maxClasses is how many classes of one workload's pods get attempts of their own. An edited pod
	// deserves new ones, but a webhook can make every pod differ.
	maxClasses = 3
	// maxBackoffFactor bounds the doubling of a workload's backoff.
	maxBackoffFactor = 16
)

// failed reports whether the attempt's unused nodes count against pods of the class.
func failed(a *checkpoint.Attempt, class string) bool {
	return len(a.Classes) >= maxClasses || slices.Contains(a.Classes, class)
}

// deleteAttempts also brings the index up to date.
func (t *Tracker) deleteAttempts(done func(*checkpoint.Attempt) bool) {
	t.saved.ScaleUp.Attempts = slices.DeleteFunc(t.saved.ScaleUp.Attempts, done)
	t.attempts = lo.GroupBy(t.saved.ScaleUp.Attempts, func(a *checkpoint.Attempt) checkpoint.Workload { return a.Workload })
}

// forgetAttempts drops those that can say nothing about a later scale-up.
func (t *Tracker) forgetAttempts() {
	nodes := &t.state.Policy.Nodes
	t.deleteAttempts(func(a *checkpoint.Attempt) bool {
		if a.Nodes <= 0 {
			return true
		}
		if g := t.groupOf(a); a.Config != "" && g != nil && g.Template != nil && a.Config != t.configOf(g) {
			t.saved.NodeGroup(g.ID).Template.Corrections = nil
			return true
		}
		// The next backoff is longer only if this one is still remembered then.
		return t.state.Clock.Elapsed(a.Last, nodes.MaxProvisionTime+nodes.MaxStartupTime+t.state.Policy.ScaleUp.WorkloadBackoff) &&
			t.state.Clock.Elapsed(a.Until, 2*a.Backoff)
	})
}

// groupOf returns the attempt's node group, or nil if it is gone.
func (t *Tracker) groupOf(a *checkpoint.Attempt) *placement.NodeGroup {
	return t.groups[a.Group]
}

// configOf names the node group's configuration, and the DaemonSets, which take a share of its nodes.
func (t *Tracker) configOf(g *placement.NodeGroup) string {
	if t.daemonSets == nil {
		for _, set := range t.state.View.DaemonSets.Sorted() {
			t.daemonSets = append(t.daemonSets, set.Pod.Shape.ID...)
		}
	}
	text := fmt.Append(nil, t.saved.NodeGroup(g.ID).Template.Config, len(g.Template.Nodes), g.Declared().LocalStorage)
	return cluster.Digest(append(text, t.daemonSets...))
}

func (t *Tracker) findAttempt(g *placement.NodeGroup, workload checkpoint.Workload) *checkpoint.Attempt {
	return lo.FindOrElse(t.attempts[workload], nil, func(a *checkpoint.Attempt) bool { return a.Group == g.ID })
}

// attemptOf returns the attempt of the node group for the workload, which it begins if there is none.
func (t *Tracker) attemptOf(g *placement.NodeGroup, workload checkpoint.Workload) *checkpoint.Attempt {
	if a := t.findAttempt(g, workload); a != nil {
		return a
	}
	a := &checkpoint.Attempt{Group: g.ID, Workload: workload}
	if len(g.Nodes) > 0 {
		a.After = g.Nodes[0].Arrived.UTC()
	}
	t.saved.ScaleUp.Attempts, t.attempts[workload] = append(t.saved.ScaleUp.Attempts, a), append(t.attempts[workload], a)
	return a
}

// RecordNewNodes notes for which workloads the decision adds nodes.
func (t *Tracker) RecordNewNodes() {
	now := t.state.Clock.Now
	for _, node := range t.placement.Upcoming {
		var counted []checkpoint.Workload
		for _, pod := range node.Pods {
			if !node.New || !pod.MayScaleUp || slices.Contains(counted, pod.Workload) {
				continue
			}
			counted = append(counted, pod.Workload)
			a := t.attemptOf(node.Zone.Group, pod.Workload)
			if !a.Last.Equal(now) {
				a.Last, a.LastNodes, a.FirstScheduled = now, 0, time.Time{}
			}
			a.Nodes, a.LastNodes = a.Nodes+1, a.LastNodes+1
		}
	}
}

// migrateZoneAttempts turns the first release's counts for pods that are still pending into attempts of their workloads.
func (t *Tracker) migrateZoneAttempts() {
	if len(t.saved.ScaleUp.ZoneAttempts) == 0 {
		return
	}
	for _, g := range t.placement.NodeGroups {
		for _, pod := range t.pods {
			old := t.saved.ScaleUp.ZoneAttempts[g.ID+" "+string(pod.Source.UID)]
			if old.Count <= 0 {
				continue
			}
			a := t.attemptOf(g, pod.Workload)
			a.Nodes, a.Last, a.Classes = old.Count, old.Last, []string{pod.Class.ID()}
			a.Unused, a.Code, a.Cause = make([]string, min(old.Count, len(g.Declared().Nodes))), why.ZoneAttemptsSpent, "Azure chose another zone"
			if old.Count >= len(g.Declared().Nodes) {
				a.Until = old.Last.Add(t.state.Policy.Nodes.MaxBackoff)
			}
		}
	}
	t.saved.ScaleUp.ZoneAttempts = nil
}
