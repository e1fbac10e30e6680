// Package checkpoint holds all that one decision passes on to the next, and its stored form.
//
// The JSON keys are released, and keep their spelling. A new field must be optional, so that the
// release before can still read the checkpoint after a rollback.
package checkpoint

// Checkpoint is never modified once it has been handed on: whoever has news records it in a Clone.
// Losing it is safe, because timers then start over.
type Checkpoint struct {
	NodeGroups   map[string]*NodeGroup `json:"groups,omitempty"`
	LocalStorage LocalStorage          `json:"localStorage,omitzero"`
	ScaleUp      ScaleUp               `json:"scaleUp,omitzero"`
	ScaleDown    ScaleDown             `json:"scaleDown,omitzero"`
	// ProvisioningRequests is by UID.
	ProvisioningRequests map[string]*ProvisioningRequest `json:"provisioningRequests,omitempty"`
	Consolidation        Consolidation                   `json:"consolidation,omitzero"`
}

// Clone returns a copy to modify. It shares the parts that are only ever replaced as a whole.
func (c *Checkpoint) Clone() *Checkpoint {
	clone := &Checkpoint{LocalStorage: c.LocalStorage.clone(), ScaleUp: c.ScaleUp.clone(), ScaleDown: c.ScaleDown.clone(), Consolidation: c.Consolidation.clone()}
	for id, group := range c.NodeGroups {
		if group != nil {
			*clone.NodeGroup(id) = group.clone()
		}
	}
	for uid, request := range c.ProvisioningRequests {
		if request != nil {
			*clone.ProvisioningRequest(uid) = *request.clone()
		}
	}
	return clone
}

// ProvisioningRequest returns the entry of that request, which it adds if there is none.
func (c *Checkpoint) ProvisioningRequest(uid string) *ProvisioningRequest {
	return entryOf(&c.ProvisioningRequests, uid)
}

// NodeGroup returns the entry of that node group, which it adds if there is none.
func (c *Checkpoint) NodeGroup(id string) *NodeGroup { return entryOf(&c.NodeGroups, id) }

func entryOf[T any](entries *map[string]*T, key string) *T {
	if *entries == nil {
		*entries = map[string]*T{}
	}
	if (*entries)[key] == nil {
		(*entries)[key] = new(T)
	}
	return (*entries)[key]
}
