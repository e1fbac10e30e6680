package azure

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

const (
	skuTimeout = 2 * time.Minute
	skuTTL     = 24 * time.Hour
	skuMissTTL = 10 * time.Minute
)

func (p *Provider) skusDue(now time.Time) bool {
	if p.location() == "" || len(p.nodeGroups) == 0 {
		return false
	}
	if read := p.skuList; read.err != nil {
		// The list is large, so a lasting failure is retried ever more rarely.
		return read.due(now.Add(-min(now.Sub(read.failingSince)/2, skuMissTTL)), 0)
	}
	for _, g := range p.nodeGroups {
		p.updateTemplate(g)
		if slices.ContainsFunc(g.model.Sizes(), func(size string) bool { return size != "" && size != sku.Mix && p.liveSKUs.Find(size, "") == nil }) {
			return p.skuList.due(now, skuMissTTL)
		}
	}
	return p.skuList.due(now, skuTTL)
}

// refreshSKUs keeps the last good list until there is a new one.
func (p *Provider) refreshSKUs(ctx context.Context, now time.Time, wait time.Duration) {
	var due bool
	var location string
	if p.locked(func() { due, location = p.skusDue(now), p.location() }); !due {
		return
	}
	p.runTask(ctx, &p.skuList, wait, skuTimeout, func(ctx context.Context) {
		skus, err := sku.List(ctx, p.client, location)
		p.locked(func() {
			if err != nil {
				p.failRead(ctx, &p.skuList, err, "VM sizes", location)
				return
			}
			p.liveSKUs = sku.NewCatalog(skus)
			p.skuList.succeed(now)
		})
	})
}

// ListSKUs reads the VM sizes of a location from Azure. It takes the account from the
// --cloud-config file and the variables, as config.Load does, and the location too if none is given.
func ListSKUs(ctx context.Context, configFile, location string, getenv func(string) string, deps Deps) ([]sku.SKU, error) {
	cfg, err := config.LoadAccount(configFile, getenv)
	if err != nil {
		return nil, err
	}
	if location = cmp.Or(arm.RegionName(location), cfg.Location); location == "" {
		return nil, errors.New("no location: pass --location, or set LOCATION (location in the --cloud-config file)")
	}
	p, err := New(cfg, deps)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	ctx, cancel := context.WithTimeout(ctx, skuTimeout)
	defer cancel()
	skus, failure := sku.List(ctx, p.client, location)
	return skus, asError(failure)
}
