package fit

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// NodeList holds the nodes that FirstFit may choose from, in order of preference. It belongs to one decision.
type NodeList struct {
	nodes    []*Node
	excluded bitSet
	// index is made by the first search.
	index *nodeIndex
}

// Add appends a node.
func (l *NodeList) Add(node *Node) { l.nodes = append(l.nodes, node) }

// Nodes returns the nodes, also the excluded ones.
func (l *NodeList) Nodes() []*Node { return l.nodes }

// Truncate keeps the first n nodes.
func (l *NodeList) Truncate(n int) { l.nodes, l.index = l.nodes[:n], nil }

// Exclude makes FirstFit pass over the i-th node, until Include.
func (l *NodeList) Exclude(i int) { l.excluded.add(i) }

// Include takes Exclude back.
func (l *NodeList) Include(i int) { l.excluded.remove(i) }

// nodeIndex lets a search pass over the nodes of a list a block at a time. Each part is built when it is first needed.
type nodeIndex struct {
	nodes []*Node
	// relabelled is the snapshot's count when the index was made, and freed how much of the snapshot's freed nodes it has seen.
	relabelled, freed int
	positions         map[*Node]int
	// freedAt is by position, and blockFreedAt by block: what freed was when the node was last among them.
	freedAt, blockFreedAt []int

	mostFree []*blockMaxima
	byLabel  map[string]*labelledNodes
	tainted  taintedNodes
	// labelKeys holds those of the first nodesWithKnownKeys nodes.
	labelKeys          sets.Set[string]
	nodesWithKnownKeys int

	searches    map[*EquivalenceClass]*search
	constrained map[*Constraints]*constrainedNodes
	crowded     map[*podCounts][]*crowdedNodes

	// These are scratch space.
	singleSearch search
	masks        topologyMasks
}

// indexOf returns the list's index, up to date.
func (s *Snapshot) indexOf(list *NodeList) *nodeIndex {
	if list.index == nil || list.index.relabelled != s.relabelled {
		list.index = &nodeIndex{
			relabelled: s.relabelled, freed: len(s.freed), positions: map[*Node]int{}, byLabel: map[string]*labelledNodes{},
			searches: map[*EquivalenceClass]*search{}, constrained: map[*Constraints]*constrainedNodes{}, crowded: map[*podCounts][]*crowdedNodes{},
		}
	}
	x := list.index
	if known := len(x.nodes); known < len(list.nodes) {
		x.nodes = list.nodes
		x.freedAt, x.blockFreedAt = extend(x.freedAt, len(x.nodes)), extend(x.blockFreedAt, blocksFor(len(x.nodes)))
		for _, most := range x.mostFree {
			most.cover(x.nodes, known)
		}
	}
	for x.freed < len(s.freed) {
		x.freed++
		x.noteFreed(s.freed[x.freed-1])
	}
	return x
}

func (x *nodeIndex) noteFreed(node *Node) {
	for i := len(x.positions); i < len(x.nodes); i++ {
		x.positions[x.nodes[i]] = i
	}
	if i, listed := x.positions[node]; listed {
		x.freedAt[i], x.blockFreedAt[i/blockSize] = x.freed, x.freed
		for _, most := range x.mostFree {
			most.raise(i, node)
		}
	}
}

// blockMaxima has, for each block, an amount of one resource that none of its nodes has more of free. Placing a pod leaves it true.
type blockMaxima struct {
	resource corev1.ResourceName
	byBlock  []int64
	// holders has the node that had the amount, if that is above 0.
	holders []*Node
}

func (m *blockMaxima) raise(position int, node *Node) {
	if block, free := position/blockSize, node.Free(m.resource); free > m.byBlock[block] {
		m.byBlock[block], m.holders[block] = free, node
	}
}

// cover takes in the nodes from that position on.
func (m *blockMaxima) cover(nodes []*Node, from int) {
	m.byBlock, m.holders = extend(m.byBlock, blocksFor(len(nodes))), extend(m.holders, blocksFor(len(nodes)))
	for i := from; i < len(nodes); i++ {
		m.raise(i, nodes[i])
	}
}

// tighten makes the block's amount exact.
func (m *blockMaxima) tighten(nodes []*Node, block int) {
	if m.byBlock[block] == 0 || m.holders[block].Free(m.resource) == m.byBlock[block] {
		return
	}
	m.byBlock[block] = 0
	m.cover(nodes[:min(len(nodes), (block+1)*blockSize)], block*blockSize)
}

func (x *nodeIndex) maximaOf(resource corev1.ResourceName) *blockMaxima {
	most, known := lo.Find(x.mostFree, func(m *blockMaxima) bool { return m.resource == resource })
	if !known {
		most = &blockMaxima{resource: resource}
		most.cover(x.nodes, 0)
		x.mostFree = append(x.mostFree, most)
	}
	return most
}
