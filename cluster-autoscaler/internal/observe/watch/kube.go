// Package watch connects to the API server, and knows what the settings will ask of it.
package watch

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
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

// Unlimited returns a client without a rate limit, for the few requests of a start or a renewal.
func Unlimited(config *rest.Config) (kubernetes.Interface, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}

// Kinds returns the kinds that decisions under these settings read.
func Kinds(opts *options.Options, profile *fit.Profile) []*cluster.Kind {
	return slices.DeleteFunc(slices.Clone(cluster.Kinds), func(kind *cluster.Kind) bool {
		return kind == cluster.Services && !profile.SpreadsByDefault ||
			kind == cluster.ConfigMaps && !slices.Contains(opts.Policy.ScaleUp.Expanders, "priority")
	})
}

// Permissions returns all that the autoscaler asks of the API server under these settings.
func Permissions(opts *options.Options, kinds []*cluster.Kind) []cluster.Permission {
	namespace := opts.Kube.Namespace
	permissions := cluster.ReadPermissions(kinds, namespace)
	if opts.Loop.DryRun {
		return permissions
	}
	add := func(p cluster.Permission, verbs ...string) {
		for _, p.Verb = range verbs {
			permissions = append(permissions, p)
		}
	}
	if opts.Policy.ScaleDown.Enabled {
		add(cluster.Permission{Resource: "nodes"}, "get", "update")
		add(cluster.Permission{Resource: "pods/eviction"}, "create")
	}
	if opts.Election.Enabled {
		lease := cluster.Permission{Group: "coordination.k8s.io", Resource: "leases", Namespace: namespace, Name: opts.Election.LeaseName}
		add(lease, "get", "update")
		lease.Name, lease.Without = "", "the Lease must already exist"
		add(lease, "create")
	}
	if opts.Report.WriteStatus {
		status := cluster.Permission{Resource: "configmaps", Namespace: namespace, Without: "no status is written, and timers start over after a restart"}
		add(status, "create")
		status.Name = opts.Report.StatusName
		add(status, "get", "update")
	}
	add(cluster.Permission{Resource: "events", Without: "no events are written"}, "create", "patch")
	return permissions
}
