// Package watch reads the cluster from the API server, and knows which permissions that takes.
package watch

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/version"
)

// Config finds the API server as upstream does: by --kubeconfig, by --kubernetes, or from inside
// a pod. A command that a person runs then falls back on kubectl's own rules.
func Config(opts options.Kube, likeKubectl bool) (config *rest.Config, err error) {
	switch {
	case opts.Kubeconfig != "":
		if config, err = clientcmd.BuildConfigFromFlags("", opts.Kubeconfig); err != nil {
			return nil, fmt.Errorf("--kubeconfig=%s: %w", opts.Kubeconfig, err)
		}
	case opts.Server != "":
		// In a pod, the flag only moves the address, and the pod's credentials still apply.
		if config, err = rest.InClusterConfig(); err != nil {
			config = &rest.Config{}
		}
		config.Host = opts.Server
		if _, _, err := rest.DefaultServerUrlFor(config); err != nil {
			return nil, fmt.Errorf("--kubernetes must be a URL such as https://host:6443: %w", err)
		}
	case likeKubectl:
		loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
		if config, err = loader.ClientConfig(); err != nil {
			return nil, fmt.Errorf("no cluster to read; give --kubeconfig: %w", err)
		}
	default:
		if config, err = rest.InClusterConfig(); err != nil {
			return nil, fmt.Errorf("not in a pod; give --kubeconfig=FILE: %w", err)
		}
	}
	config.QPS, config.Burst = opts.QPS, opts.Burst
	config.UserAgent = "cluster-autoscaler/" + version.Version
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return config, nil
}

// NewSource returns a source whose clients have no rate limit.
func NewSource(config *rest.Config, namespace string) (source Source, err error) {
	config = rest.CopyConfig(config)
	config.QPS, source.Namespace = -1, namespace
	if source.Clients, err = kubernetes.NewForConfig(config); err == nil {
		source.Dynamic, err = dynamic.NewForConfig(config)
	}
	return source, err
}
