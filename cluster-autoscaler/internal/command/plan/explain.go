package plan

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

// explainer finds the outcome of a pod or a node, and words it.
type explainer func(decision *plan.Plan, name string) (outcome any, text string, err error)

// Explain carries out `cluster-autoscaler explain`.
func Explain(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	s, words, err := start(args, stdout, stderr)
	if s == nil {
		return err
	}
	var explain explainer
	if len(words) == 2 {
		explain = map[string]explainer{"pod": s.explainPod, "node": s.explainNode}[strings.TrimSuffix(strings.ToLower(words[0]), "s")]
	}
	if explain == nil {
		return &options.UsageError{Message: "write: cluster-autoscaler explain pod NAMESPACE/NAME, or: cluster-autoscaler explain node NAME"}
	}
	decision, err := s.decide(ctx)
	if err != nil {
		return err
	}
	outcome, text, err := explain(decision, words[1])
	if err != nil {
		return err
	}
	return s.print(stdout, outcome, text)
}

func (s *session) explainPod(decision *plan.Plan, name string) (any, string, error) {
	key := cluster.Key{Namespace: metav1.NamespaceDefault, Name: name}
	if namespace, rest, ok := strings.Cut(name, "/"); ok {
		key = cluster.Key{Namespace: namespace, Name: rest}
	}
	source := s.cluster.View.Pods[key]
	i := slices.IndexFunc(decision.Pods, func(pod *plan.PodOutcome) bool { return pod.Source == source })
	switch {
	case source == nil || i < 0 && source.Spec.NodeName == "":
		return nil, "", fmt.Errorf("pod %s does not exist, has finished or is being deleted", key)
	case i < 0:
		pod := Scheduled(source)
		return pod, render.Pod(decision, pod), nil
	}
	return decision.Pods[i], render.Pod(decision, decision.Pods[i]), nil
}

// Scheduled is the outcome of a pod that has a node, which a plan does not list.
func Scheduled(pod *cluster.Pod) *plan.PodOutcome {
	return &plan.PodOutcome{Namespace: pod.Namespace, Name: pod.Name, Workload: pod.Workload(), Status: plan.Scheduled, Node: pod.Spec.NodeName}
}

func (s *session) explainNode(decision *plan.Plan, name string) (any, string, error) {
	i := slices.IndexFunc(decision.Nodes, func(node *plan.NodeOutcome) bool { return strings.EqualFold(node.Name, name) })
	if i < 0 {
		return nil, "", fmt.Errorf("node %s does not exist", name)
	}
	return decision.Nodes[i], render.Node(decision, decision.Nodes[i]), nil
}
