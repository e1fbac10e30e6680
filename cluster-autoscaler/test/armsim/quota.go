package armsim

import (
	"fmt"
)

// The quotas that span families.
const (
	RegionalQuota = "Total Regional"
	SpotQuota     = "LowPriorityCores"
)

// SetQuota limits the cores of a SKU family, or RegionalQuota or SpotQuota. A negative limit
// lifts it.
func (s *Sim) SetQuota(name string, cores int) {
	defer s.lock()()
	s.quotas[name] = cores
	if cores < 0 {
		delete(s.quotas, name)
	}
}

func (g *nodeGroup) quotas() []string {
	if g.spot {
		return []string{SpotQuota}
	}
	return []string{g.sku.Family, RegionalQuota}
}

func (s *Sim) coresUsed() map[string]int {
	used := map[string]int{}
	for _, g := range s.nodeGroups() {
		for _, name := range g.quotas() {
			used[name] += len(g.vms) * g.sku.VCPUs
		}
	}
	return used
}

// admit refuses the whole of an increase that names a restricted size or passes a quota.
func (s *Sim) admit(changes []change) *Error {
	used, wanted := s.coresUsed(), map[string]int{}
	for _, c := range changes {
		added := c.to - len(c.nodeGroup.counted())
		if added <= 0 {
			continue
		}
		if size := s.sku(c.nodeGroup.sku.Name); size.Restricted && c.nodeGroup.pool != nil {
			return &Error{Status: 400, Code: "BadRequest", Message: "The VM size of " + size.Name + " is not allowed in your subscription in location '" + s.opts.Location + "'."}
		} else if size.Restricted {
			return &SKUNotAvailable
		}
		for _, name := range c.nodeGroup.quotas() {
			wanted[name] += added * c.nodeGroup.sku.VCPUs
		}
	}
	for _, c := range changes {
		for _, name := range c.nodeGroup.quotas() {
			if limit, limited := s.quotas[name]; limited && wanted[name] > 0 && used[name]+wanted[name] > limit {
				return s.quotaError(c.nodeGroup, name, limit, used[name], wanted[name])
			}
		}
	}
	return nil
}

const lateQuotaCode = "QuotaExceeded"

// quotaError words a refusal as Compute does for a scale set, or as AKS does for a pool.
func (s *Sim) quotaError(g *nodeGroup, name string, limit, used, wanted int) *Error {
	refusal := &Error{Status: 409, Code: "OperationNotAllowed", Message: fmt.Sprintf(
		"The request exceeds the approved %s quota. Location: %s, Current Limit: %d, Current Usage: %d, Additional Required: %d, (Minimum) New Limit Required: %d.",
		choose(name == SpotQuota, name, name+" Cores"), s.opts.Location, limit, used, wanted, used+wanted)}
	left := max(limit-used, 0)
	switch {
	case g.pool == nil:
	case s.opts.Quirks.PoolQuotaFailsLate:
		refusal.Status, refusal.Code = 0, lateQuotaCode
	case name == g.sku.Family:
		refusal = &Error{Status: 400, Code: "ErrCode_InsufficientVCPUQuota", Message: fmt.Sprintf(
			"Insufficient vcpu quota requested %d, remaining %d for family %s for region %s.", wanted, left, name, s.opts.Location)}
	default:
		refusal = &Error{Status: 400, Code: "ErrCode_InsufficientVCPUQuota", Message: fmt.Sprintf(
			"Insufficient regional vcpu quota left for location %s. left regional vcpu quota %d, requested quota %d", s.opts.Location, left, wanted)}
	}
	return refusal
}

func (s *Sim) listUsages(r *request) response {
	used := s.coresUsed()
	return page(s, r, sortedKeys(s.quotas), func(name string) any {
		value := map[string]string{RegionalQuota: "cores", SpotQuota: "lowPriorityCores"}[name]
		return object{
			"unit": "Count", "limit": s.quotas[name], "currentValue": used[name],
			"name": object{"value": choose(value == "", name, value), "localizedValue": name},
		}
	})
}
