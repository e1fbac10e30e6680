package localstorage

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Request is what a pod needs of its node's local storage.
type Request struct {
	// NoScaleUp says why no new node can help the pod, if that is so.
	NoScaleUp *why.Reason
	// Overbooked is set if the pod was sent to a node that cannot hold its volumes, so it will be scheduled again.
	Overbooked bool

	claims []claim
	bound  []cluster.Key
	// node is the only node that fits, because a volume is being provisioned there.
	node string
}

// claim is a local volume that still has to be provisioned, or chosen from the static ones.
type claim struct {
	key    cluster.Key
	volume string
	class  *localClass
	spec   *corev1.PersistentVolumeClaimSpec
	bytes  int64
	// shared claims count once, and keep their pods together.
	shared bool
	// provisioning is set once the claim has a selected node, whose free storage already accounts for it.
	provisioning bool
}

// Request returns what a pod without a node needs, or nil if it has no local volume.
func (a *Allocator) Request(pod *cluster.Pod) *Request { return a.request(pod, false) }

// ReplacementRequest returns what the pod's replacement on another node needs: new ephemeral volumes and the same
// persistent ones.
func (a *Allocator) ReplacementRequest(pod *cluster.Pod) *Request { return a.request(pod, true) }

func (a *Allocator) request(pod *cluster.Pod, replacement bool) *Request {
	if len(a.classes) == 0 && len(a.volumesByNode) == 0 {
		return nil
	}
	var request Request
	var pinned, policy *why.Reason
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		key, ok := pod.ClaimOf(volume)
		if !ok {
			continue
		}
		pvc, ephemeral := a.view.Claims[key], volume.Ephemeral != nil
		if ephemeral && replacement {
			pvc = a.NewEphemeralClaim(volume, pvc)
		}
		// kube-scheduler's plugins reject a claim that is missing, terminating or another pod's.
		if pvc == nil || pvc.DeletionTimestamp != nil || ephemeral && !replacement && !metav1.IsControlledBy(pvc, pod) {
			continue
		}
		if pvc.Spec.VolumeName != "" {
			if pv := a.view.Volumes.Named(pvc.Spec.VolumeName); pv != nil && len(pinnedNodes(pv)) > 0 {
				pinned = pinnedReason("is bound to a volume on node " + pinnedNodes(pv)[0])
				request.bound = append(request.bound, key)
			}
			continue
		}
		class := a.classOf(pvc)
		if class == nil || !class.waitsForFirstConsumer() {
			continue
		}
		c := claim{key: key, volume: volume.Name, class: class, spec: &pvc.Spec, bytes: class.allocatedSize(&pvc.Spec), shared: a.view.ClaimUsers(key) > 1 || a.preBound[key]}
		if node := pvc.Annotations[wellknown.SelectedNode]; node != "" {
			if a.isOverbooked(pvc) {
				request.Overbooked = true
			} else {
				c.provisioning, request.node = true, node
			}
			pinned = pinnedReason("is being provisioned on node " + node)
		} else if source := pvc.Spec.DataSource; class.topoLVM() && source != nil && (source.Kind == "PersistentVolumeClaim" || source.Kind == "VolumeSnapshot") {
			request.node = cmp.Or(request.node, a.nodeOfSource(key.Namespace, source))
			pinned = pinnedReason("copies " + source.Kind + " " + source.Name + ", which TopoLVM can do only on the source's node").
				WithFix("make room on that node, or use a claim without a dataSource")
		}
		if policy == nil || policy.Code != why.LocalPersistentClaim {
			policy = cmp.Or(a.checkPolicy(c, ephemeral), policy)
		}
		request.claims = append(request.claims, c)
	}
	if request.NoScaleUp = cmp.Or(pinned, policy); request.NoScaleUp == nil && len(request.claims) == 0 {
		return nil
	}
	// Large claims choose first, so that a small one does not take the only large volume.
	slices.SortStableFunc(request.claims, func(a, b claim) int { return cmp.Compare(b.bytes, a.bytes) })
	return &request
}

// NewEphemeralClaim returns the claim that a new pod gets for an ephemeral volume. current, which can be
// nil, is that of the current pod.
func (a *Allocator) NewEphemeralClaim(volume *corev1.Volume, current *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	pvc := &corev1.PersistentVolumeClaim{Spec: volume.Ephemeral.VolumeClaimTemplate.Spec}
	if pvc.Spec.StorageClassName == nil {
		name := a.defaultClass
		if name == "" && current != nil {
			name = volumehelper.GetPersistentVolumeClaimClass(current)
		}
		pvc.Spec.StorageClassName = &name
	}
	return pvc
}

// nodeOfSource finds the node of a cloned claim. Snapshots are outside our permissions.
func (a *Allocator) nodeOfSource(namespace string, source *corev1.TypedLocalObjectReference) string {
	if pvc := a.view.Claims[cluster.Key{Namespace: namespace, Name: source.Name}]; pvc != nil && source.Kind == "PersistentVolumeClaim" {
		if pv := a.view.Volumes.Named(pvc.Spec.VolumeName); pv != nil && len(pinnedNodes(pv)) > 0 {
			return pinnedNodes(pv)[0]
		}
	}
	return ""
}

func pinnedReason(state string) *why.Reason {
	return why.Because(why.LocalVolumePinned, "%s: its claim %s, so a new node cannot help", why.LocalVolumePinned, state).
		WithFix("make room on that node, or recreate the claim")
}

func (a *Allocator) checkPolicy(c claim, ephemeral bool) *why.Reason {
	switch {
	case c.class.topoLVM() && !ephemeral && !a.policy.ScaleUpPersistent:
		return why.Because(why.LocalPersistentClaim, "%s: it has a persistent TopoLVM claim, which would tie its data to a new node", why.LocalPersistentClaim).
			WithFix("use an ephemeral volume, or set --local-storage-scale-up-persistent")
	case c.class.static() && ephemeral && !a.policy.ScaleUpStaticEphemeral:
		return why.Because(why.LocalStaticEphemeralClaim, "%s: it has an ephemeral claim on the static class %s", why.LocalStaticEphemeralClaim, c.class.Name).
			WithFix("use a persistent claim, or set --local-storage-scale-up-static-ephemeral")
	}
	return nil
}

// Handles reports whether the request covers the named volume. kube-scheduler's plugins must then not see it.
func (r *Request) Handles(volume string) bool {
	return r != nil && slices.ContainsFunc(r.claims, func(c claim) bool { return c.volume == volume })
}

// NeedsSpace reports whether the pod has volumes that still have to be provisioned or chosen.
func (r *Request) NeedsSpace() bool { return r != nil && len(r.claims) > 0 }

// AppendSignature appends bytes that are equal for requests that fit the same nodes.
func (r *Request) AppendSignature(b []byte) []byte {
	if r == nil {
		return b
	}
	b = append(b, r.node...)
	if r.NoScaleUp != nil {
		b = append(b, r.NoScaleUp.Message...)
	}
	for _, c := range r.claims {
		b = append(append(append(b, '|'), c.class.Name...), ':')
		b = strconv.AppendBool(strconv.AppendInt(b, c.bytes, 10), c.provisioning)
		if c.shared {
			b = append(b, c.key.Name...)
		}
		if c.class.static() {
			b = fmt.Append(b, c.spec.AccessModes, volumeMode(c.spec.VolumeMode), c.spec.Selector.String())
		}
	}
	return b
}

// Claims names the pod's local claims. Reasons leave that out, so that replicas can share them.
func (r *Request) Claims() (names []string) {
	if r == nil {
		return nil
	}
	for _, key := range r.bound {
		names = append(names, key.String())
	}
	for _, c := range r.claims {
		names = append(names, c.key.String())
	}
	return names
}

// ReachesOtherNodes reports whether the request can use a volume that a pod on another node can take.
func (r *Request) ReachesOtherNodes() bool {
	return r != nil && slices.ContainsFunc(r.claims, func(c claim) bool { return c.shared || c.class.static() })
}
