// Package retailprices reads Azure's list prices of VMs, from the Retail Prices API or from its saved answers.
package retailprices

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// Item is a row of the API. A saved one may lack any field after SkuName.
type Item struct {
	ArmSkuName, ArmRegionName  string
	RetailPrice                float64
	Type, ProductName, SkuName string

	MeterName, ServiceName, UnitOfMeasure, CurrencyCode string
	TierMinimumUnits                                    float64
	EffectiveStartDate, EffectiveEndDate                string
	IsPrimaryMeterRegion                                bool
}

// Offer is a way to have a VM.
type Offer struct {
	Region, Size  string
	Windows, Spot bool
}

func (o Offer) key() Offer {
	o.Region, o.Size = arm.RegionName(o.Region), strings.ToLower(o.Size)
	return o
}

// Rate is the price of an offer for some time.
type Rate struct {
	PerHour cloud.Money
	// Fetched is zero for a rate from a file.
	Fetched time.Time

	start, end time.Time
	primary    bool
}

// Catalog holds rates of one currency. The zero value is empty.
type Catalog struct {
	// Currency is "" if no row names one.
	Currency string
	rates    map[Offer][]Rate
}

// NewCatalog keeps the rows that are a VM's price for an hour.
func NewCatalog(items []Item, fetched time.Time) (Catalog, error) {
	c := Catalog{rates: map[Offer][]Rate{}}
	for i := range items {
		item := &items[i]
		offer, isVM := offerOf(item)
		if !isVM {
			continue
		}
		currency := strings.ToUpper(strings.TrimSpace(item.CurrencyCode))
		if c.Currency = cmp.Or(c.Currency, currency); currency != "" && currency != c.Currency {
			return Catalog{}, fmt.Errorf("currencyCode is %s in one row and %s in another; give prices in one currency", c.Currency, currency)
		}
		c.rates[offer] = append(c.rates[offer], Rate{
			PerHour: cloud.MoneyOf(item.RetailPrice), Fetched: fetched, primary: item.IsPrimaryMeterRegion,
			start: arm.ParseTime(item.EffectiveStartDate), end: arm.ParseTime(item.EffectiveEndDate),
		})
	}
	return c, nil
}

// offerOf goes by the suffixes of the names, since no field gives the operating system or the priority.
func offerOf(item *Item) (_ Offer, isVM bool) {
	is := func(field, want string) bool { return field == "" || strings.EqualFold(strings.TrimSpace(field), want) }
	ends := func(suffix string, names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(strings.ToLower(strings.TrimSpace(name)), suffix) })
	}
	// These products have the VM's size, at other prices.
	product := strings.ToLower(strings.ReplaceAll(item.ProductName, " ", ""))
	isVM = is(item.Type, "Consumption") && is(item.ServiceName, "Virtual Machines") && is(item.UnitOfMeasure, "1 Hour") && item.TierMinimumUnits == 0 &&
		item.ArmSkuName != "" && item.RetailPrice < cloud.MaxPrice && cloud.MoneyOf(item.RetailPrice) > 0 &&
		!strings.Contains(product, "cloudservices") && !strings.Contains(product, "dedicatedhost") && !ends(" low priority", item.SkuName, item.MeterName)
	return Offer{
		Region: item.ArmRegionName, Size: strings.TrimSpace(item.ArmSkuName),
		Windows: ends(" windows", item.ProductName) || ends(" win", item.ProductName), Spot: ends(" spot", item.SkuName, item.MeterName),
	}.key(), isVM
}

// Len returns the number of offers.
func (c Catalog) Len() int { return len(c.rates) }

// Update returns the catalog with the offers of a newer one. Those that it lacks keep their rates, since the API can
// leave most sizes out for days.
func (c Catalog) Update(newer Catalog) Catalog {
	return Catalog{Currency: cmp.Or(newer.Currency, c.Currency), rates: lo.Assign(c.rates, newer.rates)}
}

// Find returns the rate in effect that began last, or else the nearest in time.
func (c Catalog) Find(offer Offer, now time.Time) (_ Rate, found bool) {
	rates := c.rates[offer.key()]
	if len(rates) == 0 {
		// A row without a region is for any.
		offer.Region = ""
		if rates = c.rates[offer.key()]; len(rates) == 0 {
			return Rate{}, false
		}
	}
	distance := func(r Rate) time.Duration {
		if !r.end.IsZero() && now.After(r.end) {
			return now.Sub(r.end)
		}
		return max(r.start.Sub(now), 0)
	}
	return slices.MinFunc(rates, func(a, b Rate) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), b.start.Compare(a.start),
			cmp.Compare(lo.Ternary(a.primary, 0, 1), lo.Ternary(b.primary, 0, 1)), cmp.Compare(b.PerHour, a.PerHour))
	}), true
}
