package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/retailprices"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Prices says which prices apply, and whether they and the quotas are read.
type Prices struct {
	FilePrices retailprices.Catalog
	Currency   string
	// Discount is a percentage off the list prices of regular VMs.
	Discount                 float64
	WantsPrices, ChecksQuota bool
}

// FetchesPrices reports whether the Retail Prices API is called. Only the public cloud has one.
func (c *Config) FetchesPrices() bool {
	endpoint := func(of azcloud.Configuration) string {
		return strings.TrimSuffix(of.Services[azcloud.ResourceManager].Endpoint, "/")
	}
	return c.WantsPrices && endpoint(c.Cloud) == endpoint(azcloud.AzurePublic)
}

// LoadPrices reads --azure-price-file. more are the rows of other files.
func (c *Config) LoadPrices(opts options.Cloud, more []retailprices.Item) (err error) {
	c.Prices = Prices{Discount: opts.PriceDiscount, WantsPrices: opts.WantsPrices, ChecksQuota: opts.CheckQuota}
	var items []retailprices.Item
	if opts.PriceFile != "" {
		if items, err = offline.ReadPriceFile(opts.PriceFile); err != nil {
			return fmt.Errorf("--azure-price-file: %w", err)
		}
	}
	if c.FilePrices, err = retailprices.NewCatalog(append(items, more...), time.Time{}); err != nil {
		return fmt.Errorf("the files of prices disagree: %w", err)
	}
	inFiles := c.FilePrices.Currency
	if c.Currency = cmp.Or(opts.Currency, inFiles, "USD"); inFiles != "" && inFiles != c.Currency {
		return fmt.Errorf("--price-currency is %s, but the file of prices is in %s", c.Currency, inFiles)
	}
	return nil
}
