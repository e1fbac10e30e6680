package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

var kinds = map[string]string{"po": "pod", "pod": "pod", "pods": "pod", "no": "node", "node": "node", "nodes": "node", "group": "group", "groups": "group"}

// subjectOf reads TYPE/NAME or TYPE NAME.
func subjectOf(args []string) (kind, name string) {
	kind, name, _ = strings.Cut(strings.Join(args, "/"), "/")
	return kinds[strings.ToLower(kind)], name
}

func (p *plugin) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "why (pod/NAME | node/NAME)", Short: "Say why a pod is pending, or why a node stays or was removed",
		Example: "  kubectl tideline why -n shop pod/web-0\n  kubectl tideline why node/aks-web-12345678-vmss000003",
		Args:    cobra.MaximumNArgs(2), ValidArgsFunction: p.completeSubject("pod", "node"),
	}
	return p.question(cmd, func(ctx context.Context, args []string) error {
		kind, name := subjectOf(args)
		if name == "" || kind != "pod" && kind != "node" {
			return errors.New("write: kubectl tideline why pod/NAME, or: kubectl tideline why node/NAME")
		} else if kind == "node" {
			return p.explain(ctx, answer.NodeRoute, url.Values{"name": {name}}, nil)
		}
		namespace, err := p.namespace()
		if err != nil {
			return err
		}
		// A plan names pods in this way.
		if first, rest, qualified := strings.Cut(name, "/"); qualified {
			namespace, name = first, rest
		}
		return p.explain(ctx, answer.PodRoute, url.Values{"namespace": {namespace}, "name": {name}}, nil)
	})
}

// explain prints an answer that the autoscaler has worded.
func (p *plugin) explain(ctx context.Context, route string, query url.Values, body []byte) error {
	var preface answer.Preface
	var object json.RawMessage
	values := []any{&preface}
	if p.printer != nil {
		query.Set("object", "true")
		values = append(values, &object)
	}
	if err := p.ask(ctx, route+"?"+query.Encode(), body, values...); err != nil {
		return err
	}
	for _, note := range preface.Notes {
		p.note("%s", note)
	}
	return p.print(object, preface.Text+lo.Ternary(len(preface.Actions) > 0, fmt.Sprint("\n", render.History(preface.Actions)), ""))
}
