package simulation

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func (w *world) checkNodeUpdate(n *node, update *corev1.Node) {
	w.acted = time.Now()
	if n.cordonedByHand && !update.Spec.Unschedulable {
		w.violated("someone else's cordon was lifted from %s", n.Name)
	}
	if closes := cluster.FindTaint(update, wellknown.ToBeDeletedTaint) != nil; closes != n.closed() {
		w.note("deletion taint on %s: %v", n.Name, closes)
		n.closedUnready = closes && !n.ready
		if !closes && n.ready && isOff(w.machineOf(n)) && n.machine.Group != "spot" && time.Since(w.stalledUntil) > staleness {
			w.violated("%s was opened to pods, although it is deallocated and still looks ready", n.Name)
		}
		if !closes && slices.ContainsFunc(n.pods, func(p *pod) bool { return p.workload.name == intruder }) {
			w.occurred[sparedIntruder] = true
		}
	}
}

// checkDeleteRequest judges a delete as it leaves the process, whatever Azure makes of it.
func (w *world) checkDeleteRequest(p *process, request *http.Request) {
	action := path.Base(request.URL.Path)
	if request.Method != http.MethodPost || action == "start" {
		return
	}
	body, err := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	var named struct{ InstanceIDs, MachineNames []string }
	assert.NoError(w, err)
	assert.NoError(w, json.Unmarshal(body, &named))
	for _, m := range w.azure.Machines() {
		if !strings.EqualFold(w.group(m.Group).resource, path.Base(path.Dir(request.URL.Path))) || !slices.Contains(append(named.InstanceIDs, named.MachineNames...), m.Name) {
			continue
		}
		// The pool is read before the VMs and the node are, so that look is older than the last.
		g := w.group(m.Group)
		if !g.upgradeEnds.IsZero() && time.Since(g.upgradeBegan) > lookAge && time.Since(w.disturbed) > staleness {
			w.violated("machine %s was taken away while AKS was upgrading its pool", m.Hostname)
		}
		if n := w.nodeOf(m); n != nil {
			w.checkDeleteOf(n, p)
			if (action == "deallocate") != g.deallocates && (n.ready && !n.closedUnready || m.Started.IsZero() && !w.fates[m.VMID].wasShutDown) {
				w.violated("%s got a %s, which is not the mode of its group", n.Name, action)
			}
		} else if g.deallocates && isOff(m) && !m.Failed {
			w.violated("the deallocated machine %s was deleted", m.Hostname)
		} else if w.group(m.Group).flaw == elsewhere && m.Booted && !m.Failed {
			w.violated("machine %s was deleted, although it is a node of another cluster", m.Hostname)
		} else if f := w.fates[m.VMID]; f.mute {
			w.occurred[removedNeverJoined] = true
		}
	}
}

// lookAge is the oldest that the docs allow the last look at a node to be.
const lookAge = 15 * time.Second

// unseeable reports whether a change fell into the one window that no check can close: it came
// after the API server's last answer, which is recent, and the watch has not delivered it.
func (p *process) unseeable(version int, look moment) bool {
	return version > look.version && version > p.delivered && time.Since(look.at) <= lookAge
}

func (w *world) checkDeleteOf(n *node, by *process) {
	if n.protected > 0 && !by.unseeable(n.protected, n.read) {
		w.violated("%s was deleted, although it is annotated not to be", n.Name)
	}
	if !n.closed() {
		w.violated("%s was deleted without a drain", n.Name)
	}
	if n.hasVolume {
		w.violated("%s was deleted with its local volume", n.Name)
	}
	for _, p := range n.pods {
		abandoned := p.DeletionTimestamp != nil && time.Since(p.DeletionTimestamp.Time) > grace
		if p.workload != w.agent && p.workload.priority != expendable && !abandoned && !by.unseeable(p.bound, n.listed) {
			w.violated("%s was deleted under pod %s", n.Name, p.Name)
		}
	}
	if !n.ready {
		w.occurred[removedUnready] = true
	}
}

// checkDelete judges a delete that Azure has accepted.
func (w *world) checkDelete(g *group, ids []string, machines []armsim.Machine) {
	if left := g.size(machines); left < g.min {
		w.violated("%s was taken to %d, below its minimum of %d", g.id, left, g.min)
	}
	for _, m := range machines {
		if !slices.ContainsFunc(ids, func(id string) bool { return strings.EqualFold(id, m.ProviderID) }) {
			continue
		}
		if f := w.fates[m.VMID]; f != nil && m.Deallocated {
			f.wasShutDown = true
		}
		if n := w.nodeOf(m); n != nil && !n.closed() {
			w.violated("%s was opened to pods while a delete could still land, and it did", n.Name)
		}
	}
}

func (g *group) size(machines []armsim.Machine) int {
	return count(machines, func(m armsim.Machine) bool { return m.Group == g.id && !m.Deleting && !isOff(m) })
}
