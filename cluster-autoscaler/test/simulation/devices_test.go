package simulation

import (
	"slices"
	"time"

	"github.com/samber/lo"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/scene"
)

// This file plays a DRA driver and the controller of claims, in the worlds whose devices come that way.

const deviceDriver = "devices.example.com"

// put adds or replaces an object that is neither a node, a pod nor storage.
func (w *world) put(key string, object metav1.Object) {
	w.objects[key] = object
	w.emit(event{object: object})
}

func (w *world) remove(key string) {
	if object := w.objects[key]; object != nil {
		delete(w.objects, key)
		w.emit(event{object: object, deleted: true})
	}
}

// publishDevices does so a while after the node has turned ready.
func (w *world) publishDevices(n *node) {
	if want := w.group(n.machine.Group).sample.published; n.published < want && n.ready && time.Since(n.readyAt) > 6*time.Second {
		n.published = want
		w.put("slice "+n.Name, scene.NewSlice(deviceDriver, n.Name, int(want)))
	}
}

func (w *world) claimOf(p *pod) *resourcev1.ResourceClaim {
	return scene.NewResourceClaim(p.Pod, scene.Devices(deviceDriver, int(p.workload.devices)))
}

// allocate gives the pod the first devices that no other pod of its node holds.
func (w *world) allocate(p *pod, n *node) {
	held := lo.FlatMap(n.pods, func(other *pod, _ int) []int { return other.devices })
	p.devices = slices.Clip(lo.Without(lo.Range(int(n.published)), held...)[:p.workload.devices])
	w.put("claim "+p.Name, scene.Allocated(w.claimOf(p), deviceDriver, p.devices, p.Pod))
}
