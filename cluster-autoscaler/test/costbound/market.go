// Package costbound gives the benchmarks of cost their VM sizes, their random workloads, and a lower bound on the bill.
// It shares no logic with the product.
package costbound

import (
	"fmt"
	"math"
	"math/rand/v2"
)

// Size is a VM size with its price in dollars for an hour.
type Size struct {
	Name, Family string
	Cores, GiB   int
	Price        float64
}

// Sizes returns eight of the D, E and F series, at the list prices of Linux VMs in eastus.
func Sizes() []Size {
	return []Size{
		{"Standard_D4s_v3", "standardDSv3Family", 4, 16, 0.192}, {"Standard_D16s_v3", "standardDSv3Family", 16, 64, 0.768}, {"Standard_D48s_v3", "standardDSv3Family", 48, 192, 2.304},
		{"Standard_E4s_v3", "standardESv3Family", 4, 32, 0.252}, {"Standard_E16s_v3", "standardESv3Family", 16, 128, 1.008}, {"Standard_E32s_v3", "standardESv3Family", 32, 256, 2.016},
		{"Standard_F8s_v2", "standardFSv2Family", 8, 16, 0.338}, {"Standard_F32s_v2", "standardFSv2Family", 32, 64, 1.353},
	}
}

// Workload is some equal pods. Their requests are in whole quarters of a core and of a GiB.
type Workload struct {
	Name       string
	Cores, GiB float64
	Replicas   int
}

// RandomWorkloads returns 4 to 12, each of 2 to 40 replicas of 0.25 to 7 cores, with 0.5 to 12 GiB for each core.
func RandomWorkloads(random *rand.Rand) []Workload {
	workloads := make([]Workload, 4+random.IntN(9))
	for i := range workloads {
		cores := []float64{0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 7}[random.IntN(10)]
		perCore := []float64{0.5, 1, 2, 3, 4, 6, 8, 12}[random.IntN(8)]
		workloads[i] = Workload{fmt.Sprint("app", i), cores, math.Ceil(4*cores*perCore) / 4, 2 + random.IntN(39)}
	}
	return workloads
}
