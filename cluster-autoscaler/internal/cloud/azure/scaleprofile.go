package azure

import (
	"github.com/samber/lo"
)

// scaleProfile is what a VMs pool's document says of one size. AKS may leave a profile's count alone
// when a VM is deleted, so a write that repeated it would create the VM again. But a lower count
// destroys VMs, so a write goes below it only as far as there is proof.
type scaleProfile struct {
	// requested is the count of the scale profile, and existing that of the pool's status.
	requested, existing int
	// final is true if the pool has a status, which is optional, and no operation under way.
	final bool
	// surplus is how much of requested is proven to have no VM.
	surplus int
	// vacant is true while a list without any VM of the pool is believed.
	vacant bool
}

// floor is the least that may be written.
func (c *scaleProfile) floor() int { return c.requested - c.surplus }

func (c *scaleProfile) observe(requested, existing int, final bool) {
	if requested > c.requested {
		c.surplus, c.vacant = 0, false
	}
	c.requested, c.existing, c.final = requested, existing, final
}

// reconcile takes as proof a status that agrees with the list of VMs, and else only our own deletes.
func (c *scaleProfile) reconcile(live, upcoming int) {
	most := max(c.requested-live-upcoming, 0)
	c.surplus = lo.Ternary(c.final && c.existing == live, most, min(c.surplus, most))
}
