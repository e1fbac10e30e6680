package plugin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/client-go/dynamic"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

func (p *plugin) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "plan [-f FILENAME]", Short: "Show what the autoscaler would do now, or if manifests were applied",
		Example: "  kubectl tideline plan -f deployment.yaml\n  helm template shop ./chart | kubectl tideline plan -n shop -f -",
	}
	paths := cmd.Flags().StringSliceP("filename", "f", nil, "Manifests to try, as if they were applied: a file, a directory, or - for standard input")
	recursive := cmd.Flags().BoolP("recursive", "R", false, "Read the directories within a directory too")
	added := cmd.Flags().StringArray("add", nil, "The same as -f, as in cluster-autoscaler plan")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	return p.question(cmd, func(ctx context.Context, _ []string) error {
		body, err := p.readChange(ctx, append(*paths, *added...), *recursive)
		if err != nil {
			return err
		}
		return p.explain(ctx, answer.PlanRoute, url.Values{}, body)
	})
}

// readChange adds what the autoscaler may not read, such as Deployments and HPAs, with the user's own permissions.
func (p *plugin) readChange(ctx context.Context, paths []string, recursive bool) ([]byte, error) {
	if len(paths) == 0 {
		return nil, nil
	} else if lo.Count(paths, textfile.Stdin) > 1 {
		return nil, errors.New("standard input can be read only once")
	}
	namespace, err := p.namespace()
	if err != nil {
		return nil, err
	}
	files, err := textfile.Expand(paths, recursive)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, lo.Ternary(recursive, "", "; -R reads its directories too"))
	}
	if all, _ := textfile.Expand(paths, true); len(all) > len(files) {
		p.note("%d files in directories within are left out; -R reads them too", len(all)-len(files))
	}
	change, err := manifest.ReadChange(files, namespace, p.note)
	if err != nil {
		return nil, err
	}
	api, err := dynamic.NewForConfig(p.client.Config)
	if err != nil {
		return nil, err
	}
	change.FetchExisting(ctx, api, p.note)
	change.Conceal(rand.Text())
	body, err := json.Marshal(change)
	if len(body) > answer.MaxChangeBytes {
		return nil, fmt.Errorf("the manifests are larger than the limit of %d MiB; try them with cluster-autoscaler plan --add", answer.MaxChangeBytes>>20)
	}
	return body, err
}
