package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tideline.internal/scripts/internal/series"
)

// command is a subcommand. Its define adds its flags and returns its work.
type command struct {
	use, summary string
	args         cobra.PositionalArgs
	define       func(*pflag.FlagSet) work
}

var commands = []command{
	{"init SERIES --base REF --tip REF", "Make a series of the commits from a base to a tip", cobra.ExactArgs(1), defineInit},
	{"export SERIES --tip REF", "Replace a series' patches with the commits from its base to a tip", cobra.ExactArgs(1), defineExport},
	{"apply SERIES [--dir DIR] [--branch NAME]", "Give the patched tree, as a checkout or a branch", cobra.ExactArgs(1), defineApply},
	{"rebase SERIES --onto REF | --continue | --skip | --abort\n  series rebase --base REF --tip REF --onto REF --dry-run", "Move a series to a new base, and drop what upstream took", cobra.MaximumNArgs(1), defineRebase},
	{"pick CHANGE... | --verdicts FILE --onto SERIES|BRANCH...\n  series pick --continue | --skip | --abort", "Put commits, pull requests (123) or ranges (A..B) on series or branches", cobra.ArbitraryArgs, definePick},
	{"diff SERIES|REF:SERIES... --out DIR", "Write each series' diff against its base, and its diff and range-diff against the series before it", cobra.MinimumNArgs(1), defineDiff},
	{"review FROM TO [--path PATH]", "Explain every hunk between two refs or series by the change that it came from", cobra.ExactArgs(2), defineReview},
	{"verify SERIES...", "Check each pin, apply each series, and run its check command", cobra.MinimumNArgs(1), defineVerify},
	{"gate SERIES... [--against REF]", "Fail if a series lacks a change of a branch or has an older Go module, and does not say why", cobra.MinimumNArgs(1), defineGate},
}

// invocation is what every command gets.
type invocation struct {
	ctx     context.Context
	args    []string
	format  string
	session *series.Session
}

// errAttention ends a command whose result, already printed, needs attention.
var errAttention = errors.New("the result needs attention")

func newRoot(session *series.Session) *cobra.Command {
	root := &cobra.Command{
		Use:  "series",
		Long: "A series is a folder with a pin.yaml and ordered patches.\nExit codes: 0 done; 1 a conflict or a failed check; 2 an error.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return errors.New("no command given\n\n" + cmd.UsageString())
		},
		SilenceErrors: true, SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetFlagErrorFunc(withUsage)
	// cobra's own help succeeds on an unknown command.
	root.SetHelpCommand(&cobra.Command{Use: "help [COMMAND]", Short: "Give a command's flags", RunE: func(_ *cobra.Command, args []string) error {
		topic, _, err := root.Find(args)
		if err != nil {
			return err
		}
		return topic.Help()
	}})
	for _, c := range commands {
		root.AddCommand(c.build(session))
	}
	return root
}

func withUsage(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage:\n  %s", err, cmd.UseLine())
}

func (c command) build(session *series.Session) *cobra.Command {
	cmd := &cobra.Command{Use: c.use, Short: c.summary, DisableFlagsInUseLine: true}
	flags := cmd.Flags()
	flags.SortFlags = false
	work := c.define(flags)
	flags.StringVar(&session.RepoDir, "repo", "", "the repository `DIR` (default: the pin's upstream, or else the current folder)")
	format := flags.StringP("output", "o", "text", "`FORMAT`: text, markdown or json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.args(cmd, args); err != nil {
			return withUsage(cmd, err)
		}
		call := &invocation{ctx: cmd.Context(), args: args, format: strings.ToLower(*format), session: session}
		if call.format == "md" {
			call.format = "markdown"
		}
		if !slices.Contains([]string{"text", "markdown", "json"}, call.format) && (call.format != "html" || cmd.Name() != "review") {
			return fmt.Errorf("-o %s: want text, markdown or json, or html for a review", call.format)
		}
		r, err := work(call)
		if err != nil {
			return err
		}
		output, err := r.format(call.format)
		if cmd.Print(output); err == nil && r.attention {
			return errAttention
		}
		return err
	}
	return cmd
}

type work = func(*invocation) (*result, error)
