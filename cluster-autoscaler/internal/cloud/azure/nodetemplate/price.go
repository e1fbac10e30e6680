package nodetemplate

import (
	"fmt"
	"strconv"
	"strings"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// TaggedPrice returns the price for an hour that the tags give a VM size, or 0 if they give none.
func TaggedPrice(tags arm.Tags, size, currency string) (cloud.Money, error) {
	for _, name := range []string{cloud.PriceTag + "_" + size, cloud.PriceTag} {
		text, tagged := tags.Get(name)
		if !tagged {
			continue
		}
		number, unit, _ := strings.Cut(strings.TrimSpace(text), " ")
		amount, err := strconv.ParseFloat(number, 64)
		switch unit = strings.TrimSpace(unit); {
		case err != nil || !(amount < cloud.MaxPrice) || cloud.MoneyOf(amount) <= 0:
			return 0, fmt.Errorf("tag %s=%q is skipped: it must be a price above 0 for an hour, such as 0.192", name, text)
		case unit != "" && !strings.EqualFold(unit, currency):
			return 0, fmt.Errorf("tag %s=%q is skipped: the other prices are in %s; see --price-currency", name, text, currency)
		}
		return cloud.MoneyOf(amount), nil
	}
	return 0, nil
}
