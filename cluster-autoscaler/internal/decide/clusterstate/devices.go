package clusterstate

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// unpublishedBackoff is how long a node group is refused for a driver that its new nodes did not publish.
const unpublishedBackoff = 30 * time.Minute

// awaitDevices treats a young node as starting until it has the pools that its template promises.
func (b *builder) awaitDevices(node *Node) {
	group := node.Group
	for _, driver := range b.snapshot.Devices().Expect(node.Object.Name, group.Template.Devices) {
		if node.State == plan.Ready {
			node.State, node.UnreadyCause, node.lacksResource = plan.Starting, "driver "+driver+" has not published its devices yet", true
		}
		if saved := &group.saved.Template; !lo.HasKey(saved.AwaitedDrivers, driver) {
			saved.AwaitedDrivers = lo.Assign(saved.AwaitedDrivers, map[string]checkpoint.AwaitedDriver{driver: {Since: node.Arrived}})
		}
	}
}

// trackAwaitedDrivers finds the drivers that no node of a scale-up has published in time.
func (b *builder) trackAwaitedDrivers(group *NodeGroup) {
	saved := group.saved.Template.AwaitedDrivers
	for _, driver := range slices.Sorted(maps.Keys(saved)) {
		awaited, published, waiting := saved[driver], false, false
		for _, node := range group.Nodes {
			switch {
			// Older nodes say nothing of what a new one does.
			case node.StartingUntil.Before(awaited.Since) || node.Off():
			case b.snapshot.Devices().Layout(node.Object.Name).Has(driver):
				published = true
			case b.young(node):
				waiting = true
			case node.Running() && node.StartingUntil.After(awaited.Failed):
				awaited.Failed = node.StartingUntil
			}
		}
		if published || !group.Template.Devices.Has(driver) || !waiting && awaited.Failed.IsZero() {
			delete(saved, driver)
			continue
		}
		if awaited.Failed.After(saved[driver].Failed) {
			b.journal.Warn(why.DevicesNotPublished, "No new node of group %s has published the devices of driver %s within %s", group.ID, driver, b.Policy.Nodes.MaxStartupTime)
		}
		if saved[driver] = awaited; awaited.Failed.IsZero() {
			continue
		}
		reason := why.Because(why.DevicesNotPublished, "%s: its new nodes did not publish the devices of driver %s", why.DevicesNotPublished, driver).
			WithFix("check that the driver runs on them")
		if until := awaited.Failed.Add(unpublishedBackoff); !b.Clock.Passed(until) {
			reason.Until = until
		}
		group.UnpublishedDrivers = lo.Assign(group.UnpublishedDrivers, map[string]*why.Reason{driver: reason})
	}
}

// compareDevices counts the drivers in which the ready nodes differ from their template.
func (b *builder) compareDevices(group *NodeGroup) {
	promised := group.Template.Devices.Summaries()
	note := func(driver, kind string) {
		if b.DeviceMismatches == nil {
			b.DeviceMismatches = map[plan.DeviceMismatch]int{}
		}
		b.DeviceMismatches[plan.DeviceMismatch{Driver: driver, Kind: kind}]++
	}
	for _, node := range group.Nodes {
		if node.State != plan.Ready {
			continue
		}
		published := b.snapshot.Devices().Layout(node.Object.Name).Summaries()
		for driver, summary := range promised {
			if actual, exists := published[driver]; !exists {
				note(driver, "missing")
			} else if actual != summary {
				note(driver, "mismatch")
			}
		}
		for driver := range published {
			if !lo.HasKey(promised, driver) {
				note(driver, "extra")
			}
		}
	}
}
