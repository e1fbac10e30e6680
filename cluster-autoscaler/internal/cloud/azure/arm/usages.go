package arm

import (
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Usage is how much of one of the subscription's quotas is used in a location.
type Usage struct {
	Name        string
	Used, Limit int64
}

// Usages are all of a location's. Use Find.
type Usages map[string]Usage

// usageKey is needed because the SKU list and the usages spell a family with different case and spaces.
func usageKey(name string) string { return strings.ToLower(strings.ReplaceAll(name, " ", "")) }

// UsagesOf indexes Azure's entries.
func UsagesOf(entries []*armcompute.Usage) Usages {
	usages := Usages{}
	for _, entry := range entries {
		if name := lo.FromPtr(lo.FromPtr(entry.Name).Value); name != "" && entry.Limit != nil {
			usages[usageKey(name)] = Usage{Name: name, Used: int64(lo.FromPtr(entry.CurrentValue)), Limit: *entry.Limit}
		}
	}
	return usages
}

// Find returns the usage of that name.
func (u Usages) Find(name string) (_ Usage, found bool) {
	usage, found := u[usageKey(name)]
	return usage, found
}

// Usages reads those of a location.
func (c *Client) Usages(ctx context.Context, location string) (Usages, *cloud.Error) {
	type page = armcompute.UsageClientListResponse
	entries, err := List(ctx, c, listUsages, "",
		func(sdk *SDK) *runtime.Pager[page] { return sdk.usages.NewListPager(location, nil) },
		func(p page) []*armcompute.Usage { return p.Value })
	return UsagesOf(entries), err
}
