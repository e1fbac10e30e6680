package answer

import "time"

// Verdict compares a dry run with the autoscaler that acts on the cluster.
type Verdict struct {
	Version int       `json:"version"`
	Since   time.Time `json:"since"`
	Tally   Tally     `json:"tally"`
	// Comparisons are the latest ones, oldest first.
	Comparisons []Comparison `json:"comparisons"`
}

// Tally counts the comparisons by their result.
type Tally struct {
	ScaleUps map[Result]int `json:"scaleUps"`
	Removals map[Result]int `json:"removals"`
}

// Of counts those of both kinds.
func (t Tally) Of(result Result) int { return t.ScaleUps[result] + t.Removals[result] }

// Result is how a comparison stands.
type Result string

// The results. A comparison is Open while one side may still follow the other.
const (
	Agreed   Result = "Agreed"
	Differed Result = "Differed"
	Open     Result = "Open"
)

// Comparison is one scale-up or removal that either side has wanted.
type Comparison struct {
	Time   time.Time  `json:"time"`
	Kind   ActionKind `json:"kind"`
	Group  string     `json:"group"`
	Node   string     `json:"node,omitempty"`
	Result Result     `json:"result"`
	// Ours and Theirs count the nodes that the dry run would add or remove, and those that were.
	Ours   int `json:"ours"`
	Theirs int `json:"theirs"`
	// Reason is the dry run's, for what it would have done.
	Reason string `json:"reason"`
}
