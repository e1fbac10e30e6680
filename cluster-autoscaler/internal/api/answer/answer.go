// Package answer is what the running autoscaler tells the kubectl plugin. The two may be of different releases, so a key
// keeps its meaning, and a new one is optional.
package answer

import (
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Version is the version of the routes and of their JSON.
const Version = 1

// The routes. None of them changes anything.
const (
	Root         = "/ask/v1/"
	SourceRoute  = Root + "source"
	StatusRoute  = Root + "status"
	HistoryRoute = Root + "history"
	VerdictRoute = Root + "verdict"
	// These three answer with a Preface. With ?object=true, the pod's, node's or plan's JSON follows it.
	PodRoute  = Root + "pod"
	NodeRoute = Root + "node"
	PlanRoute = Root + "plan"
)

// Header is on every response, which tells Tideline's refusals from those of another program.
const Header = "Tideline-Version"

// MaxChangeBytes bounds the manifests of a question.
const MaxChangeBytes = 8 << 20

// Source is the autoscaler that answers.
type Source struct {
	Build  string `json:"build"`
	DryRun bool   `json:"dryRun,omitempty"`
}

// Preface is an answer in the autoscaler's own words, which an older plugin would not have.
type Preface struct {
	Text  string   `json:"text,omitempty"`
	Notes []string `json:"notes,omitempty"`
	// Actions are those that concerned the node.
	Actions []Action `json:"actions,omitempty"`
}

// Status sums the latest plan up.
type Status struct {
	Version int       `json:"version"`
	Source  Source    `json:"source"`
	Time    time.Time `json:"time"`
	// Halted says why nothing is scaled.
	Halted *why.Reason            `json:"halted,omitempty"`
	Counts plan.NodeCounts        `json:"counts"`
	Groups []plan.NodeGroupStatus `json:"groups"`
	// Nodes is there only with ?nodes=true.
	Nodes []Node `json:"nodes,omitempty"`
	// Pending has the largest workloads, and PendingPods counts the pods of all.
	Pending     []Workload `json:"pending"`
	PendingPods int        `json:"pendingPods"`

	Cost         *plan.Cost         `json:"cost,omitempty"`
	Replacements []plan.Replacement `json:"replacements,omitzero"`
	// Actions are those under way and the latest others, oldest first.
	Actions []Action `json:"actions"`
	// Tally is that of a dry run.
	Tally *Tally `json:"tally,omitempty"`
}

// Node is a node in brief.
type Node struct {
	Name        string         `json:"name"`
	Group       string         `json:"group,omitempty"`
	State       plan.NodeState `json:"state"`
	Utilization float64        `json:"utilization"`
	CostPerHour cloud.Money    `json:"costPerHour,omitempty"`
	Unneeded    bool           `json:"unneeded,omitempty"`
	// Code and Why are those of the reason that keeps it.
	Code string `json:"code,omitempty"`
	Why  string `json:"why,omitempty"`
}

// Workload is the pending pods of one workload that have the same outcome.
type Workload struct {
	Name    string         `json:"name"`
	Pods    int            `json:"pods"`
	Status  plan.PodStatus `json:"status"`
	Outcome string         `json:"outcome"`
	// Example is one of the pods, as NAMESPACE/NAME.
	Example string `json:"example"`
	// Reason is the obstacle that is most worth changing, and Group the node group that has it.
	Reason *why.Reason `json:"reason,omitempty"`
	Group  string      `json:"group,omitempty"`
}
