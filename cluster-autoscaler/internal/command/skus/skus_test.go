package skus

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func runOn(t *testing.T, sim *armsim.Sim, args ...string) (string, error) {
	var out strings.Builder
	err := run(t.Context(), args, &out, sim.Getenv, azure.Deps{Transport: sim})
	return out.String(), err
}

func TestTable(t *testing.T) {
	sim := armsim.New(armsim.Options{PageSize: 4})
	sim.AddSKU(armsim.SKU{Name: "MadeUp", VCPUs: 2, MemoryGiB: 0.75, GPUs: 1, Arm64: true, RestrictedZones: []string{"2"}})
	out, err := runOn(t, sim, "e8-4", "l8s", "madeup")
	require.NoError(t, err)
	assert.Equal(t, `NAME               LOCATION  VCPUS  MEMORY  GPUS  ARCH   DISKS  NVME    ZONES  RESTRICTED
MadeUp             eastus    2      0.75Gi  1     arm64  -      -       1,3    zone 2
Standard_E8-4s_v3  eastus    4      64Gi    -     amd64  16     -       1,2,3  -
Standard_L8s_v3    eastus    8      64Gi    -     amd64  16     1788Gi  1,2,3  -
`, out)
}

func TestJSONReadsBackWithoutAzure(t *testing.T) {
	sim := armsim.New(armsim.Options{})
	written, err := runOn(t, sim, "-o", "json", "--location", "East US")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "skus.json")
	require.NoError(t, os.WriteFile(path, []byte(written), 0o600))
	again, err := runOn(t, sim, "-o", "json", "--azure-sku-file", path)
	require.NoError(t, err)
	assert.Equal(t, written, again)
	assert.Equal(t, len(armsim.DefaultSKUs()), strings.Count(again, `"name"`))
	assert.Len(t, sim.Calls(), 1)
}

func TestBadInput(t *testing.T) {
	for want, args := range map[string][]string{
		"table or json":             {"-o", "yaml"},
		"unknown flag: --what":      {"--what"},
		`no VM size matches "zzz"`:  {"zzz"},
		`no VM size in location "x`: {"--location", "x"},
	} {
		out, err := runOn(t, armsim.New(armsim.Options{}), args...)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, out)
	}
}
