// Package binpack finds a cheap set of nodes, of several sizes and prices, that holds some pods. It knows only numbers.
//
// Each class of pods has a value, which is its estimated share of the bill. A solution is built from the nodes that hold
// the most value for their price, and each solution corrects the values for the next ("sequential value correction").
// The best one is then improved by repacking a few nodes at a time. The same problem always gives the same answer.
package binpack

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// Shares is how much of a node something takes in each of its resources, of which the node has 1.
type Shares [6]float64

// NodeType is a kind of node that can be had.
type NodeType struct {
	// Price is above 0.
	Price int64
	// Ties decide, summed and in order, between solutions of the same price. The lower wins.
	Ties []float64
	// Needs and Most are by class: what a pod takes, and how many one node may have. Most is 0 for pods that it cannot run.
	Needs []Shares
	Most  []int
	// Uses is what a node takes of each limit that it counts towards.
	Uses []Use
}

// Use is an amount, above 0, of an entry of Problem.Limits.
type Use struct {
	Limit  int
	Amount int64
}

// Problem is some pods to find nodes for.
type Problem struct {
	// Pods has the number of each class.
	Pods  []int
	Types []NodeType
	// Limits has what is left of each.
	Limits []int64
	// Steps bounds the search after its first solution. A step is one look at one class.
	Steps int
}

// Node is one to add, with its pods by class.
type Node struct {
	Type int
	Pods []int

	used Shares
}

// solution is never modified once it has been compared. Nor are its nodes' Pods.
type solution struct {
	nodes []Node
	// left are the pods without a node, and limits what remains of each.
	left   []int
	limits []int64
}

type solver struct {
	*Problem
	// classes has, by type, those that it can run.
	classes [][]int
	values  []float64
	// surcharges are by limit. They steer away from one that has left pods without a node.
	surcharges []float64
	random     *rand.Rand
	steps      int
}

const (
	maxPasses = 24
	// repacksPerPod and maxRepacks end the search of a small problem long before its steps do.
	repacksPerPod, maxRepacks = 12, 1500
)

// Solve places as many of the pods as it can, and those as cheaply as it can.
func Solve(problem Problem) []Node {
	s := &solver{Problem: &problem, surcharges: make([]float64, len(problem.Limits)), random: rand.New(rand.NewPCG(1, 1))}
	s.estimateValues()
	var best *solution
	var bestValues, bestSurcharges []float64
	for pass := 0; best == nil || pass < min(maxPasses, 2*sum(s.Pods)) && s.steps < s.Steps/2; pass++ {
		next := &solution{left: slices.Clone(s.Pods), limits: slices.Clone(s.Limits)}
		if s.complete(next, s.values, anyType); best == nil || s.compare(next, best) < 0 {
			best, bestValues, bestSurcharges = next, slices.Clone(s.values), slices.Clone(s.surcharges)
		}
		s.correct(next)
	}
	s.values, s.surcharges = bestValues, bestSurcharges
	for i := 0; i < min(repacksPerPod*sum(s.Pods), maxRepacks) && s.steps < s.Steps && len(best.nodes) > 0; i++ {
		// An equal solution is taken too, since it may lead to a better one.
		if next := s.repack(best); s.compare(next, best) <= 0 {
			best = next
		}
	}
	return best.nodes
}

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

// estimateValues starts each class at what a pod would cost on nodes that hold nothing else.
func (s *solver) estimateValues() {
	s.classes, s.values = make([][]int, len(s.Types)), make([]float64, len(s.Pods))
	for i := range s.Types {
		t := &s.Types[i]
		for class := range s.Pods {
			if s.Pods[class] == 0 || t.room(class, &Shares{}, 0) == 0 {
				continue
			}
			s.classes[i] = append(s.classes[i], class)
			share := max(slices.Max(t.Needs[class][:]), 1/float64(t.Most[class]))
			if value := float64(t.Price) * share; s.values[class] == 0 || value < s.values[class] {
				s.values[class] = value
			}
		}
	}
}

// correct moves each value towards what its pods have paid, if each node's price is shared out by value.
func (s *solver) correct(last *solution) {
	const inertia, boost = 0.7, 1.3
	paid, total := make([]float64, len(s.Pods)), 0.0
	for _, node := range last.nodes {
		price := s.priceOf(node.Type)
		perValue := price / valueOf(node.Pods, s.values)
		for _, class := range s.classes[node.Type] {
			paid[class] += float64(node.Pods[class]) * s.values[class] * perValue
		}
		total += price
	}
	for class, left := range last.left {
		if left > 0 {
			s.values[class] *= boost
		} else if s.Pods[class] > 0 {
			s.values[class] = inertia*s.values[class] + (1-inertia)*paid[class]/float64(s.Pods[class])
		}
	}
	reached := make([]bool, len(s.Limits))
	for i := range s.Types {
		if slices.ContainsFunc(s.classes[i], func(class int) bool { return last.left[class] > 0 }) {
			for _, use := range s.Types[i].Uses {
				reached[use.Limit] = reached[use.Limit] || use.Amount > last.limits[use.Limit]
			}
		}
	}
	for limit := range reached {
		if reached[limit] && s.Limits[limit] > 0 {
			s.surcharges[limit] = max(2*s.surcharges[limit], total/20/float64(s.Limits[limit]))
		}
	}
}

func (s *solver) priceOf(nodeType int) float64 {
	price := float64(s.Types[nodeType].Price)
	for _, use := range s.Types[nodeType].Uses {
		price += s.surcharges[use.Limit] * float64(use.Amount)
	}
	return price
}

func valueOf(pods []int, values []float64) (value float64) {
	for class, count := range pods {
		value += float64(count) * values[class]
	}
	return value
}

// compare puts the better solution first.
func (s *solver) compare(a, b *solution) int {
	s.steps += len(a.nodes) + len(b.nodes)
	difference := func(of func(*NodeType) float64) int {
		var x, y float64
		for _, node := range a.nodes {
			x += of(&s.Types[node.Type])
		}
		for _, node := range b.nodes {
			y += of(&s.Types[node.Type])
		}
		if math.Abs(x-y) <= 1e-12*max(math.Abs(x), math.Abs(y)) {
			return 0
		}
		return cmp.Compare(x, y)
	}
	order := cmp.Or(cmp.Compare(sum(a.left), sum(b.left)), difference(func(t *NodeType) float64 { return float64(t.Price) }))
	for i := 0; order == 0 && i < len(s.Types[0].Ties); i++ {
		order = difference(func(t *NodeType) float64 { return t.Ties[i] })
	}
	return order
}
