package checkpoint

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
)

// DeviceLayout is the ResourceSlices that a node of a node group publishes. It is never modified.
type DeviceLayout struct {
	Slices []resourcev1.ResourceSliceSpec `json:"slices"`
	// tooLarge keeps it out of the status ConfigMap, where it could crowd out all timers.
	tooLarge bool
}

const maxCompressedLayout = 64 << 10

// NewDeviceLayout returns the layout of those slices.
func NewDeviceLayout(slices []resourcev1.ResourceSliceSpec) *DeviceLayout {
	// Writing plain data to a buffer cannot fail.
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	_ = json.NewEncoder(writer).Encode(slices)
	_ = writer.Close()
	return &DeviceLayout{Slices: slices, tooLarge: compressed.Len() > maxCompressedLayout}
}

// withoutLargeLayouts returns the checkpoint, or a copy if it must change to be stored.
func (c *Checkpoint) withoutLargeLayouts() *Checkpoint {
	stored := c
	for id, group := range c.NodeGroups {
		if learned := group.Template.Learned; learned != nil && learned.Devices != nil && learned.Devices.tooLarge {
			stored = stored.Clone()
			stored.NodeGroups[id].Template.Learned.Devices = nil
		}
	}
	return stored
}

// AwaitedDriver is a DRA driver that a node group's new nodes are to publish, and that none of them has yet.
type AwaitedDriver struct {
	// Since is when the first of them arrived, and Failed when the time of the last one ran out.
	Since  time.Time `json:"since"`
	Failed time.Time `json:"failed,omitzero"`
}
