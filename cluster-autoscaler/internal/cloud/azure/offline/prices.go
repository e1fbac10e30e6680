package offline

import (
	"cmp"
	"fmt"
	"time"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/retailprices"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

// ReadPriceFile reads saved answers of the Retail Prices API, one after another.
func ReadPriceFile(path string) ([]retailprices.Item, error) {
	text, err := textfile.Read(path, DocumentLimit)
	if err != nil {
		return nil, err
	}
	var found Contents
	if err = found.Read(Document{Name: path, Data: text}); err == nil && len(found.Prices) == 0 {
		err = fmt.Errorf("%s has no Items: save an answer of the Retail Prices API", path)
	}
	return found.Prices, err
}

// checkPrices looks at the rows that one file has added. billingCurrency is that of its pages.
func (c *Contents) checkPrices(name string, from int, billingCurrency string) error {
	items := c.Prices[from:]
	for i := range items {
		items[i].CurrencyCode = cmp.Or(items[i].CurrencyCode, billingCurrency)
	}
	catalog, err := retailprices.NewCatalog(items, time.Time{})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(items) > 0 && catalog.Len() == 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s: none of its %d rows is a VM's price for an hour, of type Consumption", name, len(items)))
	}
	return nil
}
