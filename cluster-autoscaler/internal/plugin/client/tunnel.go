package client

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/httpstream" //nolint:staticcheck // The older release lines have no other.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

// tunnel is a port-forward to one pod. It opens no local port, which other users of this computer could reach.
type tunnel struct {
	httpstream.Connection
	port, requests int
}

func openTunnel(ctx context.Context, config *rest.Config, pod candidate) (*tunnel, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	url := server.JoinPath("api/v1/namespaces", pod.Namespace, "pods", pod.Name, "portforward")
	websocket, err := portforward.NewSPDYOverWebsocketDialer(url, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	dialer := portforward.NewFallbackDialer(websocket, spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url), func(error) bool { return true })

	// Dial takes no context.
	opened, failed := make(chan httpstream.Connection), make(chan error, 1)
	go func() {
		connection, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
		if err != nil {
			failed <- err
			return
		}
		select {
		case opened <- connection:
		case <-ctx.Done():
			_ = connection.Close()
		}
	}()
	select {
	case connection := <-opened:
		return &tunnel{Connection: connection, port: pod.port}, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// exchange sends one request, and hands its response to read.
func (t *tunnel) exchange(request *http.Request, read func(*http.Response) error) error {
	ctx := request.Context()
	defer context.AfterFunc(ctx, func() { _ = t.Close() })()
	t.requests++
	var streams [2]httpstream.Stream
	for i, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(t.port))
		headers.Set(corev1.PortForwardRequestIDHeader, strconv.Itoa(t.requests))
		stream, err := t.CreateStream(headers)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		streams[i] = stream
		defer t.RemoveStreams(stream)
		defer func() { _ = stream.Reset() }()
	}
	failure, data := make(chan []byte, 1), streams[1]
	go func() {
		message, _ := io.ReadAll(io.LimitReader(streams[0], maxMessage))
		failure <- message
	}()

	// A refusal can come before the whole request has been taken.
	request.Host, request.Close = "localhost:"+strconv.Itoa(t.port), true
	go func() { _ = request.Write(data) }()
	response, err := http.ReadResponse(bufio.NewReader(data), request)
	if err == nil {
		if err = read(response); err == nil {
			return nil
		}
		return cmp.Or(context.Cause(ctx), err)
	}
	select {
	case message := <-failure:
		if len(message) > 0 {
			err = errors.New(string(message))
		}
	case <-time.After(time.Second):
	}
	return cmp.Or(context.Cause(ctx), fmt.Errorf("port %d does not answer on the pod's loopback address: %w", t.port, err))
}
