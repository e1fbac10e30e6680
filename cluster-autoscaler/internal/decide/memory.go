package decide

import (
	"encoding/json"
	"fmt"
	"time"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
)

// Memory is all that one decision passes on to the next. Losing it is safe: timers start over.
type Memory struct {
	NodeGroups   clusterstate.Memory `json:"groups,omitempty"`
	LocalStorage localstorage.Memory `json:"localStorage,omitzero"`
	ScaleUp      scaleup.Memory      `json:"scaleUp,omitzero"`
	ScaleDown    scaledown.Memory    `json:"scaleDown,omitzero"`
}

// Clone returns a deep copy.
func (m *Memory) Clone() *Memory {
	clone := &Memory{}
	// Memory is plain data, so neither direction can fail.
	data, _ := json.Marshal(m)
	_ = json.Unmarshal(data, clone)
	return clone
}

// memoryVersion is the version of the stored form.
const memoryVersion = 1

// maxGap is the longest that nobody may have been watching for unneeded timers to carry on. A
// node could have been needed in the meantime.
const maxGap = 10 * time.Minute

type storedMemory struct {
	Version int `json:"version"`
	*Memory
}

// Encode returns the stored form. It leaves out the samples of each node's storage, which grow
// with the cluster and are soon taken again.
func (m *Memory) Encode() []byte {
	stored := *m
	stored.LocalStorage.Totals = nil
	data, _ := json.Marshal(storedMemory{memoryVersion, &stored})
	return data
}

// DecodeMemory reads what Encode wrote, gap ago.
func DecodeMemory(data []byte, gap time.Duration) (*Memory, error) {
	stored := storedMemory{Memory: &Memory{}}
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	if stored.Version != memoryVersion {
		return nil, fmt.Errorf("it has version %d, and this release reads version %d", stored.Version, memoryVersion)
	}
	for id, group := range stored.NodeGroups {
		if group == nil {
			delete(stored.NodeGroups, id)
		}
	}
	stored.NodeGroups.Recalled()
	if gap > maxGap {
		stored.ScaleDown.Unneeded, stored.ScaleDown.Decided = nil, false
		// The same goes for a machine without a node, which may have had one in between.
		for _, group := range stored.NodeGroups {
			group.Unregistered = nil
		}
	}
	return stored.Memory, nil
}

// Increases returns the plan's growth as the cloud takes it.
func (p *Plan) Increases() (increases []cloud.Increase) {
	for _, increase := range p.ScaleUp {
		increases = append(increases, cloud.Increase{NodeGroupID: increase.Group, From: increase.From, To: increase.To})
	}
	return increases
}

// Asking records the plan's increases before they are sent.
func (d *Decider) Asking(plan *Plan) {
	d.Remember(func(m *Memory) {
		for _, increase := range plan.Increases() {
			m.NodeGroups.Asking(increase, plan.Time)
		}
	})
}

// Answered records what became of the plan's increases.
func (d *Decider) Answered(plan *Plan, outcomes []cloud.Outcome, now time.Time) {
	d.Remember(func(m *Memory) {
		for i, increase := range plan.Increases() {
			outcome := outcomes[i]
			m.NodeGroups.Answered(increase, outcome, now, &d.Policy.Nodes)
			if outcome.Err == nil || outcome.Added > 0 || outcome.InDoubt() {
				m.ScaleDown.Grew(increase.NodeGroupID, now)
			} else {
				m.ScaleUp.Refused(increase.NodeGroupID, plan.Time)
			}
		}
	})
}

// takeBackUnwritten treats an increase that got no answer, and has not shown up since, as refused.
func (m *Memory) takeBackUnwritten(groups []*clusterstate.NodeGroup) {
	for _, group := range groups {
		if group.IncreaseAbandoned {
			m.ScaleUp.Refused(group.ID, group.Memory.LastIncrease)
		}
	}
}
