package azure

import (
	"context"
	"maps"
	"time"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// maxPowerReads bounds the instance views that one refresh asks for.
const maxPowerReads = 20

// WatchPower implements cloud.Provider. A scale set's list has the power states, so it is read early.
// That of a VMs pool has none, so each such VM is asked by itself.
func (p *Provider) WatchPower(providerIDs []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unready := lo.SliceToMap(providerIDs, func(id string) (string, bool) { return cloud.Key(id), true })
	if maps.Equal(unready, p.unready) {
		return
	}
	for _, g := range p.nodeGroups {
		for i := range g.state.instances {
			vm := &g.state.instances[i]
			if key := cloud.Key(vm.ProviderID); unready[key] != p.unready[key] && unready[key] != vm.isOff() {
				vm.powerRead = time.Time{}
				g.resource.instancesRead.wanted = g.resource.instancesRead.wanted || vm.HasView
			}
		}
	}
	p.unready = unready
}

func (p *Provider) refreshPower(ctx context.Context, now time.Time, wait time.Duration) {
	var jobs []func()
	p.locked(func() {
		for _, g := range p.nodeGroups {
			if g.resource.list != p.pools {
				continue
			}
			for i := range g.state.instances {
				vm := &g.state.instances[i]
				watched := vm.State == cloud.Stopped || vm.State == cloud.Running && len(p.unready) > 0 && p.unready[cloud.Key(vm.ProviderID)]
				if watched && now.Sub(vm.powerRead) >= p.cfg.InstancesTTL && len(jobs) < maxPowerReads {
					vm.powerRead = now
					id, name := vm.identity(), vm.Name
					jobs = append(jobs, func() {
						p.runTask(ctx, id, wait, readTimeout, func(ctx context.Context) { p.readPower(ctx, g, id, name) })
					})
				}
			}
		}
	})
	p.inParallel(jobs)
}

func (p *Provider) readPower(ctx context.Context, g *nodeGroup, id identity, name string) {
	power, err := p.client.PowerState(ctx, name)
	if err != nil {
		klog.FromContext(ctx).V(1).Info("Cannot read a VM's power state; will retry", "vm", name, "err", err)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range g.state.instances {
		if vm := &g.state.instances[i]; vm.identity() == id {
			before := *vm
			vm.Power = power
			vm.setState(&before, g.state.shortage, p.cfg)
		}
	}
	g.state.recount()
}
