package loop_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// reprieves are the changes that must keep node a-0, whenever they come.
var reprieves = map[string]func(*corev1.Node) runtime.Object{
	"a pod": func(*corev1.Node) runtime.Object {
		return scene.NewPod("late", "late", time.Now(), scene.On("a-0"))
	},
	"the annotation": func(node *corev1.Node) runtime.Object {
		scene.Annotation(wellknown.ScaleDownDisabled, "true")(node)
		return node
	},
}

func TestTheLastLookComesAfterTheWaitForAzure(t *testing.T) {
	for name, reprieve := range reprieves {
		t.Run(name, func(t *testing.T) {
			with(t, func(r *rig) {
				r.Group("a").Nodes(3)
				r.azure.deleteWait = 20 * time.Second
				r.run(15 * time.Second)
				// The watch never shows it.
				switch object := reprieve(r.node("a-0")).(type) {
				case *corev1.Pod:
					require.NoError(t, r.client.Tracker().Add(object))
				case *corev1.Node:
					require.NoError(t, r.client.Tracker().Update(corev1.SchemeGroupVersion.WithResource("nodes"), object, ""))
				}
				r.run(15 * time.Second)
				require.Equal(t, []string{"a-1", "a-2"}, r.azure.deleted)
				require.Empty(t, r.node("a-0").Spec.Taints)
			}, now)
		})
	}
}

func TestTheLastLookEndsWithTheWatch(t *testing.T) {
	for name, reprieve := range reprieves {
		t.Run(name, func(t *testing.T) {
			with(t, func(r *rig) {
				r.Group("a").Nodes(3)
				r.azure.deleteWait = 20 * time.Second
				r.run(15 * time.Second)
				object, listed := reprieve(r.node("a-0")), 0
				// The API server has answered for every node, and none of its answers shows it.
				r.react("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
					if listed++; listed == 3 {
						r.Put(object.(metav1.Object))
					}
					return false, nil, nil
				})
				r.run(15 * time.Second)
				require.Equal(t, []string{"a-1", "a-2"}, r.azure.deleted)
			}, now)
		})
	}
}

func TestAPodThatOnlyALaggingWatchStillShowsKeepsNoNode(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Node("n1")
		r.azure.deleteWait = 20 * time.Second
		r.run(15 * time.Second)
		r.Pod("gone", scene.On("n1"))
		r.run(15 * time.Second)
		require.Equal(t, []string{"a-0"}, r.azure.deleted)
	}, now)
}

func TestASlowDeleteOfMachinesWithoutNodesHoldsNoOtherGroupUp(t *testing.T) {
	with(t, func(r *rig) {
		a := r.Group("a")
		r.Group("b")
		a.Create(1)
		r.azure.deleteWait = time.Minute
		r.run(15*time.Minute + time.Second)
		r.Pod("web", scene.Selects("group", "b"))
		r.run(2 * time.Minute)
		require.Equal(t, []string{"15m1s grow b 1", "16m0s delete a-0"}, r.actions())
	})
}

func TestAMachineThatHasANodeAfterAllIsReported(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Create(1)
		r.run(time.Second)
		require.NoError(t, r.client.Tracker().Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a-0"}}))
		r.run(20 * time.Minute)
		require.Empty(t, r.azure.deleted)
		require.Contains(t, r.events(), "ConfigMap cluster-autoscaler-status DeleteUnregisteredFailed")
	})
}

func TestANodeThatIsReadyAgainBehindALaggingWatchIsNotRemovedAsUnready(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Node("n1", scene.NotReady)
		r.run(time.Second)
		node := r.node("n1")
		node.Status.Conditions[0].Status = corev1.ConditionTrue
		require.NoError(t, r.client.Tracker().Update(corev1.SchemeGroupVersion.WithResource("nodes"), node, ""))
		r.run(25 * time.Minute)
		require.Empty(t, r.actions())
	}, "--max-bulk-soft-taint-count=0")
}

func TestNoNodeGoesOnTheWordOfAWatchThatHasNotShownItsTaint(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Node("n1")
		r.run(time.Second)
		r.react("update", "nodes", func(action clienttesting.Action) (bool, runtime.Object, error) {
			node := action.(clienttesting.UpdateAction).GetObject()
			return true, node, r.client.Tracker().Update(action.GetResource(), node, "")
		})
		r.run(12 * time.Minute)
		require.Empty(t, r.actions())
		require.Contains(t, r.events(), "Node n1 ScaleDownFailed")
	})
}

func TestALeftoverTaintStaysWhileADeallocationCanStillLand(t *testing.T) {
	with(t, func(r *rig) {
		g := r.Group("a")
		g.Deallocates = true
		g.Node("n1")
		r.azure.deleteErr = &cloud.Error{Class: cloud.Unreachable}
		r.run(6 * time.Second)
		r.locked(func() { r.azure.group("a").Instances[0].State, r.azure.group("a").Target = cloud.Deallocated, 0 })
		r.Change(r.node("n1"), scene.NotReady)
		r.run(28 * time.Second)
		require.Equal(t, []string{"0s close n1"}, r.actions())
		r.run(15 * time.Second)
		require.Contains(t, r.actions()[1], "reopen n1")
	}, now)
}
