package offline

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	aScaleSet = `"type": "Microsoft.Compute/virtualMachineScaleSets", "name": "a", `
	aPool     = `"type": "Microsoft.ContainerService/managedClusters/agentPools", "name": "a", `
)

func readObject(fields string) (found Contents, err error) {
	err = found.Read(Document{Name: "x.json", Data: []byte("{" + fields + "}")})
	return found, err
}

func mustRead(t *testing.T, fields string) Contents {
	t.Helper()
	found, err := readObject(fields)
	require.NoError(t, err, fields)
	return found
}

func TestPropertiesMayBeLiftedIntoTheirParent(t *testing.T) {
	const profile = `"virtualMachineProfile": {"storageProfile": {"osDisk": {"diskSizeGb": 64}}}`
	for _, fields := range []string{profile, `"properties": null, ` + profile, `"Properties": {` + profile + `}`} {
		set := mustRead(t, aScaleSet+fields).ScaleSets[0]
		assert.EqualValues(t, 64, *set.Properties.VirtualMachineProfile.StorageProfile.OSDisk.DiskSizeGB, fields)
	}
}

func TestAListMayStandForAnObject(t *testing.T) {
	const scale = aPool + `"virtualMachinesProfile": {"scale": {"autoscale": `
	pool := mustRead(t, scale+`[{"maxCount": 3}, {"maxCount": 4}]}}`).Pools[0]
	assert.Equal(t, new(true), pool.Properties.EnableAutoScaling)
	pool = mustRead(t, scale+`[]}}`).Pools[0]
	assert.Nil(t, pool.Properties.EnableAutoScaling)
}

func TestWholeNumbersInEachSpelling(t *testing.T) {
	for _, text := range []string{`60`, `60.0`, `"60"`, `"60.0"`, `"060"`} {
		assert.EqualValues(t, 60, *mustRead(t, aScaleSet+`"sku": {"capacity": `+text+`}`).ScaleSets[0].SKU.Capacity, text)
	}
	for _, text := range []string{`1.5`, `true`, `""`, `"0x10"`, `4294967296`} {
		_, err := readObject(aScaleSet + `"sku": {"capacity": ` + text + `}`)
		assert.EqualError(t, err, "x.json, entry 1: sku.capacity must be a whole number", text)
	}
}

func TestOnlyTrueIsTrue(t *testing.T) {
	for text, want := range map[string]bool{`true`: true, `"tRUE"`: true, `false`: false, `"yes"`: false, `1`: false, `""`: false} {
		assert.Equal(t, want, *mustRead(t, aPool+`"enableFips": `+text).Pools[0].Properties.EnableFIPS, text)
	}
}

func TestAnOddTimeIsNoError(t *testing.T) {
	noon := time.Date(1999, 5, 6, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Time{`"1999-05-06T14:00:00+02:00"`: noon, `"1999-05-06 12:00:00"`: noon, `"noon"`: {}, `12`: {}} {
		assert.Equal(t, want, *mustRead(t, aScaleSet+`"timeCreated": `+text).ScaleSets[0].Properties.TimeCreated, text)
	}
}

func TestTagsKeepTheirSpelling(t *testing.T) {
	set := mustRead(t, aScaleSet+`"tags": {"Min": 0, "spot": true, "version": 1.0, "none": null}`).ScaleSets[0]
	assert.Equal(t, map[string]*string{"Min": new("0"), "spot": new("true"), "version": new("1.0"), "none": nil}, set.Tags)
}

func TestAValueOfTheWrongShapeNamesItsKey(t *testing.T) {
	for fields, want := range map[string]string{
		`"zones": "1,2"`:           "zones must be a list",
		`"tags": [{"a": "b"}]`:     "tags must be an object",
		`"sku": "large"`:           "sku must be an object",
		`"location": {"a": 1}`:     "location must be a single value",
		`"overprovision": [false]`: "overprovision must be a single value",
	} {
		_, err := readObject(aScaleSet + fields)
		assert.EqualError(t, err, "x.json, entry 1: "+want)
	}
}
