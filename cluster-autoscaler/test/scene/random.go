package scene

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// Random fills the scene with a small cluster in which every kind of constraint meets every other.
// Running pods are put anywhere, as if their constraints had held when they were scheduled.
func (s *Scene) Random(random *rand.Rand) (groups []*Group) {
	s.Put(NewClass("disk", DiskDriver), NewClass("lvm", "topolvm.io"))
	var nodes []string
	for i := range 1 + random.IntN(5) {
		g := s.Group(fmt.Sprint("g", i), Cores(pick(random, 4, 8)), Label(Zone, fmt.Sprint("z", random.IntN(4)))).Sized(0, 2+random.IntN(12))
		g.Tagged("topolvm.io/00default", "100Gi").Template.MaxDataDisks = 2
		if random.IntN(5) == 0 {
			g.Configure(Taint("special", ""))
		}
		for _, name := range g.Nodes(random.IntN(4), Publishes("00default", "100Gi")) {
			nodes = append(nodes, name)
			s.Put(NewCSINode(name, 2))
		}
		groups = append(groups, g)
	}
	if random.IntN(3) == 0 {
		s.Put(NewDaemonSet("agent", Tolerates("special")))
	}
	apps := 1 + random.IntN(5)
	for i := range apps {
		app := fmt.Sprint("app", i)
		options := []PodOption{CPU(pick(random, "100m", "500m", "1", "3"))}
		for range random.IntN(3) {
			options = append(options, s.randomConstraint(random, app, fmt.Sprint("app", random.IntN(apps)), groups))
		}
		s.Pods(app, 1+random.IntN(14), options...)
		for range random.IntN(2*len(nodes) + 1) {
			running := append([]PodOption{On(pick(random, nodes...)), Annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "true")}, options...)
			if random.IntN(8) == 0 {
				running = append(running, Terminating(s.Now))
			}
			s.Pod(app, running...)
		}
	}
	return groups
}

func (s *Scene) randomConstraint(random *rand.Rand, app, other string, groups []*Group) PodOption {
	key := pick(random, Host, Zone)
	shared := NewClaim("shared-"+other, "disk", "1Gi")
	shared.Spec.AccessModes[0] = pick(random, corev1.ReadWriteMany, corev1.ReadWriteOncePod)
	s.Bind(shared, DiskDriver, Zone, pick(random, groups...).Template.Nodes[0].Labels[Zone])
	return pick(random,
		Avoids(app, Host), Avoids(other, key), Follows(other, key), HostPort(80), Tolerates("special"), Selects("group", pick(random, groups...).ID),
		Spreads(Zone), Spreads(key), Spreads(key, HonoursTaints),
		Spreads(key, func(c *corev1.TopologySpreadConstraint) { c.MaxSkew, c.MinDomains = 2, new(int32(3)) }),
		Spreads(key, func(c *corev1.TopologySpreadConstraint) { c.LabelSelector = App(other) }),
		Spreads(key, func(c *corev1.TopologySpreadConstraint) { c.LabelSelector = &metav1.LabelSelector{} }),
		Ephemeral("disk", "1Gi"), Ephemeral("lvm", pick(random, "20Gi", "60Gi")), Uses(shared.Name),
		Priority(-100), NeverPreempts)
}
