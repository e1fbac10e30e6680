package fit

// NodeList is the nodes that a search may use, in order of preference.
type NodeList struct {
	nodes []*Node
	// version moves when nodes are dropped, which voids cursors.
	version int
}

// Add appends a node.
func (p *NodeList) Add(node *Node) { p.nodes = append(p.nodes, node) }

// Nodes returns the pool's nodes. A removed one leaves a nil.
func (p *NodeList) Nodes() []*Node { return p.nodes }

// Truncate keeps the first n nodes.
func (p *NodeList) Truncate(n int) {
	p.nodes = p.nodes[:n]
	p.version++
}

// Set replaces the i-th node. Nil takes it out of searches.
func (p *NodeList) Set(i int, node *Node) {
	p.nodes[i] = node
	p.version++
}

// cursor is where a class's next search of a pool starts: all nodes before it have refused the
// class for a reason that more pods cannot lift. That makes packing linear.
type cursor struct {
	list                 *NodeList
	version, epoch, next int
}

func (s *Snapshot) cursorOf(class *EquivalenceClass, list *NodeList) *cursor {
	for i := range class.cursors {
		if c := &class.cursors[i]; c.list == list {
			if c.version != list.version || c.epoch != s.epoch {
				c.version, c.epoch, c.next = list.version, s.epoch, 0
			}
			return c
		}
	}
	class.cursors = append(class.cursors, cursor{list: list, version: list.version, epoch: s.epoch})
	return &class.cursors[len(class.cursors)-1]
}

// FirstFit returns the first node of the pool that the pod fits, or nil.
func (s *Snapshot) FirstFit(pod *Pod, list *NodeList) *Node {
	if len(list.nodes) == 0 {
		return nil
	}
	if s.plain {
		filter := s.preFilter(pod)
		for _, node := range list.nodes {
			if node == nil {
				continue
			}
			v := filter(node)
			if v.fits() {
				return node
			}
			pod.Class.note(v)
		}
		return nil
	}

	class, shape := pod.Class, pod.Source.Shape
	cursor := s.cursorOf(class, list)
	byAmount := s.scheduler.checksAmounts && !shape.Resizing
	lasting := true
	var filter func(*Node) filterResult
	for i := cursor.next; i < len(list.nodes); i++ {
		node := list.nodes[i]
		// Most nodes are plainly full, which the plugin would only say more slowly.
		full := node == nil || byAmount && (shape.MilliCPU > max(node.freeCPU, 0) || shape.Memory > max(node.freeMemory, 0) || node.freePods < 1)
		if !full && !class.rejectedNodes.has(node.serial) {
			if filter == nil {
				filter = s.preFilter(pod)
			}
			v := filter(node)
			if v.fits() {
				return node
			}
			class.note(v)
			if v.scope == nodeOnly {
				class.rejectedNodes.add(node.serial)
			}
			lasting = lasting && (v.scope != otherNodes || !class.DependsOnOtherPods())
		}
		if lasting {
			cursor.next = i + 1
		}
	}
	return nil
}
