package armsim_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

const (
	size    = "Standard_D2s_v3"
	setPath = "/resourceGroups/MC_Sandbox_Nodes/providers/Microsoft.Compute/virtualMachineScaleSets/a"
	pool    = "/resourceGroups/sandbox-cluster/providers/Microsoft.ContainerService/managedClusters/sandbox/agentPools/p"
)

// bench is a Sim with scale set "a" of three VMs, on a clock that the test moves.
type bench struct {
	*armsim.Sim
	t   *testing.T
	now time.Time
}

func newBench(t *testing.T, opts armsim.Options) *bench {
	b := &bench{t: t, now: time.Unix(1e9, 0)}
	opts.Now = func() time.Time { return b.now }
	b.Sim = armsim.New(opts)
	b.AddScaleSet(armsim.ScaleSet{Name: "a", Size: size, Capacity: 3})
	return b
}

func (b *bench) send(method, path, body string, header ...string) (int, string) {
	url := "https://management.azure.com/subscriptions/" + b.Options().Subscription + path + "?api-version=2024-11-01"
	req, err := http.NewRequestWithContext(b.t.Context(), method, url, strings.NewReader(body))
	require.NoError(b.t, err)
	req.Header.Set("Authorization", "Bearer "+armsim.Token)
	if len(header) > 0 {
		req.Header.Set(header[0], header[1])
	}
	answer, err := b.Do(req)
	require.NoError(b.t, err)
	text, err := io.ReadAll(answer.Body)
	require.NoError(b.t, err)
	return answer.StatusCode, string(text)
}

func (b *bench) put(capacity int, header ...string) int {
	status, _ := b.send("PUT", setPath, fmt.Sprintf(`{"location": "eastus", "sku": {"capacity": %d}}`, capacity), header...)
	return status
}

func (b *bench) shownCapacity() int {
	var set struct{ SKU struct{ Capacity int } }
	_, body := b.send("GET", strings.ToUpper(setPath), "")
	require.NoError(b.t, json.Unmarshal([]byte(body), &set))
	return set.SKU.Capacity
}

func TestALowCapacityLosesVMs(t *testing.T) {
	b := newBench(t, armsim.Options{})
	assert.Equal(t, 412, b.put(1, "If-Match", `"0"`))
	assert.Empty(t, b.Lost())
	assert.Equal(t, 200, b.put(1, "If-Match", `"1"`))
	assert.Len(t, b.Lost(), 2)
}

func TestAPreemptedDeleteCanLoseAnotherVM(t *testing.T) {
	b := newBench(t, armsim.Options{Timing: armsim.Timing{Delete: time.Minute}, Quirks: armsim.Quirks{ResizePreempts: true}})
	var named []string
	b.OnDelete(func(m armsim.Machine) { named = append(named, m.Name) })
	status, _ := b.send("POST", setPath+"/delete", `{"instanceIds": ["1", "7"]}`)
	assert.Equal(t, 400, status)
	b.send("POST", setPath+"/delete", `{"instanceIds": ["1", "2"]}`)
	assert.Equal(t, []string{"1", "2"}, named)
	assert.Equal(t, 1, b.Capacity("a"))
	b.put(2)
	require.Len(t, b.Lost(), 1)
	assert.Equal(t, "0", b.Lost()[0].Name)
}

func TestAPoolPutDropsTheSizesThatItOmitsAndKeepsTheLabels(t *testing.T) {
	b := newBench(t, armsim.Options{Timing: armsim.Timing{Operation: time.Minute}})
	b.AddPool(armsim.Pool{Name: "p", Labels: map[string]string{"a": "b"}, Taints: []string{"c=d:NoSchedule"}, Sizes: []armsim.PoolSize{{Size: size}, {Size: "Standard_D4s_v3", Count: 2}}})
	const body = `{"properties": {"virtualMachinesProfile": {"scale": {"manual": [{"size": "Standard_D2s_v3", "count": 1}]}}}}`
	status, _ := b.send("PUT", pool, body)
	assert.Equal(t, 200, status)
	assert.Len(t, b.Lost(), 2)
	assert.Equal(t, map[string]any{"a": "b"}, b.PoolSettings("p")["nodeLabels"])
	assert.Equal(t, []any{"c=d:NoSchedule"}, b.PoolSettings("p")["nodeTaints"])
	assert.Equal(t, "VirtualMachines", b.PoolSettings("p")["type"])
	assert.NotContains(t, b.PoolSettings("p"), "upgradeSettings")
	status, text := b.send("PUT", pool, body)
	assert.Equal(t, 409, status)
	assert.True(t, strings.HasPrefix(text, `{"code":"OperationNotAllowed"`), "AKS does not nest its errors: %s", text)
}

func TestTimePassesOnlyWhenTheClockSaysSo(t *testing.T) {
	b := newBench(t, armsim.Options{Timing: armsim.Timing{Boot: armsim.Forever, Stale: 10 * time.Second}})
	b.put(4)
	assert.Equal(t, 3, b.shownCapacity())
	b.now = b.now.Add(time.Hour)
	assert.Equal(t, 4, b.shownCapacity())
	assert.False(t, b.Machines()[3].Booted)
	b.SetTiming(armsim.Timing{})
	assert.True(t, b.Machines()[3].Booted)
}

func TestOverprovisionedVMsVanish(t *testing.T) {
	b := newBench(t, armsim.Options{Timing: armsim.Timing{Operation: time.Minute}})
	b.Remove("a")
	b.AddScaleSet(armsim.ScaleSet{Name: "a", Size: size, Overprovision: true})
	b.put(2)
	assert.Len(t, b.Machines(), 3)
	b.now = b.now.Add(time.Minute)
	assert.Len(t, b.Machines(), 2)
}

func TestQuotaAndBuckets(t *testing.T) {
	b := newBench(t, armsim.Options{Throttle: true})
	b.SetQuota(armsim.RegionalQuota, 8)
	assert.Equal(t, 409, b.put(5))
	_, usages := b.send("GET", "/providers/Microsoft.Compute/locations/eastus/usages", "")
	assert.Contains(t, usages, `"currentValue":6,"limit":8`)
	for range 11 {
		require.Equal(t, 200, b.put(4))
	}
	assert.Equal(t, 429, b.put(4))
	b.now = b.now.Add(15 * time.Second)
	assert.Equal(t, 200, b.put(4))
	status, _ := b.send("GET", setPath, "", "Authorization", "Bearer other")
	assert.Equal(t, 401, status)
}

func TestThePlainSDKWorksThroughTheProxy(t *testing.T) {
	sim := armsim.New(armsim.Options{})
	sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: size, Capacity: 2, Flexible: true})
	server, err := sim.Serve()
	require.NoError(t, err)
	defer server.Close()
	assert.Contains(t, server.Env(), "HTTPS_PROXY="+server.URL)

	transport := azcore.ClientOptions{Transport: server.Client()}
	credential, err := azidentity.NewClientSecretCredential(armsim.TenantID, armsim.ClientID, armsim.ClientSecret, &azidentity.ClientSecretCredentialOptions{ClientOptions: transport})
	require.NoError(t, err)
	vms, err := armcompute.NewVirtualMachinesClient(sim.Options().Subscription, credential, &arm.ClientOptions{ClientOptions: transport})
	require.NoError(t, err)
	poller, err := vms.BeginDelete(t.Context(), sim.Options().ResourceGroup, sim.Machines()[0].Name, nil)
	require.NoError(t, err)
	_, err = poller.PollUntilDone(t.Context(), &runtime.PollUntilDoneOptions{Frequency: time.Second})
	require.NoError(t, err)
	assert.Equal(t, 1, sim.Capacity("a"))

	_, err = server.Client().Get("https://elsewhere.invalid/")
	assert.ErrorContains(t, err, "Forbidden")
}
