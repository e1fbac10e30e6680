package arm

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
)

// Tags are a resource's tags. Their names match in any letter case, as in Azure.
type Tags map[string]string

// TagsOf converts tags as the SDK holds them.
func TagsOf(raw map[string]*string) Tags {
	return lo.MapValues(raw, func(text *string, _ string) string { return lo.FromPtr(text) })
}

// Get returns the value of a tag, and whether there is one.
func (t Tags) Get(name string) (string, bool) {
	if text, found := t[name]; found {
		return text, true
	}
	spelling, found := lo.FindKeyBy(t, func(other, _ string) bool { return strings.EqualFold(other, name) })
	return lo.Ternary(found, t[spelling], ""), found
}

// HasPrefixFold is strings.HasPrefix in any letter case, which is how ARM compares names.
func HasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// RegionName turns a display name, such as "East US", into the name that labels hold.
func RegionName(location string) string {
	return strings.ToLower(strings.ReplaceAll(location, " ", ""))
}

// ComputePath spells the start of a compute ID as the cloud controller does. Azure's own
// spelling of the resource group varies from call to call.
func ComputePath(id string) string {
	parts := strings.Split(strings.ToLower(id), "/")
	if len(parts) < 5 {
		return ""
	}
	return "/subscriptions/" + parts[2] + "/resourceGroups/" + parts[4] + "/providers/Microsoft.Compute"
}

// ResourceGroupOf returns the resource group of an ID, as it is spelt there.
func ResourceGroupOf(id string) string { return lo.NthOrEmpty(strings.Split(id, "/"), 4) }

// ParseTime takes a time without a zone as UTC, as the SDK does. One in another form is unknown.
func ParseTime(text string) time.Time {
	text = strings.Replace(text, " ", "T", 1)
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		at, _ = time.Parse(time.RFC3339Nano, text+"Z")
	}
	return at.UTC()
}

// ZoneLabel spells a zone as the label of a node does. It is empty outside zones.
func ZoneLabel(location, zone string) string {
	if zone == "" {
		return ""
	}
	return location + "-" + zone
}

// Is reports whether an optional field of the SDK holds one of the values, in any letter case.
func Is[Text ~string](field *Text, values ...string) bool {
	return slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(string(lo.FromPtr(field)), value) })
}

// PoolName returns the node pool that the tags name, and whether it is one of AKS.
func (t Tags) PoolName() (name string, byAKS bool) {
	if name, byAKS = t.Get("aks-managed-poolName"); !byAKS {
		name, _ = t.Get("poolName")
	}
	return name, byAKS
}
