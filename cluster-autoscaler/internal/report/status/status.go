// Package status writes the status ConfigMap, in Cluster Autoscaler's format.
package status

import (
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// timeLayout is upstream's, which is not RFC 3339.
const timeLayout = "2006-01-02 15:04:05.999999999 -0700 MST"

// status is the document under the ConfigMap's key "status", in upstream's form.
type status struct {
	Time             string        `yaml:"time"`
	AutoscalerStatus string        `yaml:"autoscalerStatus"`
	Message          string        `yaml:"message,omitempty"`
	ClusterWide      *scopeStatus  `yaml:"clusterWide,omitempty"`
	NodeGroups       []scopeStatus `yaml:"nodeGroups,omitempty"`
}

// scopeStatus describes the cluster or one node group.
type scopeStatus struct {
	Name   string `yaml:"name,omitempty"`
	Health struct {
		Probe      condition  `yaml:",inline"`
		NodeCounts nodeCounts `yaml:"nodeCounts"`
		Target     *int       `yaml:"cloudProviderTarget,omitempty"`
		MinSize    *int       `yaml:"minSize,omitempty"`
		MaxSize    *int       `yaml:"maxSize,omitempty"`
	} `yaml:"health"`
	ScaleUp struct {
		Probe       condition    `yaml:",inline"`
		BackoffInfo *backoffInfo `yaml:"backoffInfo,omitempty"`
	} `yaml:"scaleUp"`
	ScaleDown struct {
		Probe      condition `yaml:",inline"`
		Candidates int       `yaml:"candidates,omitempty"`
	} `yaml:"scaleDown"`
}

type condition struct {
	Status             string    `yaml:"status"`
	LastProbeTime      time.Time `yaml:"lastProbeTime"`
	LastTransitionTime time.Time `yaml:"lastTransitionTime"`
}

type backoffInfo struct {
	ErrorCode    string `yaml:"errorCode,omitempty"`
	ErrorMessage string `yaml:"errorMessage,omitempty"`
}

type nodeCounts struct {
	Registered struct {
		Total        int `yaml:"total"`
		Ready        int `yaml:"ready"`
		NotStarted   int `yaml:"notStarted"`
		Suspended    int `yaml:"suspended"`
		BeingDeleted int `yaml:"beingDeleted,omitempty"`
		Unready      struct {
			Total           int `yaml:"total"`
			ResourceUnready int `yaml:"resourceUnready"`
		} `yaml:"unready"`
	} `yaml:"registered"`
	LongUnregistered int `yaml:"longUnregistered"`
	Unregistered     int `yaml:"unregistered"`
}

// describe returns the status of a plan, which is nil before the first. last, the status before
// it, gives the times of transitions.
func describe(decision *plan.Plan, last *status, now time.Time) *status {
	s := &status{Time: now.UTC().Format(timeLayout), AutoscalerStatus: "Initializing"}
	if decision == nil {
		return s
	}
	if decision.NotSafeToAutoscale == nil || decision.NotSafeToAutoscale.Code != why.ClusterEmpty {
		s.AutoscalerStatus = "Running"
	}
	if decision.NotSafeToAutoscale != nil {
		s.Message = decision.NotSafeToAutoscale.String()
	} else if decision.Cooldown != nil && len(decision.UnneededNodes) > 0 {
		s.Message = decision.Cooldown.String()
	}

	before := map[string]scopeStatus{}
	if last != nil && last.ClusterWide != nil {
		before = lo.KeyBy(last.NodeGroups, func(group scopeStatus) string { return group.Name })
		before[""] = *last.ClusterWide
	}
	scalingUp := lo.SliceToMap(decision.ScaleUp, func(increase plan.Increase) (string, bool) { return increase.Group, true })
	activity := "NoActivity"
	for _, group := range decision.NodeGroups {
		healthy, state, backoff := group.Healthy && group.Err == nil, "NoActivity", &backoffInfo{}
		switch {
		case group.Upcoming > 0 || scalingUp[group.ID]:
			state, activity = "InProgress", "InProgress"
		case !healthy:
			state = "Unhealthy"
		case now.Before(group.Backoff.Until):
			state, backoff = "Backoff", &backoffInfo{group.Backoff.Code, why.Truncate(group.Backoff.Message, 500)}
		}
		scope := describeScope(before[group.ID], now, healthy, group.Counts, state, group.Unneeded)
		scope.Name, scope.ScaleUp.BackoffInfo = group.ID, backoff
		scope.Health.Target, scope.Health.MinSize, scope.Health.MaxSize = &group.Target, &group.Min, &group.Max
		s.NodeGroups = append(s.NodeGroups, scope)
	}
	s.ClusterWide = new(describeScope(before[""], now, decision.NotSafeToAutoscale == nil, decision.Counts, activity, len(decision.UnneededNodes)))
	return s
}

func describeScope(s scopeStatus, now time.Time, healthy bool, counts plan.NodeCounts, scaleUp string, candidates int) scopeStatus {
	probe := func(c *condition, status string) {
		if c.LastProbeTime = now.UTC().Truncate(time.Second); c.Status != status {
			c.Status, c.LastTransitionTime = status, c.LastProbeTime
		}
	}
	probe(&s.Health.Probe, lo.Ternary(healthy, "Healthy", "Unhealthy"))
	probe(&s.ScaleUp.Probe, scaleUp)
	probe(&s.ScaleDown.Probe, lo.Ternary(candidates > 0, "CandidatesPresent", "NoCandidates"))
	s.ScaleDown.Candidates = candidates

	nodes := &s.Health.NodeCounts
	nodes.LongUnregistered, nodes.Unregistered = counts.LongUnregistered, counts.Unregistered
	registered := &nodes.Registered
	registered.Total, registered.Ready, registered.NotStarted = counts.Registered, counts.Ready, counts.Starting
	registered.Suspended, registered.BeingDeleted = counts.Suspended, counts.Deleting
	registered.Unready.Total, registered.Unready.ResourceUnready = counts.Unready, counts.ResourceUnready
	return s
}
