package history

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
)

const (
	dataKey = "history.json.gz"
	version = 1
	// maxCompressed is what the checkpoint and the status leave of a ConfigMap's 1 MiB.
	maxCompressed = 64 << 10
	maxEncoded    = 16 << 20
)

// Store puts the latest actions that fit into a status ConfigMap. The first call takes over those that are there.
func (l *Log) Store(ctx context.Context, object *corev1.ConfigMap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if stored := object.BinaryData[dataKey]; !l.restored && stored != nil {
		earlier, err := decode(stored)
		if err != nil {
			klog.FromContext(ctx).Error(err, "The history starts over", "key", dataKey)
		}
		own := l.actions
		l.actions = nil
		l.add(append(earlier, own...)...)
	}
	l.restored, l.unsaved = true, false
	if len(l.actions) == 0 {
		return
	}
	for actions := l.actions; l.compressed == nil || len(l.compressed) > maxCompressed; actions = actions[(len(actions)+3)/4:] {
		// Neither plain data nor a buffer can fail.
		var buffer bytes.Buffer
		compressor := gzip.NewWriter(&buffer)
		_ = json.NewEncoder(compressor).Encode(answer.History{Version: version, Actions: actions})
		_ = compressor.Close()
		l.compressed = buffer.Bytes()
	}
	object.BinaryData = lo.Assign(object.BinaryData, map[string][]byte{dataKey: l.compressed})
}

func decode(compressed []byte) ([]answer.Action, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	var stored answer.History
	if err := json.NewDecoder(io.LimitReader(reader, maxEncoded)).Decode(&stored); err != nil {
		return nil, err
	} else if stored.Version != version {
		return nil, fmt.Errorf("it has version %d, and this release reads version %d", stored.Version, version)
	}
	for i, action := range stored.Actions {
		if action.Outcome == answer.UnderWay {
			stored.Actions[i].Outcome = answer.Interrupted
		}
	}
	return stored.Actions, nil
}
