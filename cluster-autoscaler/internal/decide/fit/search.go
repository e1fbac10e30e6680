package fit

// Pool is the nodes that a search may use, in order of preference.
type Pool struct {
	nodes []*Node
	// version moves when nodes are dropped, which voids cursors.
	version int
}

// Add appends a node.
func (p *Pool) Add(node *Node) { p.nodes = append(p.nodes, node) }

// Nodes returns the pool's nodes. A removed one leaves a nil.
func (p *Pool) Nodes() []*Node { return p.nodes }

// Truncate keeps the first n nodes.
func (p *Pool) Truncate(n int) {
	p.nodes = p.nodes[:n]
	p.version++
}

// Set replaces the i-th node. Nil takes it out of searches.
func (p *Pool) Set(i int, node *Node) {
	p.nodes[i] = node
	p.version++
}

// cursor is where a class's next search of a pool starts: all nodes before it have refused the
// class for a reason that more pods cannot lift. That makes packing linear.
type cursor struct {
	pool                 *Pool
	version, epoch, next int
}

func (s *Snapshot) cursorOf(class *Class, pool *Pool) *cursor {
	for i := range class.cursors {
		if c := &class.cursors[i]; c.pool == pool {
			if c.version != pool.version || c.epoch != s.epoch {
				c.version, c.epoch, c.next = pool.version, s.epoch, 0
			}
			return c
		}
	}
	class.cursors = append(class.cursors, cursor{pool: pool, version: pool.version, epoch: s.epoch})
	return &class.cursors[len(class.cursors)-1]
}

// FirstFit returns the first node of the pool that the pod fits, or nil.
func (s *Snapshot) FirstFit(pod *Pod, pool *Pool) *Node {
	if len(pool.nodes) == 0 {
		return nil
	}
	if s.plain {
		judge := s.judge(pod)
		for _, node := range pool.nodes {
			if node == nil {
				continue
			}
			v := judge(node)
			if v.fits() {
				return node
			}
			pod.Class.note(v)
		}
		return nil
	}

	class, shape := pod.Class, pod.Source.Shape
	cursor := s.cursorOf(class, pool)
	byAmount := s.scheduler.checksAmounts && !shape.Resizing
	lasting := true
	var judge func(*Node) verdict
	for i := cursor.next; i < len(pool.nodes); i++ {
		node := pool.nodes[i]
		// Most nodes are plainly full, which the plugin would only say more slowly.
		full := node == nil || byAmount && (shape.MilliCPU > max(node.freeCPU, 0) || shape.Memory > max(node.freeMemory, 0) || node.freePods < 1)
		if !full && !class.refused.has(node.serial) {
			if judge == nil {
				judge = s.judge(pod)
			}
			v := judge(node)
			if v.fits() {
				return node
			}
			class.note(v)
			if v.scope == nodeOnly {
				class.refused.add(node.serial)
			}
			lasting = lasting && (v.scope != otherNodes || !class.Attracted())
		}
		if lasting {
			cursor.next = i + 1
		}
	}
	return nil
}
