package checkpoint

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

const (
	version = 1
	// maxGap is the longest that nobody may have been watching for unneeded timers to carry on. A
	// node could have been needed in the meantime.
	maxGap = 10 * time.Minute

	// The status ConfigMap is the only object that upstream's RBAC lets us keep anything in.
	// Upstream leaves these keys alone.
	dataKey        = "memory.json.gz"
	timeAnnotation = wellknown.Domain + "/memory-time"
	// maxCompressed leaves room for the status within a ConfigMap's 1 MiB.
	maxCompressed = 700 << 10
	maxEncoded    = 64 << 20
)

type versioned struct {
	Version int `json:"version"`
	*Checkpoint
}

// Encode returns the checkpoint as JSON. It leaves out the samples of each node's storage, which
// grow with the cluster and are soon taken again.
func (c *Checkpoint) Encode() []byte {
	stored := *c.withoutLargeLayouts()
	stored.LocalStorage.Totals = nil
	// A checkpoint is plain data, so this cannot fail.
	data, _ := json.Marshal(versioned{version, &stored})
	return data
}

// Decode reads what another process encoded, gap ago. A later version's migration belongs here.
func Decode(data []byte, gap time.Duration) (*Checkpoint, error) {
	stored := versioned{Checkpoint: &Checkpoint{}}
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	if stored.Version != version {
		return nil, fmt.Errorf("it has version %d, and this release reads version %d", stored.Version, version)
	}
	c := stored.Clone()
	for _, group := range c.NodeGroups {
		// Our provider does not know of that process's writes, so it cannot tell a stale read.
		group.StaleUntil = group.LastIncrease.Add(staleReads)
		if gap > maxGap {
			// An instance without a node may have had one in between, and evictions may have been far apart.
			group.Unregistered, group.Spot.Running = nil, nil
		}
	}
	if gap > maxGap {
		c.ScaleDown.Unneeded, c.ScaleDown.Decided, c.Consolidation.Planned = nil, false, nil
	}
	return c, nil
}

// Load returns the checkpoint in a status ConfigMap. It returns nil if either is absent.
func Load(object *corev1.ConfigMap, now time.Time) (c *Checkpoint, err error) {
	if object == nil || object.BinaryData[dataKey] == nil {
		return nil, nil
	}
	var data []byte
	reader, err := gzip.NewReader(bytes.NewReader(object.BinaryData[dataKey]))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, maxEncoded))
	}
	if err == nil {
		// Without a time, the checkpoint counts as old.
		stored, _ := time.Parse(time.RFC3339, object.Annotations[timeAnnotation])
		c, err = Decode(data, now.Sub(stored))
	}
	if err != nil {
		return nil, fmt.Errorf("key %s of ConfigMap %s: %w", dataKey, object.Name, err)
	}
	return c, nil
}

// Writer puts checkpoints into a status ConfigMap. It compresses only one that differs from the last.
type Writer struct {
	encoded, compressed []byte
	compressor          *gzip.Writer
}

// Store reports whether the checkpoint fits. If not, the ConfigMap is left without one.
func (w *Writer) Store(object *corev1.ConfigMap, c *Checkpoint, now time.Time) (fits bool) {
	if encoded := c.Encode(); !bytes.Equal(encoded, w.encoded) {
		if w.compressor == nil {
			w.compressor, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed)
		}
		// Writing to a buffer cannot fail.
		var buffer bytes.Buffer
		w.compressor.Reset(&buffer)
		_, _ = w.compressor.Write(encoded)
		_ = w.compressor.Close()
		w.encoded, w.compressed = encoded, buffer.Bytes()
	}
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, timeAnnotation, now.UTC().Format(time.RFC3339))
	if len(w.compressed) > maxCompressed {
		delete(object.BinaryData, dataKey)
		return false
	}
	object.BinaryData = lo.Assign(object.BinaryData, map[string][]byte{dataKey: w.compressed})
	return true
}
