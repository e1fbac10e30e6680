package scaleup

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

func workloadOf(pod *cluster.Pod) checkpoint.Workload {
	if owner := pod.Controller(); owner != nil {
		switch owner.Kind {
		case "ReplicaSet":
			if hash, ok := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; ok {
				return checkpoint.Workload{Namespace: pod.Namespace, Kind: "Deployment", Name: strings.TrimSuffix(strings.TrimSuffix(owner.Name, hash), "-")}
			}
			fallthrough
		case "StatefulSet", "ReplicationController":
			return checkpoint.Workload{Namespace: pod.Namespace, Kind: owner.Kind, Name: owner.Name}
		}
	}
	return checkpoint.Workload{Namespace: pod.Namespace, Name: pod.Shape.ID}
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

// forgetAttempts drops those that can say nothing about a later scale-up.
func (p *Planner) forgetAttempts() {
	nodes := &p.Policy.Nodes
	p.memory.Attempts = slices.DeleteFunc(p.memory.Attempts, func(a *checkpoint.Attempt) bool {
		if a.Nodes <= 0 {
			return true
		}
		if g := p.groupNamed(a.Group); a.Config != "" && g != nil && g.Template != nil && a.Config != p.configOf(g) {
			g.Memory.Template.Corrections = nil
			return true
		}
		// The next backoff is longer only if this one is still remembered then.
		return p.Clock.Elapsed(a.Last, nodes.MaxProvisionTime+nodes.MaxStartupTime+p.Policy.ScaleUp.WorkloadBackoff) &&
			p.Clock.Elapsed(a.Until, 2*a.Backoff)
	})
}

func (p *Planner) groupNamed(id string) *group {
	if i := slices.IndexFunc(p.groups, func(g *group) bool { return g.ID == id }); i >= 0 {
		return p.groups[i]
	}
	return nil
}

// configOf names the group's configuration, and the DaemonSets, which take a share of its nodes.
func (p *Planner) configOf(g *group) string {
	text := fmt.Append(nil, g.Memory.Template.Config, len(g.Template.Nodes), g.NodeGroup.NodeGroup.Template.LocalStorage)
	for _, set := range p.View.DaemonSets.Sorted() {
		text = append(text, set.Pod.Shape.ID...)
	}
	return cluster.Digest(text)
}

func (p *Planner) findAttempt(g *group, workload checkpoint.Workload) *checkpoint.Attempt {
	for _, a := range p.attempts[workload] {
		if a.Group == g.ID {
			return a
		}
	}
	return nil
}

// attemptOf returns the attempt of the group for the workload, which it begins if there is none.
func (p *Planner) attemptOf(g *group, workload checkpoint.Workload) *checkpoint.Attempt {
	if a := p.findAttempt(g, workload); a != nil {
		return a
	}
	a := &checkpoint.Attempt{Group: g.ID, Workload: workload}
	if len(g.Nodes) > 0 {
		a.After = g.Nodes[0].Object.CreationTimestamp.UTC()
	}
	p.memory.Attempts, p.attempts[workload] = append(p.memory.Attempts, a), append(p.attempts[workload], a)
	return a
}

// recordAttempts notes for which workloads the plan adds nodes.
func (p *Planner) recordAttempts() {
	for _, b := range p.bought {
		var counted []checkpoint.Workload
		for _, w := range b.pods {
			if !w.asks || slices.Contains(counted, w.workload) {
				continue
			}
			counted = append(counted, w.workload)
			a := p.attemptOf(b.site.group, w.workload)
			if !a.Last.Equal(p.Clock.Now) {
				a.Last, a.LastNodes, a.FirstScheduled = p.Clock.Now, 0, time.Time{}
			}
			a.Nodes, a.LastNodes = a.Nodes+1, a.LastNodes+1
		}
	}
}

// adoptZoneAttempts turns those of pods that still wait into attempts of their workloads.
func (p *Planner) adoptZoneAttempts() {
	if len(p.memory.ZoneAttempts) == 0 {
		return
	}
	for _, g := range p.groups {
		for _, w := range p.waiting {
			old := p.memory.ZoneAttempts[g.ID+" "+string(w.Source.UID)]
			if old.Count <= 0 {
				continue
			}
			a := p.attemptOf(g, w.workload)
			a.Nodes, a.Last, a.Classes = old.Count, old.Last, []string{w.Class.ID()}
			a.Unused, a.Code, a.Cause = make([]string, min(old.Count, len(g.NodeGroup.NodeGroup.Template.Nodes))), why.ZoneAttemptsSpent, "Azure chose another zone"
			if old.Count >= len(g.NodeGroup.NodeGroup.Template.Nodes) {
				a.Until = old.Last.Add(p.Policy.Nodes.MaxBackoff)
			}
		}
	}
	p.memory.ZoneAttempts = nil
}
