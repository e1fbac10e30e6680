package azure

import "github.com/samber/lo"

// poolCount is what a VMs pool's document says of one size. AKS may leave a profile's count alone
// when a VM is deleted, so a write that repeated it would buy the VM again. But a lower count
// destroys VMs, so a write goes below it only as far as there is proof.
type poolCount struct {
	// asked is the count of the scale profile, and running that of the pool's status.
	asked, running int
	// final is true if the pool has a status, which is optional, and no operation under way.
	final bool
	// surplus is how much of asked is proven to have no VM.
	surplus int
	// vacant is true while a list without any VM of the pool is believed.
	vacant bool
}

// floor is the least that may be written.
func (c *poolCount) floor() int { return c.asked - c.surplus }

func (c *poolCount) observe(asked, running int, final bool) {
	if asked > c.asked {
		c.surplus, c.vacant = 0, false
	}
	c.asked, c.running, c.final = asked, running, final
}

// reconcile takes as proof a status that agrees with the list of VMs, and else only our own deletes.
func (c *poolCount) reconcile(live, owed int) {
	most := max(c.asked-live-owed, 0)
	c.surplus = lo.Ternary(c.final && c.running == live, most, min(c.surplus, most))
}
