package simulation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	fakecorev1 "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// This file plays the API server, within upstream's RBAC.

type apiClient struct {
	kubernetes.Interface
	process *process
	limiter *rate.Limiter
}

func (p *process) client(limited bool) kubernetes.Interface {
	client := apiClient{process: p, limiter: rate.NewLimiter(rate.Inf, 0)}
	if settings := p.world.options.Kube; limited {
		client.limiter = rate.NewLimiter(rate.Limit(settings.QPS), settings.Burst)
	}
	return client
}

// CoreV1 gives each request a fake of its own, since a fake serves one at a time.
func (c apiClient) CoreV1() typedcorev1.CoreV1Interface {
	fake := &clienttesting.Fake{}
	fake.AddReactor("*", "*", func(action clienttesting.Action) (_ bool, object runtime.Object, err error) {
		p, write := c.process, action.GetVerb() != "get" && action.GetVerb() != "list"
		err = p.request(c.limiter.Reserve().Delay(), func() error {
			// The product does this in its transport, which a fake does not have.
			if err := p.lease.Check(); write && err != nil {
				return err
			} else if write {
				p.world.checkLease(p, "wrote to the API server")
			}
			p.step()
			object, err = p.world.serve(action)
			return err
		})
		if action.GetResource().Resource == "configmaps" {
			p.world.mu.Lock()
			defer p.world.mu.Unlock()
			if p.world.lease.HolderIdentity == p.name {
				p.world.statusLags = err != nil || !write
			}
		}
		return true, object, err
	})
	return &fakecorev1.FakeCoreV1{Fake: fake}
}

// request sends a request after the delay, and waits for its answer.
func (p *process) request(delay time.Duration, serve func() error) error {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := p.wait(p.ctx, delay); err != nil {
		return err
	}
	if time.Now().Before(w.apiDownUntil) {
		return apierrors.NewServiceUnavailable("the API server is restarting")
	}
	err := serve()
	if waitErr := p.wait(p.ctx, w.apiLatency); waitErr != nil {
		return waitErr
	}
	return err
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
			n.read = moment{w.version, time.Now()}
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
		list := &corev1.PodList{}
		if n := w.nodes[name]; n != nil {
			n.listed = moment{w.version, time.Now()}
			for _, p := range n.pods {
				list.Items = append(list.Items, *p.Pod)
			}
		}
		return list, nil
	case "create pods eviction":
		if p := w.pods[object.(*policyv1.Eviction).Name]; p != nil {
			return object, w.evict(p)
		}
	default:
		w.violated("unexpected request: %s", request)
	}
	return nil, apierrors.NewNotFound(resource, name)
}

func (w *world) evict(p *pod) error {
	if p.workload.budgeted && p.DeletionTimestamp == nil && w.disruptionsAllowed(p.workload) == 0 {
		return apierrors.NewTooManyRequests("the disruption budget forbids it", 0)
	}
	if p.workload.undrainable {
		w.violated("pod %s was evicted, although it is annotated not to be", p.Name)
	}
	w.checkEvictionForReplacement(p)
	w.note("evict %s from %s", p.Name, p.Spec.NodeName)
	w.acted, w.occurred[drained] = time.Now(), w.occurred[drained] || p.workload != w.agent
	lost := p.workload.lostPod
	w.terminate(p)
	p.workload.lostPod = lost
	return nil
}

type leaseRecord struct {
	resourcelock.LeaderElectionRecord
	version int
	written time.Time
}

// leaseLock is one process's access to the Lease, which exists from the start.
type leaseLock struct{ *process }

// leaseDelay lets the other work of a process that resumes go first.
const leaseDelay = 50 * time.Millisecond

func (l leaseLock) Get(context.Context) (record *resourcelock.LeaderElectionRecord, raw []byte, err error) {
	standby := l.awaitTurn()
	err = l.request(leaseDelay, func() error {
		lease := l.world.lease
		if standby && l.world.leaseIsFree() {
			lease.HolderIdentity = ""
		}
		record, raw, l.leaseSeen = &lease.LeaderElectionRecord, fmt.Append(nil, lease.version), lease.version
		return nil
	})
	return record, raw, err
}

// awaitTurn holds a standby until it can win. Its own retries are jittered, and no seed would replay.
func (l leaseLock) awaitTurn() (standby bool) {
	w := l.world
	w.mu.Lock()
	defer w.mu.Unlock()
	for l.queue == nil && (!w.leaseIsFree() || time.Until(w.apiDownUntil) > 0) && l.wait(l.ctx, time.Second) == nil {
		continue
	}
	return l.queue == nil
}

func (w *world) leaseIsFree() bool {
	return w.lease.HolderIdentity == "" || time.Since(w.lease.written) >= w.options.Election.LeaseDuration
}

func (l leaseLock) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.request(0, func() error {
		if l.leaseSeen != l.world.lease.version {
			return errors.New("the Lease has changed")
		}
		l.leaseSeen++
		l.world.lease = leaseRecord{record, l.leaseSeen, time.Now()}
		return nil
	})
}

func (l leaseLock) Create(context.Context, resourcelock.LeaderElectionRecord) error {
	return errors.New("the Lease exists")
}

func (l leaseLock) RecordEvent(string) {}
func (l leaseLock) Identity() string   { return l.name }
func (l leaseLock) Describe() string   { return "lease" }

func (w *world) checkLease(p *process, did string) {
	if w.lease.HolderIdentity != p.name || w.leaseIsFree() {
		w.violated("%s %s without a valid Lease", p.name, did)
	}
}
