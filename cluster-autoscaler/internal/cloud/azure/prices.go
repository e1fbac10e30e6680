package azure

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/retailprices"
)

const (
	pricesTTL = 12 * time.Hour
	// pricesTimeout includes the waits for the API's rate limit.
	pricesTimeout = time.Hour
)

// listPrices is what the Retail Prices API has given.
type listPrices struct {
	catalog retailprices.Catalog
	read    readState
	// regions are those of the last whole fetch.
	regions []string
}

// updatePrice keeps the node group's price identical while it says the same.
func (inv *inventory) updatePrice(g *nodeGroup, now time.Time) {
	if price := inv.priceOf(&g.model, now); !reflect.DeepEqual(price, g.price) {
		g.price = price
	}
	g.pricePending = g.price == nil && inv.cfg.FetchesPrices() && !slices.Contains(inv.prices.regions, g.model.Location)
	if g.price == nil && inv.cfg.WantsPrices && !g.pricePending && g.model.VMSize != "" {
		inv.warn("%s has no price for %s, so it is chosen last and never consolidated: tag it %s, or give a file of prices that has the size",
			g.ID, strings.Join(g.model.Sizes(), " or "), cloud.PriceTag)
	}
}

// priceOf returns nil unless each size that the next VM can have has a price.
func (inv *inventory) priceOf(m *nodetemplate.Model, now time.Time) *cloud.Price {
	var dearest *cloud.Price
	bySize := map[string]cloud.Money{}
	for _, size := range m.Sizes() {
		price := inv.priceOfSize(m, size, now)
		if price == nil {
			return nil
		}
		if bySize[strings.ToLower(size)] = price.PerHour; dearest == nil || price.PerHour > dearest.PerHour {
			dearest = price
		}
	}
	if len(m.Mix) > 0 {
		dearest.BySize = bySize
	}
	return dearest
}

func (inv *inventory) priceOfSize(m *nodetemplate.Model, size string, now time.Time) *cloud.Price {
	price := &cloud.Price{Currency: inv.cfg.Currency, Source: cloud.FromTag}
	var err error
	if price.PerHour, err = nodetemplate.TaggedPrice(m.Tags, size, price.Currency); err != nil {
		inv.warn("%s: %v", m.AzureID[strings.LastIndexByte(m.AzureID, '/')+1:], err)
	} else if price.PerHour > 0 {
		return price
	}
	// Under a priority mix the next VM may be a regular one. Spot without a row costs at most the regular price.
	spot := m.Spot && !m.PriorityMix
	for _, asSpot := range lo.Uniq([]bool{spot, false}) {
		offer := retailprices.Offer{Region: m.Location, Size: size, Windows: m.Windows && !m.HybridBenefit, Spot: asSpot}
		rate, found := inv.cfg.FilePrices.Find(offer, now)
		if price.Source = cloud.FromFile; !found {
			price.Source = cloud.FromAPI
			if rate, found = inv.prices.catalog.Find(offer, now); !found {
				continue
			}
		}
		price.PerHour, price.Fetched = rate.PerHour, rate.Fetched
		if !spot {
			price.PerHour = max(cloud.MoneyOf(rate.PerHour.Units()*(1-inv.cfg.Discount/100)), 1)
		}
		// Azure takes the maximum in dollars.
		price.AboveMaxPrice = asSpot && m.MaxSpotPrice > 0 && price.Currency == "USD" && m.MaxSpotPrice < rate.PerHour.Units()
		return price
	}
	return nil
}

// regionsWithoutPrices returns those of the node groups that neither a tag nor the file prices.
func (inv *inventory) regionsWithoutPrices(now time.Time) (regions []string) {
	for _, g := range inv.nodeGroups {
		inv.updateTemplate(g)
		needsAPI := func(size string) bool {
			price := inv.priceOfSize(&g.model, size, now)
			return price == nil || price.Source == cloud.FromAPI
		}
		if g.model.Location != "" && slices.ContainsFunc(g.model.Sizes(), needsAPI) {
			regions = append(regions, g.model.Location)
		}
	}
	return lo.Uniq(regions)
}

// refreshPrices keeps the last prices until there are new ones.
func (p *Provider) refreshPrices(ctx context.Context, now time.Time, wait time.Duration) {
	if !p.cfg.FetchesPrices() {
		return
	}
	var regions []string
	var due bool
	p.locked(func() {
		regions = p.regionsWithoutPrices(now)
		due = len(regions) > 0 && p.prices.read.due(now, lo.Ternary(lo.Every(p.prices.regions, regions), pricesTTL, 0))
	})
	if !due {
		return
	}
	p.runTask(ctx, &p.prices, wait, pricesTimeout, func(ctx context.Context) {
		fetched, err := p.fetchPrices(ctx, regions, now)
		p.locked(func() {
			if err == nil {
				p.prices.catalog, p.prices.regions = p.prices.catalog.Update(fetched), regions
				p.prices.read.succeed(now)
				return
			}
			read, ended := &p.prices.read, p.deps.Clock.Now()
			read.fail(arm.Errorf(cloud.Unreachable, "%v", err), ended, config.Backoff{}, 0)
			read.retryAt = ended.Add(min(time.Minute<<min(read.failures-1, 6), time.Hour))
			klog.FromContext(ctx).Info("Cannot read the Retail Prices API; will retry", "at", read.retryAt, "err", err)
			p.warn("the Retail Prices API cannot be read: allow HTTPS to prices.azure.com, or give --azure-price-file")
		})
	})
}

func (p *Provider) fetchPrices(ctx context.Context, regions []string, now time.Time) (retailprices.Catalog, error) {
	var all []retailprices.Item
	for _, region := range regions {
		items, err := retailprices.Client{Transport: p.deps.Transport, Sleep: p.sleep}.Fetch(ctx, region, p.cfg.Currency)
		if err != nil {
			return retailprices.Catalog{}, err
		}
		all = append(all, items...)
	}
	catalog, err := retailprices.NewCatalog(all, now)
	switch {
	case err != nil:
	case catalog.Len() == 0:
		err = errors.New("it lists no VM in " + strings.Join(regions, " or "))
	case cmp.Or(catalog.Currency, p.cfg.Currency) != p.cfg.Currency:
		err = errors.New("it answers in " + catalog.Currency + ", not in " + p.cfg.Currency)
	}
	return catalog, err
}
