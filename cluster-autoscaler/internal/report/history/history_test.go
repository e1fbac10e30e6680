package history

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
)

func removal(node, cause string) answer.Action {
	return answer.Action{Time: time.Now(), Kind: answer.RemoveNode, Group: "web", Nodes: []string{node}, Cause: cause}
}

func TestAnActionIsOneEntryAndOneLogLine(t *testing.T) {
	var log Log
	var lines []string
	ctx := klog.NewContext(t.Context(), funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}))
	log.Begin(removal("a", "it was empty"), false)
	log.Evicting("a", "Job x/y")
	log.Evicting("a", "Job x/y")
	log.Evicting("b", "Job x/z")
	log.End(ctx, removal("a", ""), nil)
	require.Len(t, log.Actions(), 1)
	require.Len(t, lines, 1)
	assert.Regexp(t, `"action"="RemoveNode" "group"="web" "nodes"=\["a"\] .*"cause"="it was empty" "evicted"=\["Job x/y"\] "outcome"="Done"`, lines[0])
}

func TestALastingFaultTakesOneEntry(t *testing.T) {
	var log Log
	ctx := klog.NewContext(t.Context(), klog.Logger{})
	log.End(ctx, removal("old", "it was empty"), nil)
	for range 2 * MaxActions {
		log.End(ctx, removal("a", "it was empty"), errors.New("forbidden"))
	}
	require.Len(t, log.Actions(), 2)
	assert.Equal(t, 2*MaxActions-1, log.Actions()[1].Repeats)
}

func TestTheNextLeaderTakesTheHistoryOver(t *testing.T) {
	var first, next Log
	var status corev1.ConfigMap
	ctx := klog.NewContext(t.Context(), klog.Logger{})
	first.Begin(removal("resumed", "it was empty"), false)
	first.Begin(removal("abandoned", "it was unready"), false)
	require.True(t, first.Unsaved())
	first.Store(ctx, &status)
	require.False(t, first.Unsaved())

	next.Store(ctx, &status)
	next.Begin(removal("resumed", "it had begun"), true)
	next.End(ctx, removal("resumed", "it had begun"), nil)
	next.Store(ctx, &status)
	var got []string
	for _, action := range next.Actions() {
		got = append(got, fmt.Sprint(action.Nodes, " ", action.Outcome, ": ", action.Cause))
	}
	assert.Equal(t, []string{"[resumed] Done: it was empty", "[abandoned] Interrupted: it was unready"}, got)
}

func TestItIsBounded(t *testing.T) {
	var log, next Log
	var status corev1.ConfigMap
	ctx := klog.NewContext(t.Context(), klog.Logger{})
	for i := range MaxActions + 10 {
		noise := ""
		for range 40 {
			noise += rand.Text()
		}
		log.End(ctx, removal(fmt.Sprint(i), noise), nil)
	}
	require.Len(t, log.Actions(), MaxActions)
	log.Store(ctx, &status)
	assert.LessOrEqual(t, len(status.BinaryData[dataKey]), maxCompressed)
	next.Store(ctx, &status)
	kept := next.Actions()
	assert.Greater(t, len(kept), 100)
	assert.Equal(t, log.Actions()[MaxActions-len(kept):], kept, "the latest stay")
}

func TestVersion1OpensAndNothingElseDoes(t *testing.T) {
	const v1 = `{"version":1,"actions":[{"time":"2026-12-31T03:12:00Z","kind":"ScaleUp","group":"web","from":1,"to":3,"cause":"pods","outcome":"Done"}]}`
	stored := func(text string) []byte {
		var buffer bytes.Buffer
		writer := gzip.NewWriter(&buffer)
		_, err := writer.Write([]byte(text))
		require.NoError(t, errors.Join(err, writer.Close()))
		return buffer.Bytes()
	}
	actions, err := decode(stored(v1))
	require.NoError(t, err)
	assert.Equal(t, []answer.Action{{Time: time.Date(2026, 12, 31, 3, 12, 0, 0, time.UTC), Kind: answer.ScaleUp, Group: "web", From: 1, To: 3, Cause: "pods", Outcome: answer.Done}}, actions)
	_, err = decode(stored(strings.Replace(v1, "1", "2", 1)))
	assert.ErrorContains(t, err, "it has version 2")
}
