package armsim

import (
	"net/http"
	"slices"
)

// deallocateInstances shuts VMs down and releases their hardware. They stay in the capacity. It takes
// as long as a delete, and fails as OperationFailure.Delete says.
func (s *Sim) deallocateInstances(r *request) response {
	set, vms, refusal := s.namedInstances(r)
	if refusal != nil {
		return r.fail(*refusal)
	}
	if set.EphemeralOSDisk != "" {
		return r.fail(Error{Status: http.StatusConflict, Code: "OperationNotAllowed", Message: "Deallocation is not supported for VMs with an ephemeral OS disk."})
	}
	op, write := s.begin(set.nodeGroup, true), Write{At: s.now, Route: DeallocateInstances, Group: set.Name}
	op.power = true
	for _, v := range vms {
		write.Deallocated = append(write.Deallocated, v.ProviderID)
		if !v.Deleting && (!v.Deallocated || v.Starting) {
			s.named = append(s.named, v.Machine)
			v.Deallocated, v.Deallocating, v.Starting = true, true, false
			op.vms = append(op.vms, v)
		}
	}
	s.writes = append(s.writes, write)
	return s.accepted(op, http.StatusAccepted, nil)
}

// startInstances boots deallocated VMs. It takes as long as a resize, and fails as one does.
func (s *Sim) startInstances(r *request) response {
	set, vms, refusal := s.namedInstances(r)
	if refusal != nil {
		return r.fail(*refusal)
	}
	op, write := s.begin(set.nodeGroup, false), Write{At: s.now, Route: StartInstances, Group: set.Name}
	op.power = true
	for _, v := range vms {
		write.Started = append(write.Started, v.ProviderID)
		if !v.Deleting && v.Deallocated && !v.Starting {
			v.doomed = op.failure != nil && len(op.vms) >= op.failure.Spare
			v.Deallocating, v.Starting, v.Failed, v.Started = false, true, false, s.now
			op.vms, s.starting = append(op.vms, v), append(s.starting, v)
		}
	}
	s.writes = append(s.writes, write)
	return s.accepted(op, http.StatusAccepted, nil)
}

// finishPower ends one VM's deallocation or start.
func (s *Sim) finishPower(op *operation, v *vm) {
	switch {
	case op.deleting && v.Deallocating:
		v.Deallocating, v.Deallocated = false, op.err == nil
	case !op.deleting && v.doomed && v.Starting && op.err != nil:
		v.Starting, v.Failed, v.failure = false, true, op.err
	}
}

// bootStarted lets the started VMs run whose time has come.
func (s *Sim) bootStarted() {
	s.starting = slices.DeleteFunc(s.starting, func(v *vm) bool {
		if v.Starting && !v.doomed && s.now.Sub(v.Started) >= s.opts.Timing.Boot {
			v.Starting, v.Deallocated, v.Booted = false, false, true
		}
		return !v.Starting
	})
}

// Stop deallocates a VM as someone else would, at once.
func (s *Sim) Stop(providerID string) {
	defer s.lock()()
	for _, g := range s.nodeGroups() {
		if v := find(g.vms, func(v *vm) string { return v.ProviderID }, providerID); v != nil {
			v.Deallocated, v.Starting = true, false
		}
	}
}
