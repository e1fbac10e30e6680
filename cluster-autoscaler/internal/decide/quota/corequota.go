package quota

import (
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// CoreQuotas is how many cores the new nodes of a decision take of each of the subscription's quotas.
type CoreQuotas map[string]int64

// Add counts n more new VMs that draw on those quotas; n can be negative.
func (c CoreQuotas) Add(quotas []cloud.CoreQuota, n int) {
	for _, quota := range quotas {
		c[quota.Name] += quota.PerNode * int64(n)
	}
}

// Bounds yields what is left of each of the quotas.
func (c CoreQuotas) Bounds(quotas []cloud.CoreQuota, yield func(Bound)) {
	for _, quota := range quotas {
		if quota.PerNode > 0 {
			yield(Bound{Limit{Code: why.CoreQuota, quota: quota.Name, cores: quota.Limit}, max(quota.Free-c[quota.Name], 0), quota.PerNode})
		}
	}
}
