package azure_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func (r *rig) startWith(opts options.Cloud, sets ...armsim.ScaleSet) {
	r.Helper()
	r.sim.SetPrices(armsim.Price{Size: d2, Linux: 0.096, Windows: 0.188, Spot: 0.02}, armsim.Price{Size: d4, Linux: 0.192})
	for _, set := range sets {
		r.sim.AddScaleSet(set)
		opts.Nodes = append(opts.Nodes, "0:50:"+set.Name)
	}
	r.open(opts)
	require.NoError(r, r.Refresh(r.ctx))
}

func (r *rig) prices() map[string]float64 {
	return lo.SliceToMap(r.NodeGroups(), func(g cloud.NodeGroup) (string, float64) { return g.ID, lo.FromPtr(g.Price).PerHour.Units() })
}

func TestEachGroupGetsThePriceOfItsKind(t *testing.T) {
	file := filepath.Join(t.TempDir(), "prices.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"Items": [{"armSkuName": "standard_d8s_v3", "armRegionName": "eastus", "retailPrice": 0.3}]}`), 0o600))
	simulate(t, func(r *rig) {
		r.startWith(options.Cloud{WantsPrices: true, PriceDiscount: 50, PriceFile: file},
			armsim.ScaleSet{Name: "linux", Size: d2}, armsim.ScaleSet{Name: "windows", Size: d2, Windows: true},
			armsim.ScaleSet{Name: "spot", Size: d2, Spot: true}, armsim.ScaleSet{Name: "spot-without-row", Size: d4, Spot: true},
			armsim.ScaleSet{Name: "mix", Mix: []string{d2, d4}, Flexible: true}, armsim.ScaleSet{Name: "file", Size: d8},
			armsim.ScaleSet{Name: "tag", Size: d8, Tags: map[string]string{cloud.PriceTag: "0.25"}},
			armsim.ScaleSet{Name: "tag-of-size", Size: d8, Tags: map[string]string{cloud.PriceTag: "1", strings.ToUpper(cloud.PriceTag + "_" + d8): "0.26 usd"}},
			armsim.ScaleSet{Name: "euros", Size: d4, Tags: map[string]string{cloud.PriceTag: "0.1 EUR"}},
			armsim.ScaleSet{Name: "unlisted", Size: "Standard_E4s_v3"})
		require.Equal(t, map[string]float64{
			"linux": 0.048, "windows": 0.094, "spot": 0.02, "spot-without-row": 0.192, "mix": 0.096, "file": 0.15, "tag": 0.25, "tag-of-size": 0.26, "euros": 0.096, "unlisted": 0,
		}, r.prices())
		require.Equal(t, cloud.MoneyOf(0.048), r.group("mix").Price.Of(d2))
		warnings := strings.Join(r.Warnings(), "\n")
		require.Contains(t, warnings, "unlisted has no price")
		require.Contains(t, warnings, "the other prices are in USD")
		require.False(t, lo.SomeBy(r.sim.PriceCalls(), func(call armsim.PriceCall) bool { return call.Authorized }))
	})
}

func TestThePricesAPIIsCalledOnlyWhenItIsNeeded(t *testing.T) {
	tagged := map[string]string{cloud.PriceTag: "1"}
	simulate(t, func(r *rig) {
		r.startWith(options.Cloud{}, armsim.ScaleSet{Name: "a", Size: d2})
		r.run(time.Minute)
		require.Empty(t, r.sim.PriceCalls(), "with no price feature")
		require.Empty(t, r.calls(armsim.ListUsages))
	})
	simulate(t, func(r *rig) {
		r.startWith(options.Cloud{WantsPrices: true}, armsim.ScaleSet{Name: "a", Size: d2, Tags: tagged})
		require.Empty(t, r.sim.PriceCalls(), "with a tag on every group")
	})
	simulateWith(t, armsim.Options{ARMHost: "management.chinacloudapi.cn"}, func(r *rig) {
		r.env["ARM_CLOUD"] = "AzureChinaCloud"
		r.startWith(options.Cloud{WantsPrices: true}, armsim.ScaleSet{Name: "a", Size: d2})
		require.Empty(t, r.sim.PriceCalls(), "in a sovereign cloud")
		require.Contains(t, strings.Join(r.Warnings(), "\n"), "a has no price")
	})
}

func TestOldPricesServeUntilAWholeListHasCome(t *testing.T) {
	simulate(t, func(r *rig) {
		r.startWith(options.Cloud{WantsPrices: true}, armsim.ScaleSet{Name: "small", Size: d2}, armsim.ScaleSet{Name: "large", Size: d4})
		first, fetched := len(r.sim.PriceCalls()), r.group("large").Price.Fetched
		r.sim.SetPrices(armsim.Price{Size: d2, Linux: 0.1, Windows: 0.2})
		r.sim.FailPrices(2, http.StatusTooManyRequests)
		time.Sleep(12 * time.Hour)
		r.run(30 * time.Second)
		require.Equal(t, map[string]float64{"small": 0.096, "large": 0.192}, r.prices())
		began := time.Now()
		r.mustIncrease("small", 1)
		require.Zero(t, time.Since(began))

		r.run(35 * time.Second)
		calls := r.sim.PriceCalls()[first:]
		require.Equal(t, []int{1, 2, 2}, lo.Map(calls, func(call armsim.PriceCall, _ int) int { return call.Page }))
		require.Equal(t, time.Minute, calls[2].At.Sub(calls[1].At))
		require.Equal(t, map[string]float64{"small": 0.1, "large": 0.192}, r.prices())
		require.Equal(t, fetched, r.group("large").Price.Fetched, "a size that has vanished shows its age")
	})
}

func TestAFailedFetchIsRetriedEverMoreRarely(t *testing.T) {
	simulate(t, func(r *rig) {
		for range 3 {
			r.sim.FailPrices(1, http.StatusInternalServerError)
		}
		r.startWith(options.Cloud{WantsPrices: true}, armsim.ScaleSet{Name: "a", Size: d2})
		require.True(t, r.group("a").PricePending)
		r.run(8 * time.Minute)
		calls := r.sim.PriceCalls()
		require.Equal(t, []time.Duration{time.Minute, 3 * time.Minute, 7 * time.Minute},
			lo.Map(calls[1:4], func(call armsim.PriceCall, _ int) time.Duration { return call.At.Sub(calls[0].At) }))
		require.Equal(t, map[string]float64{"a": 0.096}, r.prices())
	})
}

func TestALinkToAnotherHostIsNotFollowed(t *testing.T) {
	for _, link := range []string{"https://management.azure.com:443", "http://prices.azure.com:443", "https://prices.azure.com:8443"} {
		simulate(t, func(r *rig) {
			r.rewrite = func(body string) string { return strings.ReplaceAll(body, "https://prices.azure.com:443", link) }
			r.startWith(options.Cloud{WantsPrices: true}, armsim.ScaleSet{Name: "a", Size: d2})
			require.Len(t, r.sim.PriceCalls(), 1)
			require.Nil(t, r.group("a").Price)
			require.Contains(t, r.log.String(), "its link leads to")
		})
	}
}

func (r *rig) freeCores(id string) map[string]int64 {
	return lo.SliceToMap(r.group(id).Quotas, func(quota cloud.CoreQuota) (string, int64) { return quota.Name, quota.Free })
}

func TestQuotasCountOurIncreasesUntilTheyAreReadAgain(t *testing.T) {
	simulate(t, func(r *rig) {
		const family, pages = "standardDSv3Family", 2
		r.sim.SetQuota(family, 20)
		r.sim.SetQuota(armsim.RegionalQuota, 100)
		r.sim.SetQuota(armsim.SpotQuota, 0)
		r.startWith(options.Cloud{CheckQuota: true}, armsim.ScaleSet{Name: "d", Size: d4, Capacity: 2},
			armsim.ScaleSet{Name: "e", Size: "Standard_E8-4s_v3"}, armsim.ScaleSet{Name: "spot", Size: d4, Spot: true})
		require.Equal(t, map[string]int64{family: 12, "cores": 92}, r.freeCores("d"))
		require.Equal(t, map[string]int64{"lowPriorityCores": 0}, r.freeCores("spot"))
		require.Equal(t, []cloud.CoreQuota{{Name: "cores", Limit: 100, Free: 92, PerNode: 8}}, r.group("e").Quotas, "a constrained size counts in full")

		r.mustIncrease("e", 2)
		r.mustDelete("d", 1)
		r.run(4 * time.Minute)
		require.Equal(t, map[string]int64{family: 12, "cores": 76}, r.freeCores("d"), "a delete frees nothing until it is read")
		r.run(time.Minute)
		require.Equal(t, map[string]int64{family: 16, "cores": 80}, r.freeCores("d"))
		require.Len(t, r.calls(armsim.ListUsages), 2*pages)

		r.WatchQuota()
		r.run(time.Minute)
		require.Len(t, r.calls(armsim.ListUsages), 3*pages, "a pod waits")
		r.sim.SetQuota(family, 4)
		require.Equal(t, cloud.Quota, classOf(r.increase("d", 1).Err))
		r.run(time.Second)
		require.Equal(t, map[string]int64{family: 0, "cores": 80}, r.freeCores("d"), "Azure has refused")
	})
}

func TestQuotasThatCannotBeReadSetNoLimit(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.SetQuota(armsim.RegionalQuota, 100)
		r.startWith(options.Cloud{CheckQuota: true}, armsim.ScaleSet{Name: "a", Size: d4})
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListUsages), Error: armsim.Error{Status: http.StatusForbidden, Code: "AuthorizationFailed"}})
		r.run(14 * time.Minute)
		require.NotEmpty(t, r.group("a").Quotas)
		r.run(2 * time.Minute)
		require.Empty(t, r.group("a").Quotas)
		require.Nil(t, r.group("a").Err)
		require.Equal(t, 1, strings.Count(r.log.String(), "usages/read on the subscription"))
	})
}
