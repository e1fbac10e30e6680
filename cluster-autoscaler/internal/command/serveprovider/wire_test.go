package serveprovider

import (
	"context"
	"io"
	"math"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// message is protobuf by field number, so that the tests do not share a mistake with the .proto.
// A value is a string (bytes), an int, a float64 or, when writing, another message.
type message map[protowire.Number][]any

func (m message) encode() (data []byte) {
	for number, values := range m {
		for _, value := range values {
			switch value := value.(type) {
			case int:
				data = protowire.AppendVarint(protowire.AppendTag(data, number, protowire.VarintType), uint64(value))
			case float64:
				data = protowire.AppendFixed64(protowire.AppendTag(data, number, protowire.Fixed64Type), math.Float64bits(value))
			case string:
				data = protowire.AppendString(protowire.AppendTag(data, number, protowire.BytesType), value)
			case message:
				data = protowire.AppendBytes(protowire.AppendTag(data, number, protowire.BytesType), value.encode())
			}
		}
	}
	return data
}

func decode(data []byte) message {
	m := message{}
	for len(data) > 0 {
		number, kind, n := protowire.ConsumeTag(data)
		data = data[n:]
		switch kind {
		case protowire.VarintType:
			value, _ := protowire.ConsumeVarint(data)
			m[number] = append(m[number], int(value))
		case protowire.Fixed64Type:
			value, _ := protowire.ConsumeFixed64(data)
			m[number] = append(m[number], math.Float64frombits(value))
		default:
			value, _ := protowire.ConsumeString(data)
			m[number] = append(m[number], value)
		}
		data = data[protowire.ConsumeFieldValue(number, kind, data):]
	}
	return m
}

func field[T any](m message, number protowire.Number) (value T) {
	if len(m[number]) > 0 {
		return m[number][0].(T)
	}
	return value
}

func (m message) child(number protowire.Number) message {
	return decode([]byte(field[string](m, number)))
}

func (m message) children(number protowire.Number) (all []message) {
	for _, value := range m[number] {
		all = append(all, decode([]byte(value.(string))))
	}
	return all
}

type wireCodec struct{}

func (wireCodec) Name() string                  { return "proto" }
func (wireCodec) Marshal(v any) ([]byte, error) { return v.(message).encode(), nil }

func (wireCodec) Unmarshal(data []byte, v any) error {
	*v.(*message) = decode(data)
	return nil
}

// client talks to a server on a loopback port, which talks to a simulated Azure.
type client struct {
	*testing.T
	service *service
	conn    *grpc.ClientConn
	// stop returns what serve did.
	stop func() error
}

func start(t *testing.T, sim *armsim.Sim, args ...string) *client {
	s, err := parse(append([]string{"--listen=127.0.0.1:0", "--address=127.0.0.1:0"}, args...), io.Discard)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), logr.Discard()))
	v, err := open(ctx, s, sim.Getenv, azure.Deps{Transport: sim})
	require.NoError(t, err)
	ended := make(chan struct{})
	var result error
	go func() {
		defer close(ended)
		result = v.serve(ctx)
	}()
	c := &client{T: t, service: v, stop: func() error { cancel(); <-ended; return result }}
	t.Cleanup(func() { require.NoError(t, c.stop()) })
	return c.over(insecure.NewCredentials())
}

// over returns a client with a connection of its own.
func (c *client) over(transport credentials.TransportCredentials) *client {
	conn, err := grpc.NewClient(c.service.rpc.Addr().String(), grpc.WithTransportCredentials(transport), grpc.WithNoProxy())
	require.NoError(c, err)
	c.Cleanup(func() { _ = conn.Close() })
	return &client{T: c.T, service: c.service, conn: conn, stop: c.stop}
}

func (c *client) try(method string, request message) (reply message, code codes.Code) {
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	err := c.conn.Invoke(ctx, "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"+method, request, &reply, grpc.ForceCodec(wireCodec{}))
	return reply, status.Code(err)
}

func (c *client) code(method string, request message) codes.Code {
	_, code := c.try(method, request)
	return code
}

func (c *client) call(method string, request message) message {
	c.Helper()
	reply, code := c.try(method, request)
	require.Equal(c, codes.OK, code, method)
	return reply
}

func (c *client) eventually(what string, condition func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		require.True(c, time.Now().Before(deadline), "waiting for %s", what)
	}
}

func (c *client) ready() *client {
	c.eventually("the first refresh", func() bool { return c.code("Refresh", nil) == codes.OK })
	return c
}

func (c *client) target(id string) int {
	return field[int](c.call("NodeGroupTargetSize", message{1: {id}}), 1)
}

// The values of InstanceState.
const running, creating, deleting = 1, 2, 3

func (c *client) instances(id string, state int) (found []message) {
	for _, instance := range c.call("NodeGroupNodes", message{1: {id}}).children(1) {
		if field[int](instance.child(2), 1) == state {
			found = append(found, instance)
		}
	}
	return found
}

func node(providerID string) message { return message{1: {providerID}, 2: {"a-node"}} }
