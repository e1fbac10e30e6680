package plugin

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// completionTimeout keeps a cluster that does not answer from freezing the shell.
const completionTimeout = 5 * time.Second

func startingWith(words []string, prefix string) []string {
	return lo.Filter(words, func(word string, _ int) bool { return strings.HasPrefix(word, prefix) })
}

func (p *plugin) completeFlags(root *cobra.Command) {
	for flag, words := range map[string]func(context.Context) []string{
		"namespace": func(ctx context.Context) []string { return p.names(ctx, "namespace") },
		"context": func(context.Context) []string {
			config, _ := p.kube.ToRawKubeConfigLoader().RawConfig()
			return slices.Sorted(maps.Keys(config.Contexts))
		},
	} {
		_ = root.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return startingWith(words(cmd.Context()), typed), cobra.ShellCompDirectiveNoFileComp
		})
	}
}

// completeSubject completes TYPE/NAME and TYPE NAME.
func (p *plugin) completeSubject(allowed ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		written, _, slashed := strings.Cut(typed, "/")
		switch {
		case len(args) == 0 && !slashed:
			return startingWith(lo.Map(allowed, func(kind string, _ int) string { return kind + "/" }), typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		case len(args) == 0:
			return startingWith(lo.Map(p.names(cmd.Context(), kinds[written]), func(name string, _ int) string { return written + "/" + name }), typed), cobra.ShellCompDirectiveNoFileComp
		case len(args) == 1:
			return startingWith(p.names(cmd.Context(), kinds[args[0]]), typed), cobra.ShellCompDirectiveNoFileComp
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

// names returns none if anything fails, since a shell has no place for an error.
func (p *plugin) names(ctx context.Context, kind string) []string {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	namespace, err := p.namespace()
	if kind == "" || err != nil || p.readKubeconfig() != nil {
		return nil
	}
	if kind == "group" {
		var status answer.Status
		_ = p.client.Ask(ctx, answer.StatusRoute, nil, &status)
		return lo.Map(status.Groups, func(group plan.NodeGroupStatus, _ int) string { return group.ID })
	}
	api, err := metadata.NewForConfig(p.client.Config)
	if err != nil {
		return nil
	}
	list, err := api.Resource(corev1.SchemeGroupVersion.WithResource(kind+"s")).Namespace(lo.Ternary(kind == "pod", namespace, "")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	return lo.Map(list.Items, func(item metav1.PartialObjectMetadata, _ int) string { return item.Name })
}
