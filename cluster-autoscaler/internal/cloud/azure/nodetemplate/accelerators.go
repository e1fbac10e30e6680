package nodetemplate

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

const (
	nvidiaGPU  corev1.ResourceName = "nvidia.com/gpu"
	amdGPU     corev1.ResourceName = "amd.com/gpu"
	xilinxFPGA corev1.ResourceName = "xilinx.com/fpga-xilinx_u250_gen3x16_xdma_shell_2_1-0"

	migPrefix        = "nvidia.com/mig-"
	migStrategyLabel = "nvidia.com/mig.strategy"
)

// The SKU list counts every accelerator as a GPU, and names neither its vendor nor its memory.
var (
	amdSizes      = regexp.MustCompile(`(?i)^Standard_(NV\d+as_v4|NG\d|.*_(V620|V710|MI\d+X?)_)`)
	sizesWith40GB = regexp.MustCompile(`(?i)^Standard_ND96asr_(A100_)?v4`)
	sizesWith80GB = regexp.MustCompile(`(?i)^Standard_(NC\d+ads_A100_v4|ND96am\w*_A100_v4|ND96is\w*_H100_v5)`)
)

// migProfiles say into how many slices each card is cut, and how many GB a slice of a 40 GB card has.
var migProfiles = map[string]struct{ slices, gb int }{"1g": {7, 5}, "2g": {3, 10}, "3g": {2, 20}, "4g": {1, 20}, "7g": {1, 40}}

// accelerator returns the resource that the size's cards are, or "" if it has none.
func (m Model) accelerator() corev1.ResourceName {
	switch {
	case lo.FromPtr(m.SKU).GPUs == 0:
		return ""
	case arm.HasPrefixFold(m.SKU.Name, "Standard_NP"):
		return xilinxFPGA
	case amdSizes.MatchString(m.SKU.Name):
		return amdGPU
	}
	return nvidiaGPU
}

// accelerators returns what the device plugin will offer. It offers MIG slices as whole GPUs, unless
// a tag or a label shows that it has the mixed strategy.
func (m Model) accelerators(tagged templateTags, warn func(string)) corev1.ResourceList {
	pool := lo.FromPtr(m.Pool)
	name := strings.TrimPrefix(strings.ToLower(pool.MIGProfile), "mig")
	profile, sliced := migProfiles[name]
	switch {
	case m.accelerator() == "", lo.SomeBy(lo.Keys(tagged.resources), func(r corev1.ResourceName) bool { return strings.HasPrefix(string(r), migPrefix) }):
		return nil
	case !sliced || cmp.Or(tagged.labels[migStrategyLabel], pool.Labels[migStrategyLabel]) != "mixed":
		return corev1.ResourceList{m.accelerator(): count(m.SKU.GPUs * max(profile.slices, 1))}
	case sizesWith80GB.MatchString(m.SKU.Name):
		profile.gb *= 2
	case !sizesWith40GB.MatchString(m.SKU.Name):
		warn("the name of the MIG slices of size " + m.SKU.Name + " is not known: declare them in a resource tag")
		return nil
	}
	return corev1.ResourceList{corev1.ResourceName(fmt.Sprintf("%s%s.%dgb", migPrefix, name, profile.gb)): count(m.SKU.GPUs * profile.slices)}
}
