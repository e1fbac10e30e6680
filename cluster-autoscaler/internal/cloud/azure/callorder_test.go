package azure_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/golang/mock/gomock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/mockbackend"
)

var anything = gomock.Any()

// mocked is a backend that fails the test on any call to Azure that was not expected.
type mocked struct {
	*mockbackend.MockBackendMockRecorder
	// simulated is the backend that the mock replaced, to which an expected call can be passed on.
	simulated backend.Backend
}

// mockBackends replaces both backends of a started provider.
func (r *rig) mockBackends() (scaleSets, pools mocked) {
	controller := gomock.NewController(r.T)
	var mocks []mocked
	r.SwapBackends(func(simulated backend.Backend) backend.Backend {
		mock := mockbackend.NewMockBackend(controller)
		// Model only computes.
		mock.EXPECT().Model(anything, anything, anything, anything).DoAndReturn(simulated.Model).AnyTimes()
		mocks = append(mocks, mocked{mock.EXPECT(), simulated})
		return mock
	})
	return mocks[0], mocks[1]
}

// expectResize expects a fresh read and then one write, which must carry the ETag of that read.
func (m mocked) expectResize(r *rig, name string, counts map[string]int) {
	fresh, err := m.simulated.Get(r.ctx, name, true)
	require.Nil(r, err)
	require.NotEmpty(r, fresh.ETag)
	gomock.InOrder(
		m.Get(anything, name, true).Return(fresh, nil),
		m.Instances(anything, fresh).DoAndReturn(m.simulated.Instances),
		m.Resize(anything, fresh, counts, &fresh.ETag).DoAndReturn(m.simulated.Resize).Times(1),
	)
}

func withScaleSet(t *testing.T, test func(*rig, mocked)) {
	t.Helper()
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3})
		r.start("0:9:a")
		scaleSets, _ := r.mockBackends()
		test(r, scaleSets)
	})
}

func TestAScaleUpReadsAfreshAndThenResizesOnce(t *testing.T) {
	withScaleSet(t, func(r *rig, m mocked) {
		// The provider still holds a size of 3 and its ETag. It may add two VMs to what is really there.
		r.sim.Resize("a", 2)
		m.expectResize(r, "a", map[string]int{"": 4})
		r.mustIncrease("a", 2)
	})
}

func TestAFailedFreshReadMeansNoResize(t *testing.T) {
	failure := arm.Errorf(cloud.Unreachable, "no answer")
	for name, expect := range map[string]func(mocked){
		"of the size": func(m mocked) { m.Get(anything, "a", true).Return(nil, failure) },
		"of the instances": func(m mocked) {
			gomock.InOrder(m.Get(anything, "a", true).DoAndReturn(m.simulated.Get), m.Instances(anything, anything).Return(nil, failure))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withScaleSet(t, func(r *rig, m mocked) {
				expect(m)
				m.Resize(anything, anything, anything, anything).Times(0)
				assert.Equal(r, cloud.Outcome{Err: failure, Unsent: true}, r.increase("a", 1))
			})
		})
	}
}

func TestADeleteListsThenConfirmsThenDeletesOnce(t *testing.T) {
	withScaleSet(t, func(r *rig, m mocked) {
		ids := r.ids("a", cloud.Running)[:2]
		name := ids[1][strings.LastIndexByte(ids[1], '/')+1:]
		listed := false
		list := m.Instances(anything, anything).DoAndReturn(func(ctx context.Context, doc *backend.Resource) ([]backend.Instance, *cloud.Error) {
			listed = true
			return m.simulated.Instances(ctx, doc)
		})
		confirmations := 0
		require.NoError(r, r.DeleteInstances(r.ctx, "a", ids, func(_ context.Context, asked []string) []string {
			assert.True(r, listed, "the list comes before the confirmation")
			assert.Equal(r, ids, asked)
			confirmations++
			// Until now, a Delete is unexpected.
			m.Delete(anything, anything, []*string{&name}, false).DoAndReturn(m.simulated.Delete).After(list).Times(1)
			return asked[1:]
		}))
		assert.Equal(r, 1, confirmations)
	})
}

func TestTwoSizesOfOnePoolShareOneResize(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.start("0:9:"+small, "0:9:"+large)
		_, pools := r.mockBackends()
		pools.expectResize(r, "pool", map[string]int{strings.ToLower(d2): 3, strings.ToLower(d4): 5})
		outcomes := r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: small, From: 2, To: 3}, {NodeGroupID: large, From: 3, To: 5}})
		assert.Equal(r, []cloud.Outcome{{Added: 1}, {Added: 2}}, outcomes)
	})
}

func TestAnIdleRefreshCallsNothingUntilTheListExpires(t *testing.T) {
	withScaleSet(t, func(r *rig, m mocked) {
		r.run(59 * time.Second)
		m.List(anything).DoAndReturn(m.simulated.List).Times(1)
		r.run(2 * time.Second)
	})
}
