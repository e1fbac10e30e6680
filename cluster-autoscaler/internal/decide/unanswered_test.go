package decide_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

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
