package cloud

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
)

// Money is an amount in millionths of the currency's unit, so that equal sums compare equal. In JSON it is in whole units.
type Money int64

// MoneyOf rounds an amount in whole units.
func MoneyOf(units float64) Money { return Money(math.Round(units * 1e6)) }

// Units returns the amount in whole units.
func (m Money) Units() float64 { return float64(m) / 1e6 }

func (m Money) String() string { return strconv.FormatFloat(m.Units(), 'f', -1, 64) }

// MarshalJSON implements json.Marshaler.
func (m Money) MarshalJSON() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (m *Money) UnmarshalJSON(data []byte) error {
	var units float64
	err := json.Unmarshal(data, &units)
	*m = MoneyOf(units)
	return err
}

// MaxPrice bounds a VM's price for an hour in any currency, so that no sum overflows.
const MaxPrice = 1e8

// PriceTag gives a node group's price for an hour. With "_" and a VM size after it, it is for that size alone.
const PriceTag = TemplateTagPrefix + "price"

// PriceSource is where a price comes from.
type PriceSource string

// The sources, of which each outranks the next.
const (
	FromTag  PriceSource = "tag"
	FromFile PriceSource = "file"
	FromAPI  PriceSource = "api"
)

// Price is what a node group's VMs cost. It is never modified, and never zero.
type Price struct {
	// PerHour is that of the next VM. If Azure picks among sizes, it is the dearest, and BySize has each by lower-case name.
	PerHour  Money            `json:"perHour"`
	BySize   map[string]Money `json:"bySize,omitempty"`
	Currency string           `json:"currency"`
	Source   PriceSource      `json:"source"`
	// Fetched is when the API last listed it.
	Fetched time.Time `json:"fetched,omitzero"`
	// AboveMaxPrice is set if a Spot node group's maximum price is lower, so that Azure refuses and evicts its VMs.
	AboveMaxPrice bool `json:"aboveMaxPrice,omitempty"`
}

// Of returns what a VM of that size costs for an hour.
func (p *Price) Of(size string) Money { return lo.ValueOr(p.BySize, strings.ToLower(size), p.PerHour) }

// CoreQuota is one of the subscription's limits on cores, as it applies to a node group. All that name it share it.
type CoreQuota struct {
	Name  string `json:"name"`
	Limit int64  `json:"limit"`
	// Free is what is left, and PerNode what a new VM takes.
	Free    int64 `json:"free"`
	PerNode int64 `json:"perNode"`
}
