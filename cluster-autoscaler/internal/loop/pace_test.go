package loop_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"tideline.internal/cluster-autoscaler/internal/loop"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// slowClient lets each request wait, as a rate limit or a slow API server would. The fake's reactors run under one lock, so they cannot.
type slowClient struct {
	kubernetes.Interface
	wait func(resource string)
}

type slowCore struct {
	typedcorev1.CoreV1Interface
	wait func(resource string)
}

func (c slowClient) CoreV1() typedcorev1.CoreV1Interface {
	return slowCore{c.Interface.CoreV1(), c.wait}
}

func (c slowCore) Nodes() typedcorev1.NodeInterface {
	c.wait("nodes")
	return c.CoreV1Interface.Nodes()
}

func (c slowCore) Pods(namespace string) typedcorev1.PodInterface {
	c.wait("pods")
	return c.CoreV1Interface.Pods(namespace)
}

func (c slowCore) ConfigMaps(namespace string) typedcorev1.ConfigMapInterface {
	c.wait("configmaps")
	return c.CoreV1Interface.ConfigMaps(namespace)
}

func TestEmptyNodesGoAtOneLimitedRequestEach(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Sized(0, 100).Nodes(60)
		var requests atomic.Int32
		r.configure = func(config *loop.Config) {
			config.SoftTaints, config.Client = r.client, slowClient{r.client, func(resource string) { requests.Add(lo.Ternary[int32](resource == "configmaps", 0, 1)) }}
		}
		r.run(time.Minute)
		r.locked(func() { require.Len(t, r.azure.deleted, 60) })
		assert.EqualValues(t, 60, requests.Load())
	}, "--scale-down-unneeded-time=3s")
}

func TestASlowStatusWriteDelaysNoAction(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Node("idle")
		r.Group("b")
		r.configure = func(config *loop.Config) {
			config.Report = report.New(r.options, config.Report.Metrics, r, slowClient{r.client, func(string) { time.Sleep(4 * time.Second) }})
		}
		r.run(time.Second)
		r.Pod("web", scene.Selects("group", "b"))
		r.run(time.Second)
		require.Len(t, r.actions(), 1)
		assert.Contains(t, r.actions()[0], "grow b 1")
		r.run(1600 * time.Millisecond)
		assert.Contains(t, r.actions(), "3.5s close idle")
	}, "--scale-down-unneeded-time=3s", "--scan-interval=1s", "--scale-down-delay-after-add=0")
}
