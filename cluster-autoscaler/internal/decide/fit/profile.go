package fit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
)

// scope is what a filter's result for a node depends on, besides the pod. It says how long a rejection can be
// cached.
type scope int

const (
	// nodeObjectScope filters read only the Node object, so a rejection holds for the whole decision.
	nodeObjectScope scope = iota
	// nodePodsScope filters also read the node's pods, so a rejection holds until a pod leaves.
	nodePodsScope
	// clusterScope filters read the pods of other nodes, so any placement can change their result.
	clusterScope
)

// filters are the plugins that can rule a node out. The rest score or preempt, which is not simulated.
var filters = map[string]scope{
	names.NodeName: nodeObjectScope, names.NodeUnschedulable: nodeObjectScope, names.TaintToleration: nodeObjectScope,
	names.NodeAffinity: nodeObjectScope, names.NodeDeclaredFeatures: nodeObjectScope, names.VolumeBinding: nodeObjectScope, names.VolumeZone: nodeObjectScope,
	names.NodePorts: nodePodsScope, names.NodeResourcesFit: nodePodsScope, names.NodeVolumeLimits: nodePodsScope,
	names.VolumeRestrictions: nodePodsScope, names.DynamicResources: nodePodsScope, localStorageName: nodePodsScope,
	names.PodTopologySpread: clusterScope, names.InterPodAffinity: clusterScope,
}

// Profile is a kube-scheduler profile, cut down to its filters.
type Profile struct {
	profile config.KubeSchedulerProfile
	// Source is the configuration file's text, or empty for the default profile.
	Source string
	// SpreadsByDefault is set if every workload gets a hard spread constraint. Its selector then
	// comes from Services and controllers, which must be watched.
	SpreadsByDefault bool

	defaultSpread []corev1.TopologySpreadConstraint
	addedAffinity *corev1.NodeSelector
	resources     *config.NodeResourcesFitArgs
}

// counts reports whether NodeResourcesFit compares requests for the resource with what a node has.
func (p *Profile) counts(name corev1.ResourceName) bool {
	group, _, _ := strings.Cut(string(name), "/")
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || schedutil.IsScalarResourceName(name) && p.resources != nil &&
		!slices.Contains(p.resources.IgnoredResources, string(name)) && !slices.Contains(p.resources.IgnoredResourceGroups, group)
}

// ParseProfile parses a KubeSchedulerConfiguration. Empty text gives the default profile.
func ParseProfile(source string) (*Profile, error) {
	cfg, err := decodeConfiguration(source)
	if err != nil {
		return nil, err
	}
	if len(cfg.Profiles) != 1 {
		return nil, fmt.Errorf("it has %d profiles, and must have exactly one", len(cfg.Profiles))
	}
	profile := cfg.Profiles[0]
	enabled := &config.Plugins{MultiPoint: profile.Plugins.MultiPoint, PreFilter: profile.Plugins.PreFilter, Filter: profile.Plugins.Filter}
	builtIn := plugins.NewInTreeRegistry()
	for _, set := range []*config.PluginSet{&enabled.MultiPoint, &enabled.PreFilter, &enabled.Filter} {
		for _, plugin := range set.Enabled {
			if builtIn[plugin.Name] == nil {
				return nil, fmt.Errorf("plugin %s is not part of kube-scheduler, so its verdicts cannot be simulated", plugin.Name)
			}
		}
		set.Enabled = slices.DeleteFunc(set.Enabled, func(p config.Plugin) bool { _, ok := filters[p.Name]; return !ok })
	}
	enabled.Filter.Enabled = append(enabled.Filter.Enabled, config.Plugin{Name: localStorageName})
	// The framework insists on these two, which never run here.
	enabled.QueueSort.Enabled = []config.Plugin{{Name: names.PrioritySort}}
	enabled.Bind.Enabled = []config.Plugin{{Name: names.DefaultBinder}}
	profile.Plugins = enabled

	parsed := &Profile{profile: profile, Source: source}
	for _, plugin := range profile.PluginConfig {
		switch args := plugin.Args.(type) {
		case *config.PodTopologySpreadArgs:
			parsed.defaultSpread = lo.Filter(args.DefaultConstraints, func(c corev1.TopologySpreadConstraint, _ int) bool {
				return c.WhenUnsatisfiable == corev1.DoNotSchedule
			})
			parsed.SpreadsByDefault = len(parsed.defaultSpread) > 0
		case *config.NodeAffinityArgs:
			parsed.addedAffinity = lo.FromPtr(args.AddedAffinity).RequiredDuringSchedulingIgnoredDuringExecution
		case *config.NodeResourcesFitArgs:
			parsed.resources = args
			// kube-scheduler does this outside the framework, from its list of extenders.
			args.IgnoredResources = append(args.IgnoredResources, localstorage.WebhookResources...)
			for _, extender := range cfg.Extenders {
				for _, resource := range extender.ManagedResources {
					if resource.IgnoredByScheduler {
						args.IgnoredResources = append(args.IgnoredResources, resource.Name)
					}
				}
			}
		}
	}
	return parsed, nil
}

func decodeConfiguration(source string) (*config.KubeSchedulerConfiguration, error) {
	if source == "" {
		return latest.Default()
	}
	object, kind, err := scheme.Codecs.UniversalDecoder().Decode([]byte(source), nil, nil)
	if err != nil {
		return nil, fmt.Errorf("not a valid KubeSchedulerConfiguration: %w", err)
	}
	cfg, ok := object.(*config.KubeSchedulerConfiguration)
	if !ok {
		return nil, fmt.Errorf("it holds a %s, not a KubeSchedulerConfiguration", kind.Kind)
	}
	cfg.APIVersion = kind.GroupVersion().String()
	if err := validation.ValidateKubeSchedulerConfiguration(cfg); err != nil {
		return nil, err
	}
	return cfg, nil
}
