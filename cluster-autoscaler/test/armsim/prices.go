package armsim

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// PricesHost serves the Retail Prices API.
const PricesHost = "prices.azure.com"

// Price is what a VM size costs for an hour, in dollars. The API lists it among the rows that go with it in Azure,
// and that are no price of a Linux VM.
type Price struct {
	Size string
	// A price of 0 has no row.
	Linux, Windows, Spot float64
}

// SetPrices replaces what the Retail Prices API lists, which is nothing at first.
func (s *Sim) SetPrices(prices ...Price) {
	defer s.lock()()
	s.prices = slices.Clone(prices)
}

// PriceOf returns what SetPrices has given the size.
func (s *Sim) PriceOf(size string) Price {
	defer s.lock()()
	return s.prices[slices.IndexFunc(s.prices, func(price Price) bool { return price.Size == size })]
}

// FailPrices makes the API answer the next request for that page, counted from 1, with the status.
func (s *Sim) FailPrices(page, status int) {
	defer s.lock()()
	s.priceFaults = append(s.priceFaults, [2]int{page, status})
}

// PriceCall is one request to the Retail Prices API.
type PriceCall struct {
	At           time.Time
	Page, Status int
	// Authorized is set if it carried a token, which it has no use for.
	Authorized bool
}

// PriceCalls returns every such request so far. They are not among Calls.
func (s *Sim) PriceCalls() []PriceCall {
	defer s.lock()()
	return slices.Clone(s.priceCalls)
}

var filterTerm = regexp.MustCompile(`^(\w+) eq '([^']*)'$`)

func (s *Sim) listPrices(r *request) (answer response) {
	query := r.URL.Query()
	skip, _ := strconv.Atoi(query.Get("$skip"))
	number := skip/s.opts.PageSize + 1
	// The API names its wait in good answers too, and may leave out Retry-After.
	answer.header = http.Header{"X-Ms-Ratelimit-Retailprices-Retry-After": {"60"}}
	defer func() {
		s.priceCalls = append(s.priceCalls, PriceCall{At: s.now, Page: number, Status: answer.status, Authorized: r.Header.Get("Authorization") != ""})
	}()
	if i := slices.IndexFunc(s.priceFaults, func(fault [2]int) bool { return fault[0] == number }); i >= 0 {
		answer.status, s.priceFaults = s.priceFaults[i][1], slices.Concat(s.priceFaults[:i], s.priceFaults[i+1:])
		return answer
	}
	currency := cmp.Or(strings.Trim(query.Get("currencyCode"), "'"), "USD")
	rows := s.priceRows(currency)
	for term := range strings.SplitSeq(query.Get("$filter"), " and ") {
		parts := filterTerm.FindStringSubmatch(term)
		if r.Method != http.MethodGet || r.URL.Path != "/api/retail/prices" || parts == nil && term != "" {
			answer.status = http.StatusBadRequest
			return answer
		}
		if parts != nil {
			field := choose(parts[1] == "priceType", "type", parts[1])
			rows = slices.DeleteFunc(rows, func(row object) bool { return row[field] != parts[2] })
		}
	}
	start := min(max(skip, 0), len(rows))
	end := min(start+s.opts.PageSize, len(rows))
	body := object{"BillingCurrency": currency, "CustomerEntityId": "Default", "CustomerEntityType": "Retail", "Items": rows[start:end], "Count": end - start, "NextPageLink": nil}
	if end < len(rows) {
		query.Set("$skip", strconv.Itoa(end))
		body["NextPageLink"] = "https://" + PricesHost + ":443" + r.URL.Path + "?" + query.Encode()
	}
	answer.status, answer.body = http.StatusOK, body
	return answer
}

// priceRows takes every currency to be worth a dollar.
func (s *Sim) priceRows(currency string) []object {
	rows := []object{}
	for _, price := range s.prices {
		name := strings.ReplaceAll(strings.TrimPrefix(price.Size, "Standard_"), "_", " ")
		add := func(kind, product, priority string, amount float64, primary bool) {
			if amount > 0 {
				rows = append(rows, object{
					"currencyCode": currency, "tierMinimumUnits": 0, "retailPrice": amount, "unitPrice": amount, "armRegionName": s.opts.Location,
					"effectiveStartDate": "1999-01-01T00:00:00Z", "meterName": name + priority, "skuName": name + priority, "productName": product,
					"serviceName": "Virtual Machines", "serviceFamily": "Compute", "unitOfMeasure": "1 Hour", "type": kind,
					"isPrimaryMeterRegion": primary, "armSkuName": price.Size,
				})
			}
		}
		series := "Virtual Machines " + name + " Series"
		add("Consumption", name+" Series Cloud Services", "", 2*price.Linux, true)
		add("Consumption", series, " Low Priority", price.Linux/5, true)
		add("Reservation", series, "", 5000*price.Linux, true)
		add("DevTestConsumption", series+" Windows", "", price.Linux, true)
		add("Consumption", series+" Windows", "", price.Windows, true)
		add("Consumption", series, " Spot", price.Spot, true)
		add("Consumption", series, "", price.Linux, false)
	}
	return rows
}
