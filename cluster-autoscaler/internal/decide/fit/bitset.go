package fit

import (
	"iter"
	"math"
	"math/bits"
	"slices"
)

// blockSize is how many nodes of a list share a word of a bitSet, and are passed over together.
const blockSize = 64

// bitSet is a set of positions in a NodeList.
type bitSet []uint64

func blocksFor(positions int) int { return (positions + blockSize - 1) / blockSize }

func (b bitSet) block(i int) uint64 {
	if i < len(b) {
		return b[i]
	}
	return 0
}

func (b bitSet) has(position int) bool {
	return b.block(position/blockSize)&(1<<(position%blockSize)) != 0
}

func (b *bitSet) add(position int) { b.addBlock(position/blockSize, 1<<(position%blockSize)) }

func (b *bitSet) addBlock(block int, positions uint64) {
	*b = extend(*b, block+1)
	(*b)[block] |= positions
}

func (b bitSet) remove(position int) {
	if b.has(position) {
		b[position/blockSize] &^= 1 << (position % blockSize)
	}
}

func (b bitSet) intersect(other bitSet) {
	for i := range b {
		b[i] &= other.block(i)
	}
}

func (b bitSet) subtract(other bitSet) {
	for i := range b {
		b[i] &^= other.block(i)
	}
}

// allPositions returns the set of the first so many.
func allPositions(count int) bitSet {
	all := slices.Repeat(bitSet{math.MaxUint64}, blocksFor(count))
	if rest := count % blockSize; rest > 0 {
		all[len(all)-1] = 1<<rest - 1
	}
	return all
}

// positionsIn yields those of one block, in order.
func positionsIn(block int, positions uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for positions != 0 && yield(block*blockSize+bits.TrailingZeros64(positions)) {
			positions &= positions - 1
		}
	}
}

// sparseSet is a set of positions that stores only the blocks that it has any of.
type sparseSet []sparseBlock

type sparseBlock struct {
	block     int
	positions uint64
}

// with adds a position, which must be higher than all others.
func (s sparseSet) with(position int) sparseSet {
	if len(s) == 0 || s[len(s)-1].block != position/blockSize {
		s = append(s, sparseBlock{block: position / blockSize})
	}
	s[len(s)-1].positions |= 1 << (position % blockSize)
	return s
}

func (s sparseSet) addTo(b bitSet) {
	for _, part := range s {
		b[part.block] |= part.positions
	}
}

func (s sparseSet) removeFrom(b bitSet) {
	for _, part := range s {
		b[part.block] &^= part.positions
	}
}

// extend pads the slice with zero values to at least that length.
func extend[S ~[]E, E any](s S, length int) S {
	if len(s) >= length {
		return s
	}
	return append(s, make(S, length-len(s))...)
}
