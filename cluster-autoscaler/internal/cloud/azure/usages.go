package azure

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

const (
	usagesTTL        = 5 * time.Minute
	watchedUsagesTTL = time.Minute
	// An older reading sets no limit, and Azure's refusal takes its place.
	maxUsagesAge = 15 * time.Minute

	usagesAction = "Microsoft.Compute/locations/usages/read"
)

// coreQuotas is the subscription's use of cores as it was last read, and what we have asked for since.
type coreQuotas struct {
	usages arm.Usages
	read   readState
	// watched is set if a pod has waited for a quota since the last read.
	watched   bool
	increases []*quotaIncrease
}

// quotaIncrease is new VMs that a reading may lack. answered is zero until Azure has taken or refused them.
type quotaIncrease struct {
	quotas   []cloud.CoreQuota
	vms      int
	answered time.Time
}

// WatchQuota implements cloud.Provider.
func (p *Provider) WatchQuota() { p.locked(func() { p.quotas.watched = true }) }

// updateQuotas sets the quotas that the node group's next VM draws on. In an instance mix, those are of the size
// that has the most room, since Azure takes any size that it can.
func (inv *inventory) updateQuotas(g *nodeGroup, now time.Time) {
	g.quotas = nil
	m := &g.model
	if inv.quotas.usages == nil || now.Sub(inv.quotas.read.at) > maxUsagesAge || m.CapacityReservation || m.Location != inv.location() {
		return
	}
	mostRoom := int64(-1)
	for _, name := range m.Sizes() {
		size := cmp.Or(inv.liveSKUs.Find(name, m.Location), inv.fileSKUs.Find(name, m.Location))
		for _, spot := range lo.Uniq([]bool{m.Spot, m.Spot && !m.PriorityMix}) {
			quotas, room := inv.quotas.of(size, spot), int64(math.MaxInt64)
			for _, quota := range quotas {
				room = min(room, quota.Free/quota.PerNode)
			}
			if room > mostRoom {
				g.quotas, mostRoom = quotas, room
			}
		}
	}
}

func (q *coreQuotas) of(size *sku.SKU, spot bool) (quotas []cloud.CoreQuota) {
	if size == nil {
		return nil
	}
	for _, name := range lo.Ternary(spot, []string{"lowPriorityCores"}, []string{size.Family, "cores"}) {
		usage, found := q.usages.Find(name)
		if !found {
			continue
		}
		free := usage.Limit - usage.Used
		for _, increase := range q.increases {
			free -= int64(increase.vms) * lo.FindOrElse(increase.quotas, cloud.CoreQuota{}, func(taken cloud.CoreQuota) bool { return taken.Name == usage.Name }).PerNode
		}
		quotas = append(quotas, cloud.CoreQuota{Name: usage.Name, Limit: usage.Limit, Free: max(free, 0), PerNode: int64(cmp.Or(size.QuotaVCPUs, size.VCPUs))})
	}
	return quotas
}

// takeQuota counts the increases against the quotas before they are sent, so that no decision spends those cores again.
// The function that it returns corrects that by their outcomes.
func (p *Provider) takeQuota(increases []cloud.Increase) (settle func([]cloud.Outcome)) {
	if !p.cfg.ChecksQuota {
		return func([]cloud.Outcome) {}
	}
	taken := make([]quotaIncrease, len(increases))
	p.update(func() {
		for i, increase := range increases {
			if g := p.nodeGroup(increase.NodeGroupID); g != nil && len(g.quotas) > 0 {
				// A deallocated VM holds its quota already.
				taken[i] = quotaIncrease{quotas: g.quotas, vms: max(increase.To-increase.From-g.state.deallocated+len(increase.Unusable), 0)}
				p.quotas.increases = append(p.quotas.increases, &taken[i])
			}
		}
	})
	return func(outcomes []cloud.Outcome) {
		p.update(func() {
			for i, outcome := range outcomes {
				if taken[i].answered = p.deps.Clock.Now(); !outcome.InDoubt() {
					taken[i].vms = max(taken[i].vms-(increases[i].To-increases[i].From-outcome.Added), 0)
				}
				p.quotas.read.wanted = p.quotas.read.wanted || lo.FromPtr(outcome.Err).Class == cloud.Quota
			}
		})
	}
}

func (p *Provider) usagesDue(now time.Time) bool {
	read := &p.quotas.read
	refusedSince := func(g *nodeGroup) bool {
		failure := g.state.increaseFailure
		return failure != nil && failure.Err.Class == cloud.Quota && failure.At.After(read.at)
	}
	read.wanted = read.wanted || slices.ContainsFunc(p.nodeGroups, refusedSince)
	return p.cfg.ChecksQuota && p.location() != "" && len(p.nodeGroups) > 0 && read.due(now, lo.Ternary(p.quotas.watched, watchedUsagesTTL, usagesTTL))
}

func (p *Provider) refreshUsages(ctx context.Context, now time.Time, wait time.Duration) {
	var due bool
	var location string
	if p.locked(func() { due, location = p.usagesDue(now), p.location() }); !due {
		return
	}
	p.runTask(ctx, &p.quotas, wait, readTimeout, func(ctx context.Context) {
		usages, err := p.client.Usages(ctx, location)
		p.locked(func() {
			q := &p.quotas
			if err != nil {
				p.failRead(ctx, &q.read, err, "quotas", location)
				q.read.retryAt = lo.Latest(q.read.retryAt, now.Add(lo.Ternary(isFinal(err), usagesTTL, watchedUsagesTTL)))
				if isFinal(err) {
					p.warn("the quotas cannot be read, so scale-ups find them by Azure's refusals: allow %s on the subscription", usagesAction)
				}
				return
			}
			q.usages, q.watched = usages, false
			q.read.succeed(now)
			q.increases = slices.DeleteFunc(q.increases, func(increase *quotaIncrease) bool {
				return !increase.answered.IsZero() && increase.answered.Before(now)
			})
		})
	})
}
