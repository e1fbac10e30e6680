package sandbox

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"      //nolint:staticcheck // The older release lines have no other.
	"k8s.io/apimachinery/pkg/util/httpstream/spdy" //nolint:staticcheck // As above.
)

// forwardPort is the kubelet's side of a port-forward. It speaks only SPDY, and reaches only the autoscalers' own ports.
func (f *front) forwardPort(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.Header.Get("Upgrade"), "SPDY") {
		http.Error(w, "only SPDY is spoken here", http.StatusBadRequest)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return
	}
	// Each connection is two streams, and that of errors comes first.
	var errorStreams sync.Map
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		id := stream.Headers().Get(corev1.PortForwardRequestIDHeader)
		if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			errorStreams.Store(id, stream)
		} else if stored, found := errorStreams.LoadAndDelete(id); found {
			go func() {
				<-replied
				failures := stored.(httpstream.Stream)
				if err := f.connect(r, stream); err != nil {
					_, _ = io.WriteString(failures, err.Error())
				}
				_, _ = failures.Close(), stream.Close()
			}()
		}
		return nil
	})
	if connection != nil {
		<-connection.CloseChan()
	}
}

func (f *front) connect(r *http.Request, stream httpstream.Stream) error {
	port := stream.Headers().Get(corev1.PortHeader)
	if !slices.ContainsFunc(f.named(r), func(pod *processPod) bool { return pod.port == port }) {
		return fmt.Errorf("nothing listens on port %s in the pod", port)
	}
	conn, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	go func() {
		_, _ = io.Copy(conn, stream)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(stream, conn)
	return nil
}
