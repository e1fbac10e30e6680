package plan

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Explain carries out `cluster-autoscaler explain`.
func Explain(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	s, words, err := start(args, stdout, stderr)
	if s == nil {
		return err
	}
	var explain func(*page, string) (any, error)
	if len(words) == 2 {
		explain = map[string]func(*page, string) (any, error){"pod": s.explainPod, "node": s.explainNode}[strings.TrimSuffix(strings.ToLower(words[0]), "s")]
	}
	if explain == nil {
		return &options.UsageError{Message: "write: cluster-autoscaler explain pod NAMESPACE/NAME, or: cluster-autoscaler explain node NAME"}
	}
	decision, err := s.decide(ctx)
	if err != nil {
		return err
	}
	p := &page{plan: decision}
	outcome, err := explain(p, words[1])
	if err != nil {
		return err
	}
	if s.output == "json" {
		return writeJSON(stdout, outcome)
	}
	_, err = p.WriteTo(stdout)
	return err
}

// running is the status of a pod that has a node, and so is not in the plan.
const running plan.PodStatus = "Scheduled"

func (s *session) explainPod(p *page, name string) (any, error) {
	key := cluster.Key{Namespace: metav1.NamespaceDefault, Name: name}
	if namespace, rest, ok := strings.Cut(name, "/"); ok {
		key = cluster.Key{Namespace: namespace, Name: rest}
	}
	source := s.cluster.View.Pods[key]
	i := slices.IndexFunc(p.plan.Pods, func(pod *plan.PodOutcome) bool { return pod.Source == source })
	switch {
	case source == nil || i < 0 && source.Spec.NodeName == "":
		return nil, fmt.Errorf("pod %s does not exist, has finished or is being deleted", key)
	case i < 0:
		p.line("Pod %s is not pending: it is on node %s.", key, source.Spec.NodeName)
		return &plan.PodOutcome{Namespace: key.Namespace, Name: key.Name, Workload: source.Workload(), Status: running, Node: source.Spec.NodeName}, nil
	}
	pod := p.plan.Pods[i]
	switch pod.Status {
	case plan.TriggersScaleUp:
		up := p.plan.ScaleUp[slices.IndexFunc(p.plan.ScaleUp, func(up plan.Increase) bool { return up.Group == pod.Group })]
		p.line("Pod %s gets a new node: group %s grows from %d to %d.", key, up.Group, up.From, up.To)
	case plan.FitsUpcoming:
		p.line("Pod %s waits for a node of group %s that is starting.", key, pod.Group)
	case plan.FitsExisting:
		p.line("Pod %s fits node %s, and needs no new one.", key, pod.Node)
	case plan.NotTriggerScaleUp:
		p.line("Pod %s asks for a node, and no group can help.", key)
	default:
		p.line("Pod %s does not ask for a node.", key)
	}
	p.table("  ", p.obstacles(pod))
	if len(pod.Claims) > 0 {
		p.line("  Its local claims: %s", strings.Join(pod.Claims, ", "))
	}
	return pod, nil
}

func (s *session) explainNode(p *page, name string) (any, error) {
	i := slices.IndexFunc(p.plan.Nodes, func(node *plan.NodeOutcome) bool { return strings.EqualFold(node.Name, name) })
	if i < 0 {
		return nil, fmt.Errorf("node %s does not exist", name)
	}
	node := p.plan.Nodes[i]
	switch {
	case node.Reason == nil:
		p.line("Node %s is unneeded, and its removal starts now.", node.Name)
	case node.Unneeded():
		p.line("Node %s has been unneeded for %s.", node.Name, duration.HumanDuration(p.plan.Time.Sub(node.UnneededSince)))
	default:
		p.line("Node %s stays.", node.Name)
	}
	if node.Reason != nil {
		p.table("  ", p.explained(node.Reason))
	}
	if group := cmp.Or(p.plan.NodeGroup(node.Group), &plan.NodeGroupStatus{}); group.ID != "" {
		p.line("  It is %s and %s used. Group %s has size %d, within %d to %d.", node.State, percent(node.Utilization), group.ID, group.Target, group.Min, group.Max)
	}
	return node, nil
}
