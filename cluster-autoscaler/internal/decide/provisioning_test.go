package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const (
	withRequests = "--enable-provisioning-requests"
	check        = autoscaling.CheckCapacityClass
	atomic       = autoscaling.AtomicScaleUpClass

	accepted    = "Accepted=True/Accepted"
	found       = accepted + " Provisioned=True/CapacityIsFound"
	provisioned = accepted + " Provisioned=True/CapacityIsProvisioned"
	notFound    = accepted + " Provisioned=False/CapacityIsNotFound"
)

// request adds one for pods of 3 CPUs, unless the options say otherwise.
func request(s *Scene, name, class string, count int, options ...PodOption) *autoscaling.ProvisioningRequest {
	object := NewRequest(name, class, count, s.Now.Add(-time.Minute))
	s.Put(NewPodTemplate(name, append([]PodOption{CPU("3")}, options...)...), object)
	return object
}

func outcomeOf(result Result, name string) plan.RequestOutcome {
	return lo.FindOrElse(result.ProvisioningRequests, plan.RequestOutcome{}, func(o plan.RequestOutcome) bool { return o.Name == name })
}

func conditionsOf(result Result, name string) string {
	return strings.Join(slices.Sorted(slices.Values(lo.Map(outcomeOf(result, name).Conditions, func(c metav1.Condition, _ int) string {
		return fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason)
	}))), " ")
}

// written lets the requests show the plan's conditions.
func written(s *Scene, result Result) Result {
	for _, outcome := range result.ProvisioningRequests {
		object := *outcome.Source
		object.Status.Conditions = outcome.Conditions
		s.Put(&object)
	}
	return result
}

func TestABookingHoldsRoomUntilItExpires(t *testing.T) {
	for _, statusLags := range []bool{false, true} {
		s := New(t, withRequests)
		s.Group("a", Cores(4)).Sized(2, 10).Nodes(2)
		request(s, "a", check, 2)
		request(s, "b", check, 2)
		start := s.Now
		var attempts []float64
		for range 16*6 + 1 {
			result := s.Decide()
			if require.Empty(t, result.Added()); !statusLags {
				written(s, result)
			}
			minutes := s.Now.Sub(start).Minutes()
			if meta.FindStatusCondition(outcomeOf(result, "b").Conditions, autoscaling.Accepted).LastTransitionTime.Equal(new(metav1.NewTime(s.Now))) {
				attempts = append(attempts, minutes)
			}
			require.Equal(t, lo.Ternary(minutes < 10, found, strings.Replace(found, " ", " BookingExpired=True/CapacityReservationTimeExpired ", 1)), conditionsOf(result, "a"))
			require.Equal(t, lo.Ternary(minutes < 15, notFound, found), conditionsOf(result, "b"))
			s.Now = s.Now.Add(10 * time.Second)
		}
		require.Equal(t, []float64{0, 1, 3, 7, 15}, attempts)
	}
}

func TestNoRetryFailsACheckForGood(t *testing.T) {
	s := New(t, withRequests)
	s.Group("a", Cores(4)).Sized(2, 10).Nodes(2)
	request(s, "a", check, 2)
	b := request(s, "b", check, 2)
	b.Spec.Parameters = map[string]string{autoscaling.NoRetryParameter: "true"}
	s.Put(b)
	const failed = accepted + " Failed=True/CapacityIsNotFound"
	require.Equal(t, failed, conditionsOf(written(s, s.Decide()), "b"))
	later := s.After(time.Hour)
	require.Equal(t, failed, conditionsOf(later, "b"))
	require.Empty(t, outcomeOf(later, "b").Changed)
	require.True(t, outcomeOf(s.After(7*24*time.Hour), "b").Delete)
}

// created lets Azure finish creating the group's instances, which do not register yet.
func created(g *Group) {
	for i := range g.Instances {
		g.Instances[i].State = cloud.Running
	}
}

func TestAnAtomicRequestWaitsForAzure(t *testing.T) {
	s := New(t, withRequests)
	g := s.Group("a", Cores(4)).Sized(0, 10)
	g.Nodes(1)
	request(s, "a", atomic, 5)
	result := written(s, s.Grow())
	require.Equal(t, []plan.Increase{{Group: "a", From: 1, To: 5, Max: 10, Pods: 4, IfStored: 4}}, result.ScaleUp)
	for _, withCheckpoint := range []bool{true, true} {
		s.Restart(withCheckpoint)
		result = written(s, s.After(5*time.Minute))
		require.Empty(t, result.Added())
		require.Empty(t, result.UnneededNodes)
		require.Equal(t, accepted, conditionsOf(result, "a"))
	}
	created(g)
	require.Equal(t, provisioned, conditionsOf(written(s, s.After(time.Second)), "a"))
	g.Instances, g.Target = g.Instances[:1], 1
	require.Empty(t, s.After(time.Minute).Added(), "a booking buys nothing")
}

func TestAnAtomicRequestBuysNothingTwiceWithoutACheckpoint(t *testing.T) {
	s := New(t, withRequests)
	g := s.Group("a", Cores(4))
	request(s, "a", atomic, 5)
	written(s, s.Grow())
	s.Restart(false)
	result := written(s, s.After(time.Minute))
	require.Empty(t, result.Added())
	require.Equal(t, accepted, conditionsOf(result, "a"))
	created(g)
	require.Equal(t, found, conditionsOf(s.After(time.Minute), "a"))
}

func TestAnAtomicRequestThatWouldBeCutBuysNothing(t *testing.T) {
	for _, c := range []struct {
		max        int
		flag, text string
	}{
		{4, "--v=0", "max node group size reached"}, {10, "--max-nodes-total=4", "max total nodes"}, {10, "--cores-total=0:16", "resources: cpu"},
		{10, "--max-nodes-per-scaleup=3", "max nodes per scale-up"}, {10, withQuotas, `"CapacityQuota/q", resources: nodes`},
	} {
		s := New(t, withRequests, c.flag)
		s.Group("a", Cores(4)).Sized(0, c.max).Nodes(1)
		s.Put(NewQuota("q", nil, autoscaling.ResourceNodes, "4"))
		request(s, "a", atomic, 5)
		request(s, "b", check, 1)
		result := s.Decide()
		require.Empty(t, result.Added())
		require.Equal(t, notFound, conditionsOf(result, "a"))
		require.Contains(t, meta.FindStatusCondition(outcomeOf(result, "a").Conditions, autoscaling.Provisioned).Message, c.text)
		require.Equal(t, found, conditionsOf(result, "b"), "the room that it tried is free again")
	}
}

func TestAnAtomicRequestSpansGroups(t *testing.T) {
	s := New(t, withRequests)
	s.Group("a", Cores(4))
	b := s.Group("b", Cores(4))
	object := request(s, "job", atomic, 2, Selects("group", "a"))
	object.Spec.PodSets = append(object.Spec.PodSets, autoscaling.PodSet{PodTemplateRef: autoscaling.Reference{Name: "workers"}, Count: 3})
	s.Put(object, NewPodTemplate("workers", CPU("3"), Selects("group", "b")))
	b.Max = 2
	require.Empty(t, s.Decide().Added())
	b.Max, s.Now = 3, s.Now.Add(time.Minute)
	require.Equal(t, Added{"a": 2, "b": 3}, s.Grow().Added())
}

// failLast makes Azure fail the group's last instances, and take them back.
func failLast(s *Scene, g *Group, count int) {
	g.Instances, g.Target = g.Instances[:len(g.Instances)-count], g.Target-count
	g.IncreaseFailure = &cloud.Failure{At: s.Now, Err: &cloud.Error{Class: cloud.NoCapacity, Code: "AllocationFailed"}}
}

func TestAFailedAtomicRequestIsRetriedInAnotherGroup(t *testing.T) {
	s := New(t, withRequests)
	a := s.Group("a", Cores(4))
	s.Group("b", Cores(5))
	request(s, "a", atomic, 4)
	require.Equal(t, Added{"a": 4}, written(s, s.Grow()).Added())
	s.Now = s.Now.Add(time.Minute)
	failLast(s, a, 4)
	result := written(s, s.Decide())
	require.Empty(t, result.Added())
	require.Equal(t, notFound, conditionsOf(result, "a"))
	require.Equal(t, why.Backoff, result.NodeGroup("a").Blocked.Code)
	require.Equal(t, Added{"b": 4}, s.After(time.Minute).Added())
}

func TestAnAtomicRequestGivesBackWhatItGot(t *testing.T) {
	for name, fault := range map[string]func(*Scene, *Group, *autoscaling.ProvisioningRequest){
		"Azure gives five of eight": func(s *Scene, g *Group, _ *autoscaling.ProvisioningRequest) { failLast(s, g, 3) },
		"it is deleted": func(s *Scene, g *Group, object *autoscaling.ProvisioningRequest) {
			g.Instances, g.Target = g.Instances[:6], 6
			s.Queue.Remove(object)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t, withRequests)
			g := s.Group("a", Cores(4))
			g.Node("older", Label("group", "other"))
			object := request(s, "a", atomic, 8, Selects("group", "a"))
			require.Equal(t, Added{"a": 8}, written(s, s.Grow()).Added())
			s.Now = s.Now.Add(40 * time.Second)
			fault(s, g, object)
			s.Restart(true)
			written(s, s.Decide())
			s.Restart(true)
			nodes := g.Boot()
			s.Pod("web", On(nodes[0].Name))
			require.ElementsMatch(t, []string{"a-2", "a-3", "a-4", "a-5"}, s.After(2*time.Minute).Removed(), "at once, but for the one in use and the one from before")
		})
	}
}

func TestAWaitingRequestMakesUpForRoomThatPodsTake(t *testing.T) {
	s := New(t, withRequests)
	s.Group("a", Cores(4))
	request(s, "a", atomic, 3)
	written(s, s.Grow())
	for _, want := range []Added{{"a": 1}, {"a": 1}, {}} {
		s.Pod("web", CPU("3"))
		s.Now = s.Now.Add(time.Minute)
		result := written(s, s.Grow())
		require.Equal(t, want, result.Added())
		require.Equal(t, lo.Ternary(len(want) > 0, accepted, notFound), conditionsOf(result, "a"))
	}
}

func TestABookingThatHasLostItsRoomBuysNothingThroughAnotherRequest(t *testing.T) {
	s := New(t, withRequests)
	s.Group("a", Cores(4)).Nodes(1)
	request(s, "a", check, 1)
	written(s, s.Decide())
	s.Pod("web", On("a-0"), CPU("3"))
	request(s, "b", atomic, 1)
	require.Equal(t, Added{"a": 1}, written(s, s.Grow()).Added())
	require.Empty(t, s.After(time.Second).Added())
}

func TestABookingWhoseNodeHasComeLeavesTheNextToItsRequest(t *testing.T) {
	s := New(t, withRequests)
	g := s.Group("a", Cores(4))
	request(s, "a", atomic, 1, CPU("2500m"))
	written(s, s.Grow())
	created(g)
	written(s, s.After(time.Second))
	request(s, "b", atomic, 1)
	require.Equal(t, Added{"a": 1}, written(s, s.Grow()).Added())
	// The first node comes, and a pod takes it from the booking.
	g.Instances[0].State, g.Instances[1].State = cloud.Creating, cloud.Running
	s.Pod("web", On(g.Boot()[0].Name), CPU("3"))
	g.Instances[1].State = cloud.Creating
	require.Empty(t, s.After(time.Second).Added())
}

func TestAPodThatIsBackedOffTakesNoNodeFromARequest(t *testing.T) {
	s := New(t, withRequests)
	g := s.Group("a", Cores(4)).Sized(0, 2)
	s.Pod("refused", CPU("3"))
	s.Grow()
	s.Now = s.Now.Add(time.Minute)
	g.Boot()
	for range 3 {
		s.After(3 * time.Minute)
	}
	request(s, "a", atomic, 2)
	require.Equal(t, Added{"a": 1}, written(s, s.Grow()).Added())
	require.Equal(t, accepted, conditionsOf(written(s, s.After(time.Second)), "a"))
}

func TestConsumersReplacePlaceholders(t *testing.T) {
	s := New(t, withRequests)
	s.Group("a", Cores(4)).Nodes(1)
	request(s, "a", check, 2, CPU("1"))
	written(s, s.Decide())
	s.Pod("job", CPU("1"), On("a-0"), Annotated(autoscaling.ConsumeAnnotation, "a"))
	second := s.Pod("job", CPU("1"), Annotated(autoscaling.LegacyConsumeAnnotation, "a"))
	request(s, "b", check, 2, CPU("1"))
	result := s.After(time.Second)
	require.Equal(t, []string{found, found}, []string{conditionsOf(result, "a"), conditionsOf(result, "b")})
	On("a-0")(second)
	s.Put(second)
	require.Contains(t, conditionsOf(s.After(time.Second), "a"), "BookingExpired=True/CapacityBookingConsumed")
}

func TestAConsumerAsksForNoNode(t *testing.T) {
	build := func(s *Scene) { s.Group("a"); s.Pod("web", Annotated(autoscaling.ConsumeAnnotation, "absent")) }
	runGrowth(t, []growthCase{
		{name: "with the flag", flags: []string{withRequests}, build: build, want: Added{}, why: why.ConsumesRequest},
		{name: "without it", build: build, want: Added{"a": 1}},
	})
}

func TestWhichRequestsAreServed(t *testing.T) {
	for instance, want := range map[string][]string{"": {"atomic", "check"}, "x": {"named", "prefixed"}} {
		s := New(t, withRequests, "--check-capacity-processor-instance="+instance)
		for name, class := range map[string]string{"atomic": atomic, "check": check, "named": check, "prefixed": "x" + check, "foreign": "queued.example.com"} {
			object := request(s, name, class, 1)
			object.Spec.Parameters = lo.Ternary(name == "named", map[string]string{autoscaling.ProcessorInstanceParameter: "x"}, nil)
			s.Put(object)
		}
		require.Equal(t, want, lo.Map(s.Decide().ProvisioningRequests, func(o plan.RequestOutcome, _ int) string { return o.Name }))
	}
}

func TestARequestThatCannotBeMetSaysWhy(t *testing.T) {
	s := New(t, withRequests)
	s.Group("a", Cores(4)).Nodes(1)
	s.Put(NewRequest("early", check, 1, s.Now), NewRequest("old", check, 1, s.Now.Add(-8*24*time.Hour)))
	request(s, "huge", check, 1<<30)
	result := s.Decide()
	require.Equal(t, "Failed=True/FailedToCreatePods", conditionsOf(result, "huge"))
	require.Equal(t, "Failed=True/Expired", conditionsOf(result, "old"))
	require.Equal(t, "Failed=True/FailedToCreatePods", conditionsOf(result, "early"))
	require.Equal(t, "early", outcomeOf(result, "early").MissingTemplate)
	s.Put(NewPodTemplate("early"))
	require.Equal(t, found, conditionsOf(s.After(time.Second), "early"), "the failure held only if the API server agreed")
}

func TestPendingPodsGetTheLimitsBeforeARequest(t *testing.T) {
	s := New(t, withRequests)
	s.Group("a", Cores(4)).Sized(0, 2)
	request(s, "a", atomic, 2)
	s.Pod("web", CPU("3"))
	result := s.Decide()
	require.Equal(t, Added{"a": 1}, result.Added())
	require.Equal(t, notFound, conditionsOf(result, "a"))
}
