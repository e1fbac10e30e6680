package decide_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestANewLeaderWaitsForTheNodesOfAGroupThatItCannotRead(t *testing.T) {
	s := New(t)
	a := s.Group("a")
	s.Group("b")
	s.Pods("web", 2, CPU("5"))
	require.Equal(t, Added{"a": 2}, s.Grow().Added())
	s.Restart(true)
	a.Err, a.Template, a.Target, a.Instances = &cloud.Error{Class: cloud.Unreachable}, cloud.Template{}, 0, nil
	s.Pod("web", CPU("5"))
	require.Equal(t, Added{"b": 1}, s.After(time.Second).Added(), "only the third pod")
	require.Equal(t, Added{"b": 1}, s.After(time.Minute).Added())
	require.Equal(t, Added{"b": 3}, s.After(15*time.Minute).Added())
}

func TestPodsStopWaitingForAnUnansweredWriteToAGroupThatStaysUnreadable(t *testing.T) {
	s := New(t)
	a := s.Group("a")
	s.Group("b")
	s.Pod("web")
	lost := &cloud.Error{Class: cloud.Unreachable}
	require.Equal(t, Added{"a": 1}, s.GrowWith(lost).Added())
	a.Err = lost
	require.Empty(t, s.After(139*time.Second).Added())
	require.Equal(t, Added{"b": 1}, s.After(time.Second).Added())
}
