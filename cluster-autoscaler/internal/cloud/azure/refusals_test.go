package azure_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func TestAKSsErrorsAreToldApart(t *testing.T) {
	quota := armsim.Error{Code: "QuotaExceeded", Message: "Operation results in exceeding the quota."}
	for want, refusals := range map[cloud.Class][]armsim.Error{
		cloud.Conflict: {
			{Status: 400, Code: "OperationNotAllowed", Message: "Managed Cluster is in Provisioning State(Updating) and cannot be changed."},
			{Status: 400, Code: "OperationNotAllowed", Message: "Cannot run it, as a deletion was issued on the pool."},
			{Status: 400, Code: "OperationNotAllowed", Message: "There's an in progress extension operation."},
		},
		cloud.Preempted: {{Status: 409, Code: "AKSOperationPreemptedByDelete", Message: "Deleted."}},
		cloud.NoCapacity: {
			{Status: 400, Code: "VMSizeNotSupported", Message: "No."},
			{Status: 400, Code: "BadRequest", Message: "Virtual Machine size: 'x' is not supported for subscription 0 in location 'eastus'."},
			{Status: 400, Code: "BadRequest", Message: "The VM size of x is not allowed in your subscription in location 'eastus'."},
		},
		cloud.Quota: {
			{Status: 400, Code: "InvalidTemplateDeployment", Message: "See details.", Detail: &armsim.Error{Code: "BadRequest", Message: "More.", Detail: &quota}},
			{Status: 400, Code: "BadRequest", Subcode: "QuotaExceeded", Message: "No."},
		},
		cloud.Invalid: {{Status: 400, Code: "BadRequest", Message: "No.", Detail: &armsim.Error{Code: "Unknown", Message: "Who knows."}}},
	} {
		for _, refusal := range refusals {
			simulate(t, func(r *rig) {
				r.sim.AddPool(twoSizes())
				r.start("0:9:" + small)
				r.sim.Inject(armsim.Fault{Routes: on(armsim.PutPool), Error: refusal})
				assert.Equal(r, want, classOf(r.increase(small, 1).Err), "%+v", refusal)
			})
		}
	}
}

func TestABusyResourceIsAskedOnceInHalfAMinute(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.start("0:9:" + small)
		r.sim.Inject(armsim.Fault{Routes: on(armsim.PutPool), Error: armsim.PoolBusy})
		assert.GreaterOrEqual(r, r.increase(small, 1).Err.RetryAfter, 30*time.Second)
		r.run(25 * time.Second)
		r.increase(small, 1)
		assert.Len(r, r.calls(armsim.PutPool), 1)
	})
}

func TestADeleteThatAKSPreemptsOrFindsBusyIsSentAgain(t *testing.T) {
	for _, failure := range []armsim.Error{armsim.PoolPreempted, {Code: "OperationNotAllowed", Message: "Another operation is in progress."}} {
		simulate(t, func(r *rig) {
			r.sim.AddPool(twoSizes())
			r.start("0:9:" + small)
			r.sim.FailOperations(armsim.OperationFailure{Delete: true, Times: 1, Error: failure})
			r.mustDelete(small, 1)
			r.run(2 * time.Minute)
			assert.Len(r, r.instances(small), 1, failure.Code)
			assert.Nil(r, r.group(small).DeleteFailure)
		})
	}
}

func TestAPoolTakesWhatEachKindOfQuotaLeaves(t *testing.T) {
	for _, quota := range []string{"standardDSv3Family", armsim.RegionalQuota} {
		for _, existing := range []int{0, 2} {
			for _, late := range []bool{false, true} {
				simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{PoolQuotaFailsLate: late}}, func(r *rig) {
					r.sim.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: d2, Count: existing}}})
					r.sim.SetQuota(quota, 2*existing+5)
					r.start("0:9:" + small)
					refusal := r.increase(small, 4).Err
					r.run(3 * time.Minute)
					if late {
						refusal = lo.FromPtr(r.group(small).IncreaseFailure).Err
					}
					assert.Equal(r, cloud.Quota, classOf(refusal))
					assert.Len(r, r.instances(small), existing+2, "%s, late: %v", quota, late)
					assert.Equal(r, existing+2, r.group(small).Target)
				})
			}
		}
	}
}

func TestOneSizesRefusalSparesTheOthersOfItsPool(t *testing.T) {
	const e4 = "Standard_E4s_v3"
	for want, refuse := range map[cloud.Class]func(*rig){
		cloud.Quota: func(r *rig) { r.sim.SetQuota("standardESv3Family", 2) },
		cloud.NoCapacity: func(r *rig) {
			r.sim.AddSKU(armsim.SKU{Name: e4, VCPUs: 4, MemoryGiB: 32, Restricted: true})
		},
	} {
		simulate(t, func(r *rig) {
			r.sim.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: d2, Count: 1}, {Size: e4}}})
			r.start("0:9:"+small, "0:9:pool/"+e4)
			refuse(r)
			outcomes := r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: small, From: 1, To: 4}, {NodeGroupID: "pool/" + e4, To: 2}})
			assert.Equal(r, cloud.Outcome{Added: 3}, outcomes[0])
			assert.Equal(r, []any{0, want}, []any{outcomes[1].Added, classOf(outcomes[1].Err)})
		})
	}
}

func TestASharedBucketHoldsBackItsCallsOnEveryResource(t *testing.T) {
	throttled := func(code, bucket string) armsim.Error {
		return armsim.Error{Status: 429, Code: code, Bucket: bucket, Message: "Too many.", RetryAfter: 20 * time.Second}
	}
	for _, test := range []struct {
		route   armsim.Route
		refusal armsim.Error
		shared  bool
	}{
		{armsim.DeleteInstances, throttled("OperationNotAllowed", "DeleteVMScaleSetVMSubscriptionMaximum"), true},
		{armsim.DeleteInstances, throttled("ResourceCollectionRequestsThrottled", ""), true},
		{armsim.DeleteInstances, throttled("OperationNotAllowed", "DeleteVMScaleSetVMResource"), false},
		{armsim.PutScaleSet, throttled("OperationNotAllowed", "UpdateVMScaleSetSubscriptionMaximum"), true},
		{armsim.PutScaleSet, throttled("TooManyRequests", ""), false},
	} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1})
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "b", Size: d2, Capacity: 1})
			r.start("0:9:a", "0:9:b")
			r.sim.Inject(armsim.Fault{Routes: on(test.route), Error: test.refusal})
			for _, id := range []string{"a", "b"} {
				r.increase(id, lo.Ternary(test.route == armsim.PutScaleSet, 1, 0))
				_ = r.DeleteInstances(r.ctx, id, r.instances(id), nil)
			}
			assert.Len(r, r.calls(test.route), lo.Ternary(test.shared, 1, 2), "%+v", test)
		})
	}
}

func TestAKSsReadsAndDeletesShareOneBucket(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.start("0:9:" + small)
		r.sim.Inject(armsim.Fault{Routes: on(armsim.DeleteMachines), Error: armsim.Error{Status: 429, Code: "Throttled", Message: "Too many.", RetryAfter: 100 * time.Second}})
		require.Error(r, r.DeleteInstances(r.ctx, small, r.instances(small)[:1], nil))
		before := len(r.calls(armsim.ListPools)) + len(r.calls(armsim.GetPool))
		r.run(90 * time.Second)
		r.increase(small, 1)
		assert.Equal(r, before, len(r.calls(armsim.ListPools))+len(r.calls(armsim.GetPool)))
	})
}

func TestManyPoolOperationsStayInsideAKSsBucketForPolls(t *testing.T) {
	for _, advice := range []time.Duration{0, 30 * time.Second} {
		simulateWith(t, armsim.Options{Throttle: true, Timing: armsim.Timing{Operation: 5 * time.Minute, PoolPoll: advice}}, func(r *rig) {
			var nodes []string
			for i := range 15 {
				r.sim.AddPool(armsim.Pool{Name: fmt.Sprint("p", i), Sizes: []armsim.PoolSize{{Size: d2, Count: 1}}})
				nodes = append(nodes, fmt.Sprint("0:9:p", i, "/", d2))
			}
			r.start(nodes...)
			for _, g := range r.NodeGroups() {
				r.mustIncrease(g.ID, 1)
			}
			time.Sleep(6 * time.Minute)
			polls := r.calls(armsim.GetOperation)
			assert.Zero(r, lo.CountBy(polls, func(c armsim.Call) bool { return c.Status != 200 }))
			if advice > 0 {
				assert.Len(r, polls, 15*10)
			}
		})
	}
}

func TestAnOlderETagDoesNotRollTheSizeBack(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1})
		r.sim.Resize("a", 2)
		r.start("0:9:a")
		var caughtUp atomic.Bool
		older := strings.NewReplacer(`"etag":"\"2\""`, `"etag":"\"1\""`, `"capacity":2`, `"capacity":1`)
		r.rewrite = func(body string) string { return lo.Ternary(caughtUp.Load(), body, older.Replace(body)) }
		r.mustIncrease("a", 1)
		assert.Equal(r, `"2"`, r.calls(armsim.PutScaleSet)[0].IfMatch)
		assert.Equal(r, 3, r.sim.Capacity("a"))
		caughtUp.Store(true)
		r.run(45 * time.Second)

		r.sim.Remove("a")
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 5})
		r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: "a", From: 5, To: 6}})
		assert.Equal(r, 6, r.sim.Capacity("a"), "a new scale set of that name counts from 1 again")
	})
}

func TestARefusedETagIsNotSentAgain(t *testing.T) {
	for stale, wantWrites := range map[time.Duration]int{2 * time.Second: 2, 50 * time.Second: 1} {
		simulateWith(t, armsim.Options{Timing: armsim.Timing{Stale: stale}}, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1})
			r.start("0:9:a")
			r.sim.SetTag("a", "changed", "elsewhere")
			assert.Equal(r, wantWrites-1, r.increase("a", 1).Added)
			r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: "a", From: 1, To: 2}})
			assert.Len(r, r.calls(armsim.PutScaleSet), wantWrites)
		})
	}
}
