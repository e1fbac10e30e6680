package azure

import (
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// Azure refuses the whole of a write for any part of it. These functions find the part that can be had.

// fitQuota cuts the batch down to the cores that are left, and reports whether any VM fits.
func fitQuota(batch []*increase, err *cloud.Error) bool {
	quota, known := arm.QuotaOf(err)
	if !known {
		return false
	}
	inFamily := lo.Filter(batch, func(inc *increase, _ int) bool {
		return quota.Family != "" && strings.EqualFold(inc.size.Family, quota.Family)
	})
	limited := lo.CoalesceSliceOrEmpty(inFamily, batch)
	for _, inc := range limited {
		wanted := inc.goal - inc.base
		// Azure's own figure is the surest, but it covers all the sizes that the quota limits.
		cores := (quota.Asked + wanted - 1) / wanted
		if len(limited) > 1 && inc.size.QuotaVCPUs > 0 {
			cores = inc.size.QuotaVCPUs
		}
		inc.maxDelta = min(wanted, quota.Left/cores)
		quota.Left -= inc.maxDelta * cores
		if inc.maxDelta < wanted {
			inc.outcome.Err = err
		}
	}
	return slices.ContainsFunc(batch, func(inc *increase) bool { return inc.maxDelta > 0 })
}

// dropRefusedSizes gives up on the sizes of a pool that the error names, and reports whether any other is left.
func dropRefusedSizes(batch []*increase, err *cloud.Error) bool {
	refused := lo.Filter(batch, func(inc *increase, _ int) bool {
		return err.Class == cloud.NoCapacity && strings.Contains(strings.ToLower(err.Message), strings.ToLower(inc.vmSize))
	})
	for _, inc := range refused {
		inc.maxDelta, inc.outcome.Err = 0, err
	}
	return len(refused) > 0 && len(refused) < len(batch)
}

// takeRemainingQuota asks for what fits after a resize was accepted and then failed on a quota. It does so
// before the failure is reported, so that the next decision turns elsewhere only for the rest.
func (p *Provider) takeRemainingQuota(ctx context.Context, r *armResource, failed []*increase, failure *cloud.Error) {
	if p.asWriter(ctx, r, writeTimeout, func(ctx context.Context) *cloud.Error { return p.readFresh(ctx, r) }) != nil {
		return
	}
	var batch []*increase
	p.locked(func() {
		for _, inc := range failed {
			// AKS keeps the counts of such a write, whose VMs will never come.
			if s := inc.nodeGroup.state; r.doc.Failed && !r.doc.ExactCount {
				s.upcoming, s.profile.surplus = 0, s.profile.surplus+inc.goal-inc.base
				s.profile.reconcile(s.live, s.upcoming)
			}
			again := *inc
			again.outcome = &cloud.Outcome{}
			batch = append(batch, &again)
		}
	})
	// Figures that left room for all of it would repeat the same write for ever.
	if fitQuota(batch, failure) && slices.ContainsFunc(batch, func(inc *increase) bool { return inc.outcome.Err != nil }) {
		p.increaseResource(ctx, r, batch)
	}
}
