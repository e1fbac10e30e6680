package armsim

import (
	"slices"
	"strings"
)

// SetPoolProperty changes a property of the agent pool behind a scale set or VMs pool, such as
// provisioningState or powerState, as AKS or someone else would. A nil value removes it.
func (s *Sim) SetPoolProperty(name, property string, value any) {
	defer s.lock()()
	s.setPoolProperty(name, property, value)
}

func (s *Sim) setPoolProperty(name, property string, value any) {
	var properties object
	if p := s.pool(name); p != nil {
		properties, p.etag = p.settings, s.guid()
	} else {
		properties = s.mustNodeGroup(name).set.pool
	}
	if properties[property] = value; value == nil {
		delete(properties, property)
	}
}

// BeginUpgrade makes AKS start to upgrade a group: its pool is busy, and it gets one surge VM.
func (s *Sim) BeginUpgrade(group string) {
	defer s.lock()()
	g := s.mustNodeGroup(group)
	resource, _, _ := strings.Cut(g.id, "/")
	s.setPoolProperty(resource, "provisioningState", "Upgrading")
	g.capacity++
	s.create(g).surge = true
	s.changed(g, true)
}

// EndUpgrade removes the group's surge VMs, and leaves its pool idle.
func (s *Sim) EndUpgrade(group string) {
	defer s.lock()()
	g := s.mustNodeGroup(group)
	resource, _, _ := strings.Cut(g.id, "/")
	s.setPoolProperty(resource, "provisioningState", nil)
	for _, v := range slices.Clone(g.vms) {
		if v.surge {
			if g.remove(v); !v.uncounted {
				v.uncounted, g.capacity = true, g.capacity-1
			}
		}
	}
	s.changed(g, true)
}
