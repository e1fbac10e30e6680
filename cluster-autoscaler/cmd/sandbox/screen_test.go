package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

func TestScreen(t *testing.T) {
	play := func(width int) string {
		var out strings.Builder
		s := &screen{out: &out, width: width, started: time.Now()}
		writes := []armsim.Write{{Group: "web", From: 0, To: 3}}
		s.show([]row{{group: groups[1], pending: 9}}, nil)
		s.show([]row{{group: groups[1], pending: 6, running: 3, ready: 1, booting: 2}}, writes)
		s.show([]row{{group: groups[1], pending: 6, running: 3, ready: 1, booting: 2}}, writes)
		return out.String()
	}

	plain := play(0)
	assert.NotContains(t, plain, "\x1b")
	assert.Equal(t, 1, strings.Count(plain, "Azure: resize web from 0 to 3\n"))
	assert.Equal(t, 1, strings.Count(plain, "web: nodes 2 booting, 1 ready, 0 leaving; pods 3 running, 6 pending\n"))

	live := play(80)
	assert.Equal(t, 1, strings.Count(live, "\x1b[4A\x1b[J"), "the first table is erased, and an equal one is not drawn again")
	assert.Contains(t, live, "3 #++\n")
}
