package loop_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/loop"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/internal/report/healthcheck"
	"tideline.internal/cluster-autoscaler/internal/report/metrics"
	"tideline.internal/cluster-autoscaler/test/scene"
)

var getOptions metav1.GetOptions

// rig runs the loop on a scene, on a fake clock, and records what it does and when.
type rig struct {
	*scene.Scene
	options  *options.Options
	client   *fake.Clientset
	azure    stubCloud
	registry *prometheus.Registry
	liveness *healthcheck.Liveness
	ctx      context.Context
	running  sync.WaitGroup
	started  time.Time

	exitTime        time.Duration
	refuseEvictions bool
	configure       func(*loop.Config)

	mu            sync.Mutex
	done, emitted []string
}

func with(t *testing.T, test func(*rig), flags ...string) {
	synctest.Test(t, func(t *testing.T) {
		opts, _, err := options.Parse(flags, nil)
		require.NoError(t, err)
		r := &rig{Scene: scene.New(t, flags...), options: opts, registry: prometheus.NewRegistry(), liveness: &healthcheck.Liveness{Limits: opts.Server}}
		r.Now, r.azure.rig = time.Now(), r
		var stop context.CancelFunc
		r.ctx, stop = context.WithCancel(klog.NewContext(t.Context(), klog.Logger{}))
		defer r.running.Wait()
		defer stop()
		test(r)
	})
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) record(format string, args ...any) {
	r.locked(func() { r.done = append(r.done, fmt.Sprint(time.Since(r.started), " ")+fmt.Sprintf(format, args...)) })
}

func (r *rig) actions() (done []string) {
	r.locked(func() { done = slices.Clone(r.done) })
	return done
}

func (r *rig) events() (emitted []string) {
	r.locked(func() { emitted = slices.Clone(r.emitted) })
	return emitted
}

func (r *rig) Event(object runtime.Object, _, reason, _ string) {
	reference := object.(*corev1.ObjectReference)
	r.locked(func() { r.emitted = append(r.emitted, reference.Kind+" "+reference.Name+" "+reason) })
}

func (r *rig) metrics() string {
	response := httptest.NewRecorder()
	promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func (r *rig) node(name string) *corev1.Node {
	node, err := r.client.CoreV1().Nodes().Get(r.ctx, name, getOptions)
	require.NoError(r, err)
	return node
}

// run starts the loop the first time, and lets time pass.
func (r *rig) run(d time.Duration) {
	if r.started.IsZero() {
		r.started, r.azure.groups, r.client = time.Now(), r.Observe().Groups, fake.NewSimpleClientset()
		for _, node := range r.Decider.View.Nodes {
			require.NoError(r, r.client.Tracker().Add(node))
		}
		for _, pod := range r.Decider.View.Pods {
			require.NoError(r, r.client.Tracker().Add(&pod.Pod))
		}
		r.client.PrependReactor("update", "nodes", r.updateNode)
		r.client.PrependReactor("create", "pods", r.evict)
		config := loop.Config{
			Options: r.options, Cluster: r.Decider.Cluster, Queue: r.Queue, Cloud: &r.azure, Client: r.client, Unlimited: r.client, Liveness: r.liveness,
			Report: report.New(r.options, metrics.New(r.registry, r.options), r, r.client),
		}
		if r.configure != nil {
			r.configure(&config)
		}
		autoscaler := loop.New(config)
		r.running.Go(func() { autoscaler.Run(r.ctx) })
	}
	time.Sleep(d)
	synctest.Wait()
}

// react adds a reactor while the loop runs. The fake client does not take its own lock for that.
func (r *rig) react(verb, resource string, reaction clienttesting.ReactionFunc) {
	r.client.Lock()
	defer r.client.Unlock()
	r.client.PrependReactor(verb, resource, reaction)
}

func (r *rig) updateNode(action clienttesting.Action) (bool, runtime.Object, error) {
	node := action.(clienttesting.UpdateAction).GetObject().(*corev1.Node)
	old, _ := r.client.Tracker().Get(action.GetResource(), "", node.Name)
	if is := cluster.FindTaint(node, wellknown.ToBeDeletedTaint) != nil; is != (cluster.FindTaint(old.(*corev1.Node), wellknown.ToBeDeletedTaint) != nil) {
		r.record("%s %s", map[bool]string{true: "close", false: "reopen"}[is], node.Name)
	}
	r.Put(node.DeepCopy())
	return false, nil, nil
}

func (r *rig) evict(action clienttesting.Action) (bool, runtime.Object, error) {
	if r.refuseEvictions {
		return true, nil, apierrors.NewTooManyRequests("the disruption budget forbids it", 0)
	}
	eviction := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction)
	r.record("evict %s %d", eviction.Name, *eviction.DeleteOptions.GracePeriodSeconds)
	exit := func() {
		_ = r.client.Tracker().Delete(action.GetResource(), eviction.Namespace, eviction.Name)
		r.Remove(&corev1.Pod{ObjectMeta: eviction.ObjectMeta})
	}
	if r.exitTime == 0 {
		exit()
	} else {
		time.AfterFunc(r.exitTime, exit)
	}
	return true, nil, nil
}

// stubCloud creates machines that never boot, and deletes at once.
type stubCloud struct {
	rig                *rig
	groups             []cloud.NodeGroup
	deleted            []string
	growErr, deleteErr *cloud.Error
	refreshErr         error
	hang               bool
	// deleteWait is how long a delete waits for its turn and for a list of the machines.
	deleteWait time.Duration
}

func (c *stubCloud) Changed() <-chan struct{} { return nil }

func (c *stubCloud) Refresh(ctx context.Context) (err error) {
	var hang bool
	if c.rig.locked(func() { err, hang = c.refreshErr, c.hang }); hang {
		<-ctx.Done()
	}
	return err
}

func (c *stubCloud) NodeGroups() (groups []cloud.NodeGroup) {
	c.rig.locked(func() { groups = slices.Clone(c.groups) })
	return groups
}

func (c *stubCloud) group(id string) *cloud.NodeGroup {
	g := &c.groups[slices.IndexFunc(c.groups, func(g cloud.NodeGroup) bool { return g.ID == id })]
	g.Instances = slices.Clone(g.Instances)
	return g
}

func (c *stubCloud) IncreaseSize(_ context.Context, increases []cloud.Increase) (outcomes []cloud.Outcome) {
	for _, increase := range increases {
		if c.growErr != nil {
			outcomes = append(outcomes, cloud.Outcome{Err: c.growErr})
			continue
		}
		c.rig.record("grow %s %d", increase.NodeGroupID, increase.To)
		c.rig.locked(func() {
			for g := c.group(increase.NodeGroupID); g.Target < increase.To; g.Target++ {
				name := fmt.Sprint("new-", g.Target, "-", time.Now().Unix())
				g.Instances = append(g.Instances, cloud.Instance{ProviderID: "azure:///" + name, Name: name, State: cloud.Creating})
			}
		})
		outcomes = append(outcomes, cloud.Outcome{Added: increase.To - increase.From})
	}
	return outcomes
}

func (c *stubCloud) WatchPower([]string) {}
func (c *stubCloud) WatchNodes([]string) {}
func (c *stubCloud) WatchQuota()         {}

func (c *stubCloud) DeallocateInstances(context.Context, string, []string, cloud.Confirm) error {
	return cmp.Or(c.deleteErr, &cloud.Error{Message: "the stub deallocates nothing"})
}

func (c *stubCloud) DeleteInstances(ctx context.Context, groupID string, ids []string, confirm cloud.Confirm) (err error) {
	time.Sleep(c.deleteWait)
	if ids = confirm(ctx, ids); len(ids) == 0 {
		return nil
	}
	var names []string
	c.rig.locked(func() {
		if c.deleteErr != nil {
			err = c.deleteErr
			return
		}
		g := c.group(groupID)
		g.Instances = slices.DeleteFunc(g.Instances, func(i cloud.Instance) bool {
			if !slices.Contains(ids, i.ProviderID) {
				return false
			}
			g.Target--
			names = append(names, path.Base(i.ProviderID))
			c.rig.Queue.Remove(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: i.Hostname}})
			return true
		})
		c.deleted = append(c.deleted, names...)
	})
	if err == nil {
		c.rig.record("delete %s", strings.Join(names, " "))
	}
	return err
}
