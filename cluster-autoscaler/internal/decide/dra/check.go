package dra

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// verdict is the scheduler's answer, in a form that holds for every node with the same devices in the same use.
type verdict struct {
	refusal *why.Reason
	// claims are those that it has allocated, in the order of the request.
	claims []foundClaim
}

type foundClaim struct {
	devices  []foundDevice
	pinned   bool
	selector *corev1.NodeSelector
}

type foundDevice struct {
	holding
	// position is that of its pool among those that the node can reach.
	position int
}

var (
	nothingToAllocate = &verdict{}
	doNotFit          = &verdict{refusal: refusal(why.DevicesDoNotFit, "the node has too few free devices that match").WithFix("ask for fewer or other devices, or use another VM size")}
	unknown           = &verdict{refusal: refusal(why.DevicesUnknown, "the node is not known to have devices").
				WithFix("if it does, declare them in the tag %sDRIVER, or give the group one node", cloud.DeviceTagPrefix)}
)

// Check says why the node cannot give the pod its devices, or returns nil.
func (a *Allocator) Check(r *Request, node *corev1.Node) *why.Reason {
	v, _ := a.check(r, node)
	return v.refusal
}

// check also returns the pools that the node can reach, which are valid until the next call.
func (a *Allocator) check(r *Request, node *corev1.Node) (*verdict, []*pool) {
	if r.Invalid != nil {
		return &verdict{refusal: r.Invalid}, nil
	}
	a.key = a.key[:0]
	least, needed, anyUUID, refused := a.appendRequest(r, node)
	switch {
	case refused != nil:
		return &verdict{refusal: refused}, nil
	case !needed:
		return nothingToAllocate, nil
	}
	signature, local := a.findScope(node)
	if len(a.scope) == 0 {
		return unknown, nil
	}
	free := a.appendUse()
	if free < least && !a.config.Plain {
		return lo.Ternary(local, doNotFit, unknown), nil
	}
	if a.key = append(a.key, signature()...); anyUUID {
		a.key = append(a.key, node.Name...)
	}
	v := a.verdicts[string(a.key)]
	if v == nil || a.config.Plain {
		if v = a.search(r, node); v == doNotFit && !local {
			v = unknown
		}
		a.verdicts[string(a.key)] = v
	}
	return v, a.scope
}

// appendRequest adds to the key what is to be allocated on the node, and returns the least number of devices for that.
func (a *Allocator) appendRequest(r *Request, node *corev1.Node) (least int, needed, anyUUID bool, refused *why.Reason) {
	for _, c := range r.claims {
		if c.shared == nil || !c.shared.allocation.active() {
			a.key, least, needed, anyUUID = append(a.key, c.spec.signature...), least+c.spec.leastDevices, true, anyUUID || c.spec.selectsUUID
			continue
		}
		switch existing := c.shared.allocation; {
		case !existing.reaches(node):
			refused = refusal(why.DeviceClaimPinned, "claim %s has its devices on another node", c.name).WithFix("make room there, or give each pod a claim of its own")
		case existing.consumers >= resourcev1.ResourceClaimReservedForMaxSize && !existing.reservedFor(r.pod):
			refused = refusal(why.DeviceClaimPinned, "claim %s has %d pods, which is the limit", c.name, existing.consumers).WithFix("share it among fewer pods")
		}
	}
	if len(r.extended) > 0 {
		a.key = append(a.key, r.pod.Shape.ID...)
	}
	for _, name := range r.extended {
		amount, advertised := node.Status.Allocatable[name]
		fromDevices := amount.IsZero() && a.ClassOf(name) != nil
		if a.key = appendFlag(appendFlag(a.key, advertised), fromDevices); fromDevices {
			least, needed = least+int(r.pod.Shape.Requests.Name(name, "").Value()), true
		}
	}
	return least, needed, anyUUID || a.classSelectsUUID, refused
}

// findScope collects the pools that the node can reach. The signature of the local ones is costly at first.
func (a *Allocator) findScope(node *corev1.Node) (signature func() string, local bool) {
	layout := a.layouts[node.Name]
	a.scope, signature = append(a.scope[:0], layout.all()...), layout.Signature
	if expected := a.expected[node.Name]; expected != nil {
		a.scope, signature = append(a.scope[:0], expected.pools...), func() string { return expected.signature }
	}
	local = len(a.scope) > 0
	for _, p := range a.shared {
		var reachable bool
		if a.key, reachable = p.appendReach(a.key, node); reachable {
			a.scope = append(a.scope, p)
		}
	}
	return signature, local
}

// appendUse adds to the key which devices of the scope are held, and returns how many more claims could get one.
func (a *Allocator) appendUse() (free int) {
	for _, p := range a.scope {
		a.marks = append(a.marks[:0], make([]byte, len(p.devices))...)
		taken := 0
		for _, h := range a.held[p.id] {
			switch i, exists := p.indexOf[h.device]; {
			case !exists || !h.by.active():
			case h.share:
				a.key = strconv.AppendInt(append(a.key, '|'), int64(i), 10)
				for _, name := range slices.Sorted(maps.Keys(h.consumed)) {
					a.key = fmt.Append(a.key, name, new(h.consumed[name]))
				}
			case a.marks[i] == 0:
				a.marks[i], taken = 1, taken+1
			}
		}
		a.key = append(append(a.key, a.marks...), ';')
		if p.complete {
			free += lo.Ternary(p.shareable, 1<<20, len(p.devices)-taken)
		}
	}
	return free
}

// Needs returns the drivers whose local devices the request would take on the node, and the share of them that it takes.
func (a *Allocator) Needs(r *Request, node *corev1.Node) (drivers []string, share float64) {
	v, scope := a.check(r, node)
	for i, p := range scope {
		var held []holding
		for _, c := range v.claims {
			held = append(held, lo.FilterMap(c.devices, func(d foundDevice, _ int) (holding, bool) { return d.holding, d.position == i })...)
		}
		if len(held) > 0 && !slices.Contains(a.shared, p) {
			drivers, share = append(drivers, p.id.driver), share+p.shareOf(held)
		}
	}
	return drivers, share
}
