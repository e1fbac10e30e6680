// Package actuate carries plans out. It is the only code that scales a node group up, taints a node,
// evicts a pod or deletes an instance. Every step is safe to repeat after a crash.
package actuate

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report"
)

// Config is what an Actuator works with.
type Config struct {
	// Client taints and evicts. SoftTaints has a rate limit of its own, since those can wait.
	Client, SoftTaints kubernetes.Interface
	// Unlimited only reads. A rate limit would set the pace of deletions, and let the final check of a node grow old.
	Unlimited kubernetes.Interface
	Cloud     cloud.Provider
	Drain     options.Drain
	// NodePolicy says how long a failed scale-up backs its node group off.
	NodePolicy *policy.Nodes
	Report     *report.Reporter
	State      State
}

// State is what acting shares with deciding. It answers from all that the watch has delivered up
// to the moment of the call.
type State interface {
	// Recheck says why a drain must not start, or else returns the pods to evict. pods are the
	// node's, freshly read.
	Recheck(deletion plan.NodeDeletion, pods []*cluster.Pod) ([]*cluster.Pod, *why.Reason)
	// RecheckDrained says, by node, why the instances of drained nodes must not be deleted.
	RecheckDrained(nodes []plan.Drained) map[string]*why.Reason
	// Node returns the node of that name, or nil, and its pods.
	Node(name string) (*corev1.Node, []*cluster.Pod)
	// ReadyReplicas returns the ready pods of the pod's controller.
	ReadyReplicas(pod *cluster.Pod) []types.UID
	// Nodes returns all nodes.
	Nodes() []*corev1.Node

	// Update changes the checkpoint. A decision sees all that change does, or none of it.
	Update(change func(*checkpoint.Checkpoint))
	// Persist starts to store the checkpoint. Only Apply calls it, from its caller's goroutine.
	Persist(ctx context.Context) Write
}

// Write is one of the checkpoint, which is under way.
type Write interface {
	// Stored waits for its end or that of ctx, and reports whether it has succeeded.
	Stored(ctx context.Context) bool
}

// Actuator acts on the cluster and on Azure. It leaves whatever can be slow to the background, so
// that one node or node group holds up no other.
type Actuator struct {
	Config
	trimmer    cluster.Trimmer
	background sync.WaitGroup
	changed    chan struct{}

	// scalingUp holds the scale sets and pools whose increase Azure has not answered, and
	// deletingInstances the node groups whose instances without a node are being deleted.
	scalingUp, deletingInstances sync.Map
	softTainting                 sync.Mutex
	// tainting bounds the nodes that are being tainted or untainted for deletion.
	tainting *semaphore.Weighted

	mu       sync.Mutex
	deleting map[string]plan.NodeDeletion
	batchers map[batchKey]*batcher
	// unconfirmed holds, by node, until when a delete that got no answer can still land.
	unconfirmed map[string]time.Time
	// evicted holds when replacements evicted their latest pods.
	evicted map[types.UID]time.Time
}

// New returns an Actuator that has nothing under way.
func New(config Config) *Actuator {
	return &Actuator{
		Config: config, changed: make(chan struct{}, 1), tainting: semaphore.NewWeighted(int64(config.Drain.MaxConcurrentTainting)),
		deleting: map[string]plan.NodeDeletion{}, batchers: map[batchKey]*batcher{}, unconfirmed: map[string]time.Time{}, evicted: map[types.UID]time.Time{},
	}
}

// Apply starts all that the plan asks for. Scale-up comes first, since pods are waiting for it.
func (a *Actuator) Apply(ctx context.Context, decision *plan.Plan) {
	start := time.Now()
	a.startScaleUps(ctx, decision)
	a.Report.Metrics.Took("scaleUp", time.Since(start))

	start = time.Now()
	a.startInstanceDeletions(ctx, decision.InstanceDeletions)
	for _, node := range decision.Untaint {
		if a.untilConfirmed(node) > 0 {
			continue
		}
		if untainted, err := a.untaint(ctx, node); untainted || err != nil {
			a.Report.Untainted(ctx, node, err)
		}
	}
	a.startNodeDeletions(ctx, decision.NodeDeletions)
	a.startSoftTainting(ctx, decision)
	a.Report.Metrics.Took("scaleDown", time.Since(start))
}

// Deleting returns the node deletions that are under way, by node.
func (a *Actuator) Deleting() map[string]plan.NodeDeletion {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.deleting)
}

// Changed signals that something has ended in the background, and is worth a new decision.
func (a *Actuator) Changed() <-chan struct{} { return a.changed }

// Wait returns when nothing is under way. Work stops once the context given to Apply ends.
func (a *Actuator) Wait() { a.background.Wait() }

func (a *Actuator) signalChange() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}
