package nodetemplate

import (
	"testing"

	"github.com/stretchr/testify/require"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

func declared(driver, value string, gpus int) (pools []resourcev1.ResourceSliceSpec, warning string) {
	return parseTags(arm.Tags{cloud.DeviceTagPrefix + driver: value}, gpus, func(text string) { warning = text }).devices, warning
}

func TestATagDeclaresDevices(t *testing.T) {
	pools, _ := declared("GPU.nvidia.com", " Auto ", 4)
	require.Equal(t, "gpu.nvidia.com", pools[0].Driver)
	require.Len(t, pools[0].Devices, 4)
	require.Equal(t, map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: new("gpu")}}, pools[0].Devices[3].Attributes)

	pools, _ = declared("gpu.nvidia.com", "count=2, productName=NVIDIA A100 80GB,capacity.memory=80Gi,version.cuda=8.0.0,int.numa=1,bool.ecc=true,example.com/rack=7", 4)
	require.Len(t, pools[0].Devices, 2)
	require.Equal(t, "80Gi", new(pools[0].Devices[0].Capacity["memory"].Value).String())
	require.Equal(t, map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
		"productName": {StringValue: new("NVIDIA A100 80GB")}, "cuda": {VersionValue: new("8.0.0")}, "numa": {IntValue: new(int64(1))},
		"ecc": {BoolValue: new(true)}, "example.com/rack": {StringValue: new("7")},
	}, pools[0].Devices[0].Attributes)
}

func TestABadDeviceTagIsSkippedWithAWarning(t *testing.T) {
	for value, part := range map[string]string{
		"auto": "count must be", "count=129": "count must be", "count=two": "count must be", "gpu": "not KEY=VALUE", "": "not KEY=VALUE",
		"count=1,capacity.memory=lots": "capacity.memory", "count=1,version.cuda=8.0": "version.cuda", "count=1,int.numa=x": "int.numa", "count=1,bool.=true": "bool.",
	} {
		pools, warning := declared("dra.net", value, 0)
		require.Empty(t, pools, value)
		require.Contains(t, warning, part)
	}
}
