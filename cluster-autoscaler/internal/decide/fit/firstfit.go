package fit

// NodeList holds the nodes that FirstFit may choose from, in order of preference.
type NodeList struct {
	nodes []*Node
	// version increases when nodes are dropped or replaced, which resets the cursors.
	version int
}

// Add appends a node.
func (l *NodeList) Add(node *Node) { l.nodes = append(l.nodes, node) }

// Nodes returns the nodes, with nil where Set has removed one.
func (l *NodeList) Nodes() []*Node { return l.nodes }

// Truncate keeps the first n nodes.
func (l *NodeList) Truncate(n int) {
	l.nodes = l.nodes[:n]
	l.version++
}

// Set replaces the i-th node. Nil removes it.
func (l *NodeList) Set(i int, node *Node) {
	l.nodes[i] = node
	l.version++
}

// cursor is where FirstFit resumes in a list for one equivalence class. Every node before it has rejected the
// class for a reason that adding pods cannot change. This makes binpacking linear.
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

// FirstFit returns the first node of the list that the pod fits, or nil.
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
			result := filter(node)
			if result.fits() {
				return node
			}
			pod.Class.recordRejection(result)
		}
		return nil
	}

	class, shape := pod.Class, pod.Source.Shape
	cursor := s.cursorOf(class, list)
	byResources := s.scheduler.checksResources && !shape.Resizing
	permanent := true
	var filter func(*Node) filterResult
	for i := cursor.next; i < len(list.nodes); i++ {
		node := list.nodes[i]
		// Most nodes are simply full, and this is much cheaper than asking NodeResourcesFit.
		full := node == nil || byResources && (shape.MilliCPU > max(node.freeCPU, 0) || shape.Memory > max(node.freeMemory, 0) || node.freePods < 1)
		if !full && !class.rejectedNodes.has(node.serial) {
			if filter == nil {
				filter = s.preFilter(pod)
			}
			result := filter(node)
			if result.fits() {
				return node
			}
			class.recordRejection(result)
			if result.scope == nodeObjectScope {
				class.rejectedNodes.add(node.serial)
			}
			permanent = permanent && (result.scope != clusterScope || !class.DependsOnOtherPods())
		}
		if permanent {
			cursor.next = i + 1
		}
	}
	return nil
}
