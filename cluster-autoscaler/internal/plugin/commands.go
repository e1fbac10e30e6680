package plugin

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/plugin/live"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

func (p *plugin) statusCommand() *cobra.Command {
	return p.question(&cobra.Command{Use: "status", Short: "Show the node groups, the pending pods and the latest actions"}, func(ctx context.Context, _ []string) error {
		var status answer.Status
		if err := p.ask(ctx, answer.StatusRoute+lo.Ternary(p.printer == nil, "", "?nodes=true"), nil, &status); err != nil {
			return err
		}
		return p.print(status, "Pod "+render.Printable(p.client.Pod)+": "+render.Status(&status))
	})
}

func (p *plugin) costCommand() *cobra.Command {
	return p.question(&cobra.Command{Use: "cost", Short: "Show what the node groups cost, and what keeps them from costing less"}, func(ctx context.Context, _ []string) error {
		var status answer.Status
		if err := p.ask(ctx, answer.StatusRoute, nil, &status); err != nil {
			return err
		}
		return p.print(map[string]any{"version": status.Version, "cost": status.Cost, "groups": status.Groups, "replacements": lo.CoalesceSliceOrEmpty(status.Replacements)}, render.Cost(&status))
	})
}

func (p *plugin) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "history [node/NAME | group/NAME]", Short: "List the scale-ups and removals, with their causes and outcomes",
		Example: "  kubectl tideline history --since=12h\n  kubectl tideline history node/aks-web-12345678-vmss000003",
		Args:    cobra.MaximumNArgs(2), ValidArgsFunction: p.completeSubject("node", "group"),
	}
	since := cmd.Flags().Duration("since", 0, "Only the actions of that much time, such as 12h")
	return p.question(cmd, func(ctx context.Context, args []string) error {
		kind, name := subjectOf(args)
		if len(args) > 0 && (name == "" || kind != "node" && kind != "group") {
			return errors.New("write: kubectl tideline history node/NAME, or: kubectl tideline history group/NAME")
		}
		var history answer.History
		if err := p.ask(ctx, answer.HistoryRoute, nil, &history); err != nil {
			return err
		}
		history.Actions = lo.Filter(history.Actions, func(action answer.Action, _ int) bool {
			return (*since == 0 || action.Outcome == answer.UnderWay || time.Since(lo.Latest(action.Time, action.Ended)) <= *since) &&
				(kind != "node" || action.Concerns(name)) && (kind != "group" || strings.EqualFold(action.Group, name))
		})
		if len(history.Actions) == 0 {
			return p.print(history, "No actions found.\n")
		}
		return p.print(history, render.History(history.Actions))
	})
}

func (p *plugin) verdictCommand() *cobra.Command {
	return p.question(&cobra.Command{Use: "verdict", Short: "Show where a dry run and the autoscaler beside it agreed and differed"}, func(ctx context.Context, _ []string) error {
		var verdict answer.Verdict
		p.client.DryRun = true
		if err := p.ask(ctx, answer.VerdictRoute, nil, &verdict); err != nil {
			return err
		}
		return p.print(verdict, render.Verdict(&verdict))
	})
}

const minInterval = 200 * time.Millisecond

func (p *plugin) watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "watch", Short: "Show the groups, nodes, pending pods and actions as they change", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Long: "Show the groups, nodes, pending pods and actions as they change. Without a terminal, print a line for each change.",
	}
	interval := cmd.Flags().Duration("interval", 2*time.Second, "The time between two looks")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *interval < minInterval {
			return errors.New("--interval must be at least " + minInterval.String())
		}
		if err := p.readKubeconfig(); err != nil {
			return err
		}
		return live.Watch{Ask: p.client.Status, Interval: *interval, In: p.in, Out: p.terminal}.Run(cmd.Context())
	}
	return cmd
}
