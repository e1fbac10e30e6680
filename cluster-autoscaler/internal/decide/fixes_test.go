package decide_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// remedy carries out a suggestion. It knows only what the reason says, which the pattern picks out of "message | detail".
type remedy struct {
	suggestion, facts string
	apply             func(c *troubledCluster, found []string)
}

func number(text string) int { return lo.Must(strconv.Atoi(text)) }

func onPod(options ...PodOption) func(*troubledCluster, []string) {
	return func(c *troubledCluster, _ []string) { c.withPod(options...) }
}

func settled(objects string) func(*troubledCluster, []string) {
	return func(c *troubledCluster, _ []string) { delete(c.objects, objects) }
}

const (
	shortage = `asks for (\S+) (\S+), and (?:a new node|node \S+) has (\S+)`
	selects  = `selects ([^=]+)=(\S+), and`
	// anyFlag is the rest of a suggestion to change a flag.
	anyFlag = `(?:the (?:maximum|minimum) of )?(--[a-z-]+)(?: from \d+| or .*)?`
)

var remedies = []remedy{
	{`lower the pod's requests|lower its requests`, shortage, func(c *troubledCluster, f []string) {
		c.withPod(Request(corev1.ResourceName(f[2]), strings.Replace(f[3], "none", "0", 1)))
	}},
	{`use a larger VM size`, shortage, func(c *troubledCluster, f []string) { c.withGroup(Has(corev1.ResourceName(f[2]), f[1])) }},
	{`add a toleration|relax that constraint of the pod`, `tolerate the taint ([^=:]+)`, func(c *troubledCluster, f []string) { c.withPod(Tolerates(f[1])) }},
	{`remove the group's taint`, `tolerate the taint ([^=:]+)`, func(c *troubledCluster, f []string) {
		c.withGroup(func(n *corev1.Node) {
			n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == f[1] })
		})
	}},
	{`change the pod's selector|relax that constraint of the pod`, selects, func(c *troubledCluster, f []string) {
		c.withPod(func(p *corev1.Pod) { delete(p.Spec.NodeSelector, f[1]) })
	}},
	{`give the group that label`, selects, func(c *troubledCluster, f []string) { c.withGroup(Label(f[1], f[2])) }},
	{`change the pod's selector`, `node affinity needs (\S+) in`, onPod(func(p *corev1.Pod) { p.Spec.Affinity.NodeAffinity = nil })},
	{`give the group that label`, `node affinity needs (\S+) in \((\w+)`, func(c *troubledCluster, f []string) { c.withGroup(Label(f[1], f[2])) }},
	{`use a host port that no DaemonSet holds`, `host port (\d+)/TCP is held by DaemonSet`, func(c *troubledCluster, f []string) {
		c.withPod(HostPort(int32(number(f[1]) + 1)))
	}},
	{`check the pod's claims, their classes and their zones`, `volume \S+ needs (\S+) in \((\w+)`, func(c *troubledCluster, f []string) { c.withGroup(Label(f[1], f[2])) }},
	{`let a group grow in the least used domain`, `the emptiest domain, ([^=]+)=(\w+),`, func(c *troubledCluster, f []string) { c.withGroup(Label(f[1], f[2])) }},
	{`relax the spread constraint`, `nodeTaintsPolicy: Honor`, onPod(func(p *corev1.Pod) { HonoursTaints(&p.Spec.TopologySpreadConstraints[0]) })},
	{`relax the spread constraint`, `has (\d+) of the pods`, func(c *troubledCluster, f []string) {
		c.withPod(func(p *corev1.Pod) { p.Spec.TopologySpreadConstraints[0].MaxSkew = int32(number(f[1]) + 1) })
	}},
	{`relax the pod affinity rule`, `it avoids pods`, onPod(func(p *corev1.Pod) { p.Spec.Affinity.PodAntiAffinity = nil })},
	{`relax the pod affinity rule`, `it must run near`, onPod(func(p *corev1.Pod) { p.Spec.Affinity.PodAffinity = nil })},
	{`add a group in another domain`, `it avoids pods .*, and ([^=]+)=(\w+) has`, func(c *troubledCluster, f []string) { c.withGroup(Label(f[1], f[2]+"b")) }},
	{`add a group in another domain`, `it must run near .*, and ([^=]+)=\w+ has none, unlike (\w+)`, func(c *troubledCluster, f []string) { c.withGroup(Label(f[1], f[2])) }},

	{`raise the maximum of (\d+)`, ``, func(c *troubledCluster, f []string) { c.max = number(f[1]) + 1 }},
	{`lower the minimum`, `minimum of (\d+)`, func(c *troubledCluster, f []string) { c.min = number(f[1]) - 1 }},
	{`raise its limit`, `CapacityQuota`, settled("quota")},
	{`raise ` + anyFlag, ``, func(c *troubledCluster, f []string) { c.set(f[1], highValues[f[1]]) }},
	{`(?:lower|shorten) ` + anyFlag, ``, func(c *troubledCluster, f []string) { c.set(f[1], lo.ValueOr(lowValues, f[1], "0")) }},
	{`set (--[a-z-]+)=(\w+)`, ``, func(c *troubledCluster, f []string) { c.set(f[1], f[2]) }},
	{`set (--[a-z-]+)`, ``, func(c *troubledCluster, f []string) { c.set(f[1], "true") }},
	{`remove (--[a-z-]+)=\w+`, ``, func(c *troubledCluster, f []string) { delete(c.flags, f[1]) }},
	{`add it to (--[a-z-]+)`, `scheduler (\S+) `, func(c *troubledCluster, f []string) {
		c.set(f[1], f[2]+",default-scheduler,other")
	}},

	{`raise its priority`, `cut-off of (-?\d+)`, func(c *troubledCluster, f []string) { c.withPod(Priority(int32(number(f[1])))) }},
	{`remove the gate`, ``, onPod(func(p *corev1.Pod) { p.Spec.SchedulingGates = nil })},
	{`check that the scheduler runs`, ``, onPod(func(p *corev1.Pod) { p.Status = NewPod("", "", time.Time{}).Status })},
	{`repair them|\d+ of its \d+ nodes are unready; repair or remove them`, ``, settled("unready nodes")},
	{`set the tag \S+, or the node label capacity\.(\S+), to its size`, ``, func(c *troubledCluster, f []string) { c.pools[f[1]] = "500Gi" }},
	{`ask for less`, `a new node has (\d+) ?Gi`, func(c *troubledCluster, f []string) { c.volumeSize = f[1] + "Gi" }},
	{`add a group with more local storage`, `needs (\d+) ?GiB? in pool (\S+),`, func(c *troubledCluster, f []string) { c.pools[f[2]] = fmt.Sprint(2*number(f[1]), "Gi") }},
	{`create it`, `claim (\S+) does not exist`, func(c *troubledCluster, f []string) { c.claim = f[1] }},

	{`remove the annotation`, `^pod \S+ is annotated ([^=]+)`, func(c *troubledCluster, f []string) { c.withPod(func(p *corev1.Pod) { delete(p.Annotations, f[1]) }) }},
	{`remove the annotation`, `^it is annotated ([^=]+)`, func(c *troubledCluster, f []string) { c.withNode(func(n *corev1.Node) { delete(n.Annotations, f[1]) }) }},
	{`annotate it ([^=]+)=(\w+)`, ``, func(c *troubledCluster, f []string) { c.withPod(Annotated(f[1], f[2])) }},
	{`list the volume in its annotation (\S+)`, `in volume (\S+)`, func(c *troubledCluster, f []string) { c.withPod(Annotated(f[1], f[2])) }},
	{`remove the label (\S+)`, ``, func(c *troubledCluster, f []string) { c.withNode(Label(f[1], "")) }},
	{`lower its pods' requests`, ``, onPod(CPU("1m"))},
	{`give it a PodDisruptionBudget|loosen the budget|add replicas`, ``, func(c *troubledCluster, _ []string) { c.replicas, c.disruptions = 10, new(int32(1)) }},
	{`wait for AKS to finish`, ``, func(c *troubledCluster, _ []string) { c.busy = "" }},
	{`wait for it to finish|delete the pod`, ``, func(c *troubledCluster, _ []string) { c.podGone = true }},
	{`delete it with .*delete-machines.`, ``, func(c *troubledCluster, _ []string) { c.nodeGone = true }},
}

var (
	highValues = map[string]string{
		"--max-nodes-total": "1000", "--cores-total": "0:9999", "--memory-total": "0:99999", "--scale-down-utilization-threshold": "1",
		"--max-total-unready-percentage": "100",
	}
	lowValues = map[string]string{"--cores-total": "0:9999", "--memory-total": "0:99999", "--expendable-pods-priority-cutoff": "-9999"}
)

// suggestionsOf splits a fix into its alternatives.
func suggestionsOf(reason *why.Reason) []string {
	fix, _, _ := strings.Cut(reason.Fix, "; but also: ")
	if strings.HasPrefix(fix, "set the tag") {
		return []string{fix}
	}
	return strings.Split(fix, ", or ")
}

// follow carries out one of the ways to do as the suggestion says.
func follow(t *testing.T, random *rand.Rand, c *troubledCluster, reason *why.Reason, suggestion string) {
	var ways []func()
	for _, r := range remedies {
		named := regexp.MustCompile("^(?:" + r.suggestion + ")$").FindStringSubmatch(suggestion)
		facts := regexp.MustCompile(r.facts).FindStringSubmatch(reason.Message + " | " + firstFact(reason))
		if named != nil && facts != nil {
			ways = append(ways, func() { r.apply(c, append(named, facts[1:]...)) })
		}
	}
	require.NotEmpty(t, ways, "%q cannot be followed with what %+v says", suggestion, *reason)
	ways[random.IntN(len(ways))]()
}

// firstFact is about the obstacle that the fix is for. Those about other obstacles come after it.
func firstFact(reason *why.Reason) string {
	fact, _, _ := strings.Cut(reason.Detail, "; ")
	return fact
}

func TestFollowingAFixRemovesItsObstacle(t *testing.T) {
	for name, kind := range map[string]trouble{"scale-up": scaleUpTrouble, "scale-down": scaleDownTrouble} {
		t.Run(name, func(t *testing.T) {
			names := slices.Sorted(slices.Values(lo.Keys(kind.obstacles)))
			for seed := range 6 * len(names) {
				// Each obstacle comes alone three times, and then with one or two others.
				random, c := rand.New(rand.NewPCG(uint64(seed), 0)), newTroubledCluster()
				chosen := []string{names[seed%len(names)]}
				for range max(seed/len(names)-2, 0) {
					chosen = append(chosen, names[random.IntN(len(names))])
				}
				chosen = lo.UniqBy(chosen, func(name string) string { return strings.Split(name, ":")[0] })
				for _, name := range chosen {
					kind.obstacles[name](c)
				}
				reason := kind.ask(t, c)
				require.NotNil(t, reason, "%v is no obstacle", chosen)
				for step := 0; reason != nil; step++ {
					require.Less(t, step, 12, "the fixes for %v go in a circle", chosen)
					suggestions := suggestionsOf(reason)
					suggestion := suggestions[(seed/len(names)+step)%len(suggestions)]
					follow(t, random, c, reason, suggestion)
					next := kind.ask(t, c)
					require.False(t, next != nil && next.Message == reason.Message && next.Fix == reason.Fix && firstFact(next) == firstFact(reason),
						"seed %d, %v: after %q it is still %+v", seed, chosen, suggestion, next)
					reason = next
				}
			}
		})
	}
}
