package fit_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/test/scene"
)

var twoDisks = scene.NewCSINode("", 2)

// side is one of two snapshots that are put through the same steps.
type side struct {
	*fit.Snapshot
	pods       []*fit.Pod
	nodes      fit.NodeList
	savepoints []fit.Savepoint
}

// The fast path must give the result of the unmodified plugins, run in full, whatever has been
// placed, moved and undone before.
func TestFastPathAgreesWithThePlugins(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := scene.New(t)
		groups := s.Random(random)
		// Some clusters span several blocks of a list.
		if seed%10 == 0 {
			for i := range 150 {
				groups[i%len(groups)].Nodes(1, scene.Cores(1+random.IntN(2)))
			}
		}

		for _, operator := range []corev1.NodeSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"} {
			requirement := corev1.NodeSelectorRequirement{Key: []string{"group", scene.Zone, scene.TopoLVMNode}[random.IntN(3)], Operator: operator}
			if strings.HasSuffix(string(operator), "In") {
				requirement.Values = []string{"g1", "z2"}
			}
			s.Pods(string(operator), 2, func(p *corev1.Pod) {
				p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
					NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}},
				}}}
			})
		}

		view := &cluster.View{}
		var sides [2]side
		for i := range sides {
			var err error
			sides[i].Snapshot, err = fit.New(t.Context(), view, fit.Config{Profile: s.Config.Profile, ExpendableCutoff: -10, Plain: i == 1})
			require.NoError(t, err)
		}
		view.Apply(s.Queue.Take(), func(before, after metav1.Object) {
			sides[0].Update(before, after)
			sides[1].Update(before, after)
		})
		// The second decision shows that the first left nothing behind.
		for range 2 {
			for i := range sides {
				sides[i].begin(view, s)
			}
			walk(t, seed, random, &sides, groups)
			sides[0].End()
			sides[1].End()
		}
	}
}

func (side *side) begin(view *cluster.View, s *scene.Scene) {
	side.pods, side.nodes, side.savepoints = nil, fit.NodeList{}, nil
	side.Begin(localstorage.NewAllocator(view, s.Config.Policy.LocalStorage, &checkpoint.LocalStorage{}, &deadline.Clock{Now: time.Now()}, &journal.Journal{}))
	for _, pod := range view.Unscheduled.Sorted() {
		side.pods = append(side.pods, side.Pending(pod))
	}
	for _, node := range side.Nodes() {
		side.nodes.Add(node)
	}
}

func walk(t *testing.T, seed uint64, random *rand.Rand, sides *[2]side, groups []*scene.Group) {
	fast, plain := &sides[0], &sides[1]
	placed := map[int]fit.Savepoint{}
	for step := range 120 {
		both := func(do func(*side)) { do(fast); do(plain) }
		switch nodes, pod := len(fast.Nodes()), random.IntN(len(fast.pods)); random.IntN(12) {
		case 0:
			like := groups[random.IntN(len(groups))].Template.Nodes[0]
			object := template.Named(like, fmt.Sprint("new", step))
			both(func(s *side) { s.nodes.Add(s.AddTemplateNode(object, like, twoDisks)) })
		case 1:
			both(func(s *side) { s.savepoints = append(s.savepoints, s.Savepoint()) })
		case 2:
			if last := len(fast.savepoints) - 1; last >= 0 {
				both(func(s *side) {
					s.Rollback(s.savepoints[last])
					s.savepoints = s.savepoints[:last]
					s.nodes.Truncate(len(s.Nodes()))
				})
				for i, at := range placed {
					if at >= fast.Savepoint() {
						delete(placed, i)
					}
				}
			}
		case 3:
			if nodes > 0 {
				i := random.IntN(nodes)
				tainted := fast.Nodes()[i].Object.DeepCopy()
				tainted.Spec.Taints = []corev1.Taint{{Key: "leaving", Effect: corev1.TaintEffectNoSchedule}}[:random.IntN(2)]
				both(func(s *side) { s.RemovePods(s.Nodes()[i], tainted) })
			}
		default:
			if _, done := placed[pod]; done || nodes == 0 {
				continue
			}
			i := random.IntN(nodes)
			got, want := fast.Check(fast.pods[pod], fast.Nodes()[i]), plain.Check(plain.pods[pod], plain.Nodes()[i])
			require.Equal(t, want == nil, got == nil, "seed %d, step %d: fast says %v, plain %v", seed, step, got, want)

			first, wanted := fast.FirstFit(fast.pods[pod], &fast.nodes), plain.FirstFit(plain.pods[pod], &plain.nodes)
			if require.Equal(t, wanted == nil, first == nil, "seed %d, step %d", seed, step); first != nil {
				require.Equal(t, wanted.Name(), first.Name(), "seed %d, step %d", seed, step)
				placed[pod] = fast.Savepoint()
				both(func(s *side) { s.Place(s.pods[pod], s.Node(first.Name())) })
			}
		}
	}
}

func newSide(t *testing.T, s *scene.Scene) *side {
	view := &cluster.View{}
	snapshot, err := fit.New(t.Context(), view, fit.Config{Profile: s.Config.Profile})
	require.NoError(t, err)
	view.Apply(s.Queue.Take(), snapshot.Update)
	begun := &side{Snapshot: snapshot}
	begun.begin(view, s)
	return begun
}

func TestPlaceholdersThatShareADiskSayNothingOfPodsWithADiskEach(t *testing.T) {
	s := scene.New(t)
	like := s.Group("a").Template.Nodes[0]
	for _, name := range []string{"a", "b", "c"} {
		s.Bind(scene.NewClaim(name, "disk", "1Gi"), scene.DiskDriver, scene.Zone, "z1")
		s.Pod("web", scene.Uses(name))
	}
	side := newSide(t, s)
	fitting := func(name string, pods []*fit.Pod) int {
		node := side.AddTemplateNode(template.Named(like, name), like, twoDisks)
		return lo.CountBy(pods, func(pod *fit.Pod) bool {
			defer side.Place(pod, node)
			return side.Check(pod, node) == nil
		})
	}
	copies := lo.Times(3, func(i int) *fit.Pod { return side.Placeholder(side.pods[0].Source.Copy(fmt.Sprint("copy-", i), nil)) })
	require.Equal(t, 3, fitting("shared", copies))
	require.Equal(t, 2, fitting("own", side.pods))
}

func TestAClaimThatAdmitsOnePodKeepsOutOnlyThoseThatNameIt(t *testing.T) {
	s := scene.New(t)
	s.Group("a").Node("n")
	for _, name := range []string{"a", "b", "c"} {
		claim := scene.NewClaim(name, "disk", "1Gi")
		claim.Spec.AccessModes[0] = corev1.ReadWriteOncePod
		s.Bind(claim, scene.DiskDriver, scene.Zone, "z1")
		s.Pod("web", scene.Uses(name))
	}
	side := newSide(t, s)
	node := side.Node("n")
	placeholderLike := func(pod *fit.Pod) *fit.Pod { return side.Placeholder(pod.Source.Copy("spare-"+pod.Source.Name, nil)) }
	side.Place(side.pods[0], node)
	require.Contains(t, fmt.Sprint(side.Check(placeholderLike(side.pods[0]), node)), "ReadWriteOncePod")

	// A placeholder takes no claim from a pod, nor from those that the pod speaks for.
	side.Place(placeholderLike(side.pods[1]), node)
	require.Nil(t, side.Check(side.pods[1], node))
	require.Nil(t, side.Check(side.pods[2], node))
}

func TestATermKeepsItsPodsOffANodeWithAHolderThatItDoesNotSelect(t *testing.T) {
	s := scene.New(t)
	s.Group("a").Node("n")
	s.Pod("web", scene.Avoids("web", scene.Host))
	side := newSide(t, s)
	web, node := side.pods[0], side.Node("n")
	require.Nil(t, side.Check(web, node))

	other := web.Source.Copy("other", nil)
	other.Labels = map[string]string{"app": "db"}
	side.Place(side.Placeholder(other), node)
	require.Contains(t, fmt.Sprint(side.Check(web, node)), "existing pods anti-affinity")
}

func TestANodeThatLosesItsTaintTakesPodsThatWereNotSearchedForBefore(t *testing.T) {
	s := scene.New(t)
	untainted := s.Group("a").Node("n")
	s.Change(untainted, scene.Taint("starting", ""))
	s.Pod("first")
	s.Pod("second", scene.Selects("group", "a"))
	side := newSide(t, s)
	require.Nil(t, side.FirstFit(side.pods[0], &side.nodes))
	side.RemovePods(side.Node("n"), untainted)
	require.NotNil(t, side.FirstFit(side.pods[1], &side.nodes))
}
