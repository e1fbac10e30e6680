package retailprices

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const size = "Standard_D2as_v5"

var june = time.Date(2026, 6, 18, 0, 0, 0, 0, time.UTC)

func row(price float64, change func(*Item)) Item {
	item := Item{ArmSkuName: size, ArmRegionName: "eastus", RetailPrice: price, Type: "Consumption", ProductName: "Virtual Machines Dasv5 Series", SkuName: "D2as v5"}
	change(&item)
	return item
}

// find demands the same answer in any order of the rows.
func find(t *testing.T, offer Offer, now time.Time, items ...Item) (price float64) {
	offer.Region, offer.Size = "East US", "STANDARD_D2AS_V5"
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 20 {
		random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
		catalog, err := NewCatalog(items, now)
		require.NoError(t, err)
		rate, _ := catalog.Find(offer, now)
		require.True(t, i == 0 || rate.PerHour == cloud.MoneyOf(price), "the order of the rows matters")
		price = rate.PerHour.Units()
	}
	return price
}

func TestTheRowOfEachOffer(t *testing.T) {
	items := []Item{
		row(0.086, func(*Item) {}),
		row(0.178, func(i *Item) { i.ProductName, i.IsPrimaryMeterRegion = i.ProductName+" Windows", true }),
		row(0.178, func(i *Item) { i.ProductName, i.IsPrimaryMeterRegion = "Dasv5 Series Cloud Services", true }),
		row(9, func(i *Item) { i.ProductName = "Dasv5 Series Dedicated Host" }),
		row(0.017, func(i *Item) { i.MeterName, i.IsPrimaryMeterRegion = "D2as v5 Low Priority", true }),
		row(0.02, func(i *Item) { i.SkuName += " Spot" }),
		row(445, func(i *Item) { i.Type = "Reservation" }),
		row(0.5, func(i *Item) { i.Type = "DevTestConsumption" }),
		row(60, func(i *Item) { i.UnitOfMeasure = "1/Month" }),
		row(0.3, func(i *Item) { i.TierMinimumUnits = 100 }),
		row(0.4, func(i *Item) { i.ArmRegionName = "westus" }),
		row(0, func(i *Item) { i.IsPrimaryMeterRegion = true }),
	}
	for offer, want := range map[Offer]float64{{}: 0.086, {Spot: true}: 0.02, {Windows: true}: 0.178, {Windows: true, Spot: true}: 0} {
		require.Equal(t, want, find(t, offer, june, items...), "%+v", offer)
	}
}

func TestTheRowInEffect(t *testing.T) {
	during := func(price float64, start, end string) Item {
		return row(price, func(i *Item) { i.EffectiveStartDate, i.EffectiveEndDate = start, end })
	}
	may, july := during(0.03, "2026-05-01T00:00:00Z", "2026-05-31T23:59:00Z"), during(0.05, "2026-07-01T00:00:00Z", "")
	require.Equal(t, 0.04, find(t, Offer{}, june, may, during(0.04, "2026-06-01T00:00:00Z", ""), july))
	require.Equal(t, 0.05, find(t, Offer{}, june.AddDate(0, 1, 0), may, during(0.04, "2026-06-01T00:00:00Z", ""), july))
	require.Equal(t, 0.05, find(t, Offer{}, june, may, july), "the nearest in time")
	require.Equal(t, 0.1, find(t, Offer{}, june, row(0.2, func(*Item) {}), row(0.1, func(i *Item) { i.IsPrimaryMeterRegion = true })))
	require.Equal(t, 0.2, find(t, Offer{}, june, row(0.2, func(*Item) {}), row(0.1, func(*Item) {})))
}

func TestMixedCurrenciesAreRefused(t *testing.T) {
	_, err := NewCatalog([]Item{row(1, func(i *Item) { i.CurrencyCode = "USD" }), row(1, func(i *Item) { i.CurrencyCode = "eur" })}, june)
	require.ErrorContains(t, err, "USD in one row and EUR in another")
}
