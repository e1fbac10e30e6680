package sandbox

import (
	"context"
	"fmt"
	"path"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// StorePods writes pods straight into etcd, which is ten times faster than the API server takes them. Nothing defaults or
// checks them, so each should be a copy of a pod that it has taken.
func (s *Sandbox) StorePods(ctx context.Context, pods []*corev1.Pod) error {
	serializer := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	return s.inEtcd(ctx, pods, func(key string, pod *corev1.Pod) (clientv3.Op, error) {
		pod.APIVersion, pod.Kind, pod.ResourceVersion = "v1", "Pod", ""
		encoded, err := runtime.Encode(serializer, pod)
		return clientv3.OpPut(key, string(encoded)), err
	})
}

// DropPods deletes pods straight from etcd.
func (s *Sandbox) DropPods(ctx context.Context, pods []*corev1.Pod) error {
	return s.inEtcd(ctx, pods, func(key string, _ *corev1.Pod) (clientv3.Op, error) { return clientv3.OpDelete(key), nil })
}

func (s *Sandbox) inEtcd(ctx context.Context, pods []*corev1.Pod, operation func(key string, pod *corev1.Pod) (clientv3.Op, error)) error {
	client, err := s.etcd()
	if err != nil {
		return err
	}
	const mostInATransaction = 100
	for some := range slices.Chunk(pods, mostInATransaction) {
		operations := make([]clientv3.Op, len(some))
		for i, pod := range some {
			if operations[i], err = operation(path.Join("/registry/pods", pod.Namespace, pod.Name), pod); err != nil {
				return err
			}
		}
		if _, err := client.Txn(ctx).Then(operations...).Commit(); err != nil {
			return fmt.Errorf("write to etcd: %w", err)
		}
	}
	return nil
}

// connectToEtcd returns a client that lasts until Stop.
func (s *Sandbox) connectToEtcd(address string) (*clientv3.Client, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{address}, Context: s.ctx})
	if err == nil {
		context.AfterFunc(s.ctx, func() { _ = client.Close() })
	}
	return client, err
}
