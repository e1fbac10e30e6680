package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"tideline.internal/cluster-autoscaler/internal/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cluster"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/fit"
	"tideline.internal/cluster-autoscaler/internal/loop"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// process is one life of the autoscaler: the real loop, decider and provider.
type process struct {
	world *world
	queue *cluster.Queue
	ctx   context.Context
	kill  context.CancelFunc
	done  chan struct{}
	// crashIn counts down the steps to a crash. A step is the moment before or after a request.
	crashIn int
}

var errDead = errors.New("the process has crashed")

// step reports whether the process is still alive. The caller holds the world's lock.
func (p *process) step() bool {
	if p.crashIn--; p.crashIn == 0 {
		p.world.note("crash")
		p.kill()
	}
	return p.ctx.Err() == nil
}

func (w *world) start() {
	p := &process{world: w, queue: cluster.NewQueue(), done: make(chan struct{})}
	p.ctx, p.kill = context.WithCancel(w.ctx)
	w.process, w.events, w.stalledUntil = p, nil, time.Time{}
	w.emit(scene.NewDaemonSet(w.agent.name))
	for _, load := range w.workloads {
		if w.emit(load.replicaSet()); load.budgeted {
			w.emit(scene.NewBudget(load.name, load.name, load.allowed))
		}
	}
	for _, n := range sorted(w.nodes) {
		w.emit(n.Node)
	}
	for _, pod := range sorted(w.pods) {
		w.emit(pod.Pod)
	}
	w.deliver()

	settings, err := azure.Load(w.options.Cloud, w.azure.Getenv)
	require.NoError(w, err)
	provider, err := azure.New(settings, azure.Deps{Transport: p, Credential: armsim.Credential{}, Rand: rand.New(rand.NewPCG(w.seed, 1)), Parallel: 1})
	require.NoError(w, err)
	profile, err := fit.ParseProfile("")
	require.NoError(w, err)
	decider, err := decide.New(p.ctx, decide.Config{Policy: w.options.Policy, Profile: profile})
	require.NoError(w, err)
	client := &fake.Clientset{}
	client.AddReactor("*", "*", p.react)
	autoscaler := loop.New(loop.Config{
		Options: w.options, Decider: decider, Queue: p.queue, Cloud: provider, Client: client, Unlimited: client, Liveness: &report.Liveness{}, GroupAPI: p,
		Report: report.New(w.options, report.NewMetrics(prometheus.NewRegistry(), w.options), nil, client),
	})
	go func() {
		defer close(p.done)
		defer provider.Close()
		autoscaler.Run(p.ctx)
	}()
}

// Adjust and Publish let the simulation see each plan.
func (p *process) Adjust(groups []cloud.Group) ([]cloud.Group, map[string]bool) { return groups, nil }

func (p *process) Publish(_ []cloud.Group, plan *decide.Plan) {
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	p.world.plan = plan
	for _, panicked := range plan.Panics {
		p.world.violated("panic: %s\n%s", panicked.Value, panicked.Stack)
	}
}

// Do carries a request to Azure.
func (p *process) Do(request *http.Request) (*http.Response, error) {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if !p.step() {
		return nil, errDead
	}
	var before []armsim.Machine
	if request.Method != http.MethodGet {
		before = w.azure.Machines()
	}
	response, err := w.azure.Do(request)
	if request.Method != http.MethodGet {
		w.checkWrites(before)
	}
	if !p.step() {
		if err == nil {
			_ = response.Body.Close()
		}
		return nil, errDead
	}
	return response, err
}

// react is the API server, within upstream's RBAC.
func (p *process) react(action clienttesting.Action) (bool, runtime.Object, error) {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if !p.step() {
		return true, nil, errDead
	}
	if time.Now().Before(w.apiDownUntil) {
		return true, nil, apierrors.NewServiceUnavailable("the API server is restarting")
	}
	object, err := w.serve(action)
	if !p.step() {
		return true, nil, errDead
	}
	return true, object, err
}

func (w *world) serve(action clienttesting.Action) (runtime.Object, error) {
	resource := action.GetResource().GroupResource()
	var name string
	var object runtime.Object
	if get, ok := action.(clienttesting.GetAction); ok {
		name = get.GetName()
	} else if write, ok := action.(clienttesting.CreateAction); ok {
		object = write.GetObject()
	}
	if action.GetVerb() == "update" && w.conflicts > 0 {
		w.conflicts--
		return nil, apierrors.NewConflict(resource, name, errors.New("someone else was faster"))
	}
	switch request := strings.TrimSpace(action.GetVerb() + " " + resource.Resource + " " + action.GetSubresource()); request {
	case "get configmaps":
		if w.status != nil {
			return w.status.DeepCopy(), nil
		}
	case "create configmaps", "update configmaps":
		w.status = object.(*corev1.ConfigMap).DeepCopy()
		return object, nil
	case "get nodes":
		if n := w.nodes[name]; n != nil {
			return n.DeepCopy(), nil
		}
	case "list nodes":
		list := &corev1.NodeList{}
		for _, n := range sorted(w.nodes) {
			list.Items = append(list.Items, *n.Node)
		}
		return list, nil
	case "update nodes":
		update := object.(*corev1.Node)
		if n := w.nodes[update.Name]; n != nil && n.ResourceVersion != update.ResourceVersion {
			return nil, apierrors.NewConflict(resource, update.Name, errors.New("it has changed"))
		} else if n != nil {
			w.checkNodeUpdate(n, update)
			w.changeNode(n, update.DeepCopyInto)
			return n.DeepCopy(), nil
		}
	case "list pods":
		name, _ = action.(clienttesting.ListAction).GetListRestrictions().Fields.RequiresExactMatch("spec.nodeName")
		return w.listPods(name), nil
	case "create pods eviction":
		if p := w.pods[object.(*policyv1.Eviction).Name]; p != nil {
			return object, w.evict(p)
		}
	default:
		w.violated("unexpected request: %s", request)
	}
	return nil, apierrors.NewNotFound(resource, name)
}

func (w *world) listPods(nodeName string) *corev1.PodList {
	if w.listings++; w.nodes[nodeName] != nil {
		w.nodes[nodeName].listed = w.listings
	}
	list := &corev1.PodList{}
	for _, p := range sorted(w.pods) {
		if p.Spec.NodeName == nodeName {
			list.Items = append(list.Items, *p.Pod)
		}
	}
	return list
}

func (w *world) evict(p *pod) error {
	if p.workload.budgeted && p.DeletionTimestamp == nil && w.disruptionsAllowed(p.workload) == 0 {
		return apierrors.NewTooManyRequests("the disruption budget forbids it", 0)
	}
	if p.workload.undrainable {
		w.violated("pod %s was evicted, although it is annotated not to be", p.Name)
	}
	w.note("evict %s from %s", p.Name, p.Spec.NodeName)
	w.acted = time.Now()
	w.terminate(p)
	return nil
}
