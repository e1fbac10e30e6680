package options

import (
	"fmt"
	"regexp"
	"strings"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
)

var currencyCode = regexp.MustCompile(`^([A-Z]{3})?$`)

// resolvePrices checks the flags of prices and consolidation, and switches on what those features read.
func (c *commandLine) resolvePrices() {
	o := c.options
	cloud, consolidation := &o.Cloud, &o.Policy.Consolidation
	if o.Policy.UsesPrices() {
		cloud.WantsPrices, cloud.CheckQuota = true, cloud.CheckQuota || !c.set.Changed("azure-check-quota")
	}
	if cloud.Currency = strings.ToUpper(cloud.Currency); !currencyCode.MatchString(cloud.Currency) {
		c.note(invalid("price-currency", cloud.Currency, "want a code of three letters, such as EUR"))
	}
	if cloud.PriceDiscount >= 100 {
		c.note(invalid("price-discount", fmt.Sprint(cloud.PriceDiscount), "want a percentage below 100, such as 15"))
	}
	if consolidation.MinSaving > 100 {
		c.note(invalid("consolidate-min-saving", fmt.Sprint(consolidation.MinSaving), "want a percentage from 0 to 100"))
	}
	if consolidation.Budget > 100 {
		c.note(invalid("consolidate-budget", fmt.Sprint(consolidation.Budget), "want a percentage from 0 to 100"))
	}
	if consolidation.Backoff == 0 {
		c.note(invalid("consolidate-backoff-duration", "0s", "want more than zero, such as 30m"))
	}
	for _, text := range consolidation.QuietHours {
		if _, err := policy.ParseQuietHours(text); err != nil {
			c.note(invalid("consolidate-quiet-hours", text, "%v; want five cron fields in UTC and a duration, such as '0 9 * * 1-5 8h'", err))
		}
	}
	if consolidation.Enabled && !o.Report.WriteStatus {
		c.note(invalid("write-status-configmap", "false", "--consolidate records each replacement there, so that a crash cannot lose it"))
	}
}
