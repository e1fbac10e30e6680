// Package debugsnapshot writes and reads all that one decision depends on, so that it can be made again
// elsewhere. It holds trimmed objects only: no variables, commands, images or secrets.
package debugsnapshot

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/version"
)

const (
	// Kind tells a snapshot from other JSON.
	Kind = "TidelineSnapshot"
	// Version is the version of the format.
	Version = 1
)

// Snapshot is the input of one decision.
type Snapshot struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	Build   string `json:"build"`

	Time            time.Time              `json:"time"`
	Policy          policy.Policy          `json:"policy"`
	SchedulerConfig string                 `json:"schedulerConfig,omitempty"`
	Input           decide.Input           `json:"input"`
	Checkpoint      *checkpoint.Checkpoint `json:"memory"`
	// Unreadable names the optional resources that could not be listed.
	Unreadable []string `json:"unreadable,omitempty"`
	// Objects is written under "objects", as a list for each resource.
	Objects []metav1.Object `json:"-"`
}

// Of captures the arguments of decide.Decide. Objects and checkpoints never change, so it shares them.
func Of(c *decide.Cluster, input decide.Input, saved *checkpoint.Checkpoint, now time.Time) *Snapshot {
	snapshot := &Snapshot{
		Kind: Kind, Version: Version, Build: version.String(),
		Time: now, Policy: c.Policy, SchedulerConfig: c.Profile.Source, Input: input, Checkpoint: saved,
	}
	for _, kind := range cluster.Kinds {
		snapshot.Objects = append(snapshot.Objects, c.View.Objects(kind)...)
		if c.View.Unreadable[kind] {
			snapshot.Unreadable = append(snapshot.Unreadable, kind.Resource)
		}
	}
	return snapshot
}

// Replay puts the cluster into the queue as the decision had it.
func (s *Snapshot) Replay(queue *cluster.Queue) {
	for _, object := range s.Objects {
		queue.Put(object)
	}
	for _, kind := range cluster.Kinds {
		if slices.Contains(s.Unreadable, kind.Resource) {
			queue.Unreadable(kind)
		}
	}
}

// Write streams the snapshot, one object to a line.
func (s *Snapshot) Write(w io.Writer) error {
	head, err := json.Marshal(s)
	if err != nil {
		return err
	}
	// A bufio.Writer keeps its first error for Flush.
	out := bufio.NewWriter(w)
	_, _ = fmt.Fprintf(out, "%s,\n\"objects\":{", head[:len(head)-1])
	encoder := json.NewEncoder(out)
	var current *cluster.Kind
	for _, object := range s.Objects {
		switch kind := cluster.KindOf(object); {
		case kind == current:
			_ = out.WriteByte(',')
		case current != nil:
			_, _ = out.WriteString("],")
			fallthrough
		default:
			_, _ = fmt.Fprintf(out, "%q:[\n", kind.Resource)
			current = kind
		}
		if err := encoder.Encode(object); err != nil {
			return err
		}
	}
	if current != nil {
		_ = out.WriteByte(']')
	}
	_, _ = out.WriteString("}}\n")
	return out.Flush()
}

// Parse reads what Write wrote.
func Parse(data []byte) (*Snapshot, error) {
	var head struct {
		Kind    string `json:"kind"`
		Version int    `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, err
	}
	if head.Kind != Kind {
		return nil, errors.New("it is not a snapshot; get one from /snapshotz of an autoscaler that runs with --debugging-snapshot-enabled")
	}
	if head.Version != Version {
		return nil, fmt.Errorf("it has version %d, and this release reads version %d", head.Version, Version)
	}
	file := struct {
		*Snapshot
		Objects map[string][]json.RawMessage `json:"objects"`
	}{Snapshot: &Snapshot{Policy: options.AddedSinceFirstRelease()}}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	var trimmer cluster.Trimmer
	for _, kind := range cluster.Kinds {
		for i, raw := range file.Objects[kind.Resource] {
			object := kind.New()
			if err := json.Unmarshal(raw, object); err != nil {
				return nil, fmt.Errorf("entry %d of %s: %v", i+1, kind.Resource, err) //nolint:errorlint // Its offset is not the file's.
			}
			if trimmed := trimmer.Trim(object); trimmed != nil {
				file.Snapshot.Objects = append(file.Snapshot.Objects, trimmed)
			}
		}
	}
	if file.Checkpoint == nil {
		file.Checkpoint = &checkpoint.Checkpoint{}
	}
	return file.Snapshot, nil
}
