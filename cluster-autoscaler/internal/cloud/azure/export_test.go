package azure

import "tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"

// SwapBackends puts what swap returns in the place of each backend. No call may be under way.
func (p *Provider) SwapBackends(swap func(backend.Backend) backend.Backend) {
	p.locked(func() {
		for _, list := range []*resourceList{p.scaleSets, p.pools} {
			list.backend = swap(list.backend)
		}
	})
}
