package costbound

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"
)

// Node is the room that a VM size leaves for pods, with its price.
type Node struct{ Cores, GiB, Price float64 }

// Lower returns a price that no set of nodes which holds the workloads can beat. It is the optimum when each way of filling a
// node may be bought in fractions, which is the linear relaxation of the integer program.
//
// It finds values for the pods such that no filling is worth more than its node's price. Their sum is the bound.
func Lower(workloads []Workload, nodes []Node) (float64, error) {
	workloads = slices.DeleteFunc(slices.Clone(workloads), func(w Workload) bool { return w.Replicas == 0 })
	if len(workloads) == 0 {
		return 0, nil
	}
	// No pod is worth more than the dearest node, which keeps the first program bounded.
	dearest := slices.MaxFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Price, b.Price) })
	var fillings [][]float64
	var prices []float64
	for i := range workloads {
		alone := make([]float64, len(workloads))
		alone[i] = 1
		fillings, prices = append(fillings, alone), append(prices, dearest.Price)
	}
	best := 0.0
	for {
		values, total, err := mostValue(workloads, fillings, prices)
		if err != nil {
			return 0, err
		}
		table, excess := newKnapsack(workloads, values, nodes), 1.0
		for _, node := range nodes {
			if filling, value := table.best(node); value > node.Price*(1+1e-9) {
				fillings, prices, excess = append(fillings, filling), append(prices, node.Price), max(excess, value/node.Price)
			}
		}
		// Values that are scaled down by the excess are valid at any step.
		if best = max(best, total/excess); best >= total*(1-1e-4) {
			return best, nil
		}
	}
}

// mostValue solves the dual program for the fillings that are known.
func mostValue(workloads []Workload, fillings [][]float64, prices []float64) (values []float64, total float64, err error) {
	rows, columns := len(fillings), len(workloads)+len(fillings)
	a, objective, slacks, limits := mat.NewDense(rows, columns, nil), make([]float64, columns), make([]int, rows), make([]float64, rows)
	for i, w := range workloads {
		objective[i] = -float64(w.Replicas)
	}
	for row, filling := range fillings {
		copy(a.RawRowView(row), filling)
		slacks[row] = len(workloads) + row
		a.Set(row, slacks[row], 1)
		// Equal prices would let the simplex method go in circles.
		limits[row] = prices[row] * (1 - 1e-7*float64(row+1))
	}
	optimum, x, err := lp.Simplex(objective, a, limits, 1e-9, slacks)
	if err != nil {
		return nil, 0, err
	}
	return x[:len(workloads)], -optimum, nil
}

// knapsack has the most valuable filling of any room, counted in quarters.
type knapsack struct {
	width, workloads int
	value            []float64
	bundles          []bundle
}

// bundle is some pods of one workload, and the rooms whose best filling took it.
type bundle struct {
	workload, pods, offset int
	taken                  []bool
}

func quarters(amount float64) int { return int(4*amount + 1e-9) }

func newKnapsack(workloads []Workload, values []float64, nodes []Node) *knapsack {
	var height, width int
	for _, node := range nodes {
		height, width = max(height, quarters(node.Cores)+1), max(width, quarters(node.GiB)+1)
	}
	k := &knapsack{width: width, workloads: len(workloads), value: make([]float64, height*width)}
	for i, w := range workloads {
		// Bundles of 1, 2, 4 and so on make up any number.
		for left, pods := w.Replicas, 1; left > 0 && values[i] > 0; left, pods = left-pods, 2*pods {
			pods = min(pods, left)
			cores, gib := pods*quarters(w.Cores), pods*quarters(w.GiB)
			if cores >= height || gib >= width {
				break
			}
			b, gain := bundle{i, pods, cores*width + gib, make([]bool, len(k.value))}, float64(pods)*values[i]
			for row := height - 1; row >= cores; row-- {
				for at := (row+1)*width - 1; at >= row*width+gib; at-- {
					if with := k.value[at-b.offset] + gain; with > k.value[at] {
						k.value[at], b.taken[at] = with, true
					}
				}
			}
			k.bundles = append(k.bundles, b)
		}
	}
	return k
}

func (k *knapsack) best(node Node) (filling []float64, value float64) {
	at := quarters(node.Cores)*k.width + quarters(node.GiB)
	filling, value = make([]float64, k.workloads), k.value[at]
	for _, b := range slices.Backward(k.bundles) {
		if b.taken[at] {
			filling[b.workload] += float64(b.pods)
			at -= b.offset
		}
	}
	return filling, value
}
