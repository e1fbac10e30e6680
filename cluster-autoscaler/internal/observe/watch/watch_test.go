package watch_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/watch"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// sliceServer lists one ResourceSlice, unless it has a status to refuse with.
type sliceServer struct{ errorStatus atomic.Int32 }

func (s *sliceServer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, query := httptest.NewRecorder(), request.URL.Query()
	response.Header().Set("Content-Type", "application/json")
	switch errorStatus := int(s.errorStatus.Load()); {
	case errorStatus != 0:
		response.WriteHeader(errorStatus)
	case query.Has("sendInitialEvents"):
		response.WriteHeader(http.StatusBadRequest)
	case query.Has("watch"):
		// The watch stays open, and silent.
		open := response.Result()
		body, events := io.Pipe()
		context.AfterFunc(request.Context(), func() { _ = events.Close() })
		open.Body = body
		return open, nil
	default:
		_ = json.NewEncoder(response).Encode(resourcev1.ResourceSliceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "resource.k8s.io/v1", Kind: "ResourceSliceList"},
			Items:    []resourcev1.ResourceSlice{*scene.NewSlice("gpu.nvidia.com", "n1", 2)},
		})
	}
	return response.Result(), nil
}

func TestAnOptionalWatchStandsDownAndComesBack(t *testing.T) {
	for _, errorStatus := range []int32{http.StatusForbidden, http.StatusNotFound} {
		synctest.Test(t, func(t *testing.T) {
			var logged atomic.Int32
			ctx, stop := context.WithTimeout(klog.NewContext(t.Context(), funcr.New(func(_, _ string) { logged.Add(1) }, funcr.Options{})), time.Hour)
			defer stop()
			server, queue, view := &sliceServer{}, cluster.NewQueue(), &cluster.View{}
			after := func(d time.Duration) {
				time.Sleep(d)
				synctest.Wait()
				view.Apply(queue.Take(), func(_, _ metav1.Object) {})
			}
			server.errorStatus.Store(errorStatus)
			clients, err := kubernetes.NewForConfig(&rest.Config{Host: "http://127.0.0.1", Transport: server})
			require.NoError(t, err)

			require.NoError(t, watch.Source{Clients: clients}.Start(ctx, []*cluster.Kind{cluster.ResourceSlices}, queue))
			after(10 * time.Minute)
			require.True(t, view.Unreadable[cluster.ResourceSlices])
			require.EqualValues(t, 1, logged.Load())

			server.errorStatus.Store(0)
			after(time.Minute)
			require.Empty(t, view.Unreadable)
			require.Len(t, view.ResourceSlices.Named("n1-gpu.nvidia.com").Spec.Devices, 2)
		})
	}
}

func TestSlicesThatAreNotWatchedAreUnreadable(t *testing.T) {
	queue := cluster.NewQueue()
	require.NoError(t, watch.Source{}.Start(t.Context(), nil, queue))
	require.Equal(t, []*cluster.Kind{cluster.ResourceSlices}, queue.Take().Unreadable)
}

// pagingServer does not stream, and like the watch cache it ignores the limit of a list at any resource version.
type pagingServer struct {
	sliceServer
	pods        int
	largestPage atomic.Int32
	watchedFrom atomic.Value
}

func (s *pagingServer) RoundTrip(request *http.Request) (*http.Response, error) {
	query := request.URL.Query()
	if query.Has("watch") {
		s.watchedFrom.Store(query.Get("resourceVersion"))
		return s.sliceServer.RoundTrip(request)
	}
	first, _ := strconv.Atoi(query.Get("continue"))
	list, end := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7"}}, s.pods
	if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && first+limit < end && !query.Has("resourceVersion") {
		end, list.Continue = first+limit, strconv.Itoa(first+limit)
	}
	for i := first; i < end; i++ {
		list.Items = append(list.Items, *scene.NewPod("web", strconv.Itoa(i), time.Now()))
	}
	s.largestPage.Store(max(s.largestPage.Load(), int32(len(list.Items))))
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	err := json.NewEncoder(response).Encode(list)
	return response.Result(), err
}

func TestAListThatIsNotStreamedComesInPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, queue := &pagingServer{pods: 1200}, cluster.NewQueue()
		clients, err := kubernetes.NewForConfig(&rest.Config{Host: "http://127.0.0.1", Transport: server})
		require.NoError(t, err)
		require.NoError(t, watch.Source{Clients: clients}.Start(t.Context(), []*cluster.Kind{cluster.Pods}, queue))
		synctest.Wait()
		require.Len(t, queue.Take().Objects, 1200)
		require.EqualValues(t, 500, server.largestPage.Load())
		require.Equal(t, "7", server.watchedFrom.Load())
	})
}
