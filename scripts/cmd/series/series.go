package main

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"tideline.internal/scripts/internal/render"
	"tideline.internal/scripts/internal/series"
)

func defineInit(flags *pflag.FlagSet) work {
	var pin series.Pin
	base := flags.String("base", "", "the `REF` to pin; a tag or branch must then keep pointing at it")
	tip := flags.String("tip", "", "the `REF` of the last patch (default: the base, for an empty series)")
	flags.StringVar(&pin.Upstream, "upstream", "", "the `URL` or path to record (default: the repository's path)")
	flags.StringVar(&pin.Regenerate, "regenerate", "", "a shell `COMMAND` that rewrites generated files in the patched tree")
	flags.StringVar(&pin.Check, "check", "", "a shell `COMMAND` that must pass in the patched tree")
	return func(call *invocation) (*result, error) {
		if *base == "" {
			return nil, errors.New("init needs --base")
		}
		if *tip == "" {
			tip = base
		}
		written, err := call.session.Init(call.args[0], *base, *tip, pin)
		return &result{data: written, describe: func(p *render.Page) { p.Written(written) }}, err
	}
}

func defineExport(flags *pflag.FlagSet) work {
	tip := flags.String("tip", "", "the `REF` of the last patch; for a checkout made by apply, use --repo DIR --tip HEAD")
	force := flags.Bool("force", false, "export from a checkout that is older than the series, or from a tip that lacks some of its patches")
	return func(call *invocation) (*result, error) {
		if *tip == "" {
			return nil, errors.New("export needs --tip, such as a branch or HEAD")
		}
		written, err := call.session.Export(call.args[0], *tip, *force)
		return &result{data: written, describe: func(p *render.Page) { p.Written(written) }}, err
	}
}

func defineApply(flags *pflag.FlagSet) work {
	var options series.ApplyOptions
	flags.StringVar(&options.Dir, "dir", "", "check the tree out in `DIR`, which is new or was made by apply")
	flags.StringVar(&options.Branch, "branch", "", "point the branch `NAME` at it")
	flags.BoolVar(&options.Force, "force", false, "move the branch although it has other commits")
	flags.BoolVar(&options.NoRegenerate, "no-regenerate", false, "do not run the pin's regenerate command")
	return func(call *invocation) (*result, error) {
		applied, err := call.session.Apply(call.args[0], options)
		return &result{data: applied, describe: func(p *render.Page) { p.Applied(applied) }}, err
	}
}

func defineRebase(flags *pflag.FlagSet) work {
	onto := flags.String("onto", "", "the new base `REF`")
	dryRun := flags.Bool("dry-run", false, "report on every patch, and write nothing")
	base := flags.String("base", "", "with --dry-run and no series: the old base `REF`")
	tip := flags.String("tip", "", "with --dry-run and no series: the `REF` of the last patch")
	resume := flags.Bool("continue", false, "go on after resolving a conflict")
	skip := flags.Bool("skip", false, "go on without the patch that conflicts")
	abort := flags.Bool("abort", false, "give up, and leave the series as it was")
	noCheck := flags.Bool("no-check", false, "do not run the pin's commands afterwards")
	return func(call *invocation) (_ *result, err error) {
		var report *series.Rebased
		switch {
		case countTrue(*onto != "", *resume, *skip, *abort) != 1 || *dryRun && *onto == "":
			err = errors.New("rebase needs one of --onto, --continue, --skip and --abort, and --dry-run goes only with --onto")
		case len(call.args) == 0 && *dryRun && *base != "" && *tip != "":
			report, err = call.session.DryRunBranch(*base, *tip, *onto)
		case len(call.args) == 0 || *base != "" || *tip != "":
			err = errors.New("rebase needs either a series' folder, or --base, --tip and --dry-run; `series init` makes a series of a branch")
		case *abort:
			return aborted, series.Abort(call.args[0])
		case *dryRun:
			report, err = call.session.DryRunSeries(call.args[0], *onto)
		case *onto != "":
			report, err = call.session.Rebase(call.args[0], *onto, !*noCheck)
		default:
			report, err = call.session.Resume(call.args[0], *skip, !*noCheck)
		}
		if err != nil {
			return nil, err
		}
		return &result{data: report, describe: func(p *render.Page) { p.Rebased(report) }, attention: report.Failed()}, nil
	}
}

func defineDiff(flags *pflag.FlagSet) work {
	out := flags.String("out", "", "the `DIR` to write to")
	paths := pathsFlag(flags, "path", "keep to this `PATH` from the repository's root; may be repeated")
	noRegenerate := flags.Bool("no-regenerate", false, "leave out what the pins' regenerate commands write")
	exitCode := flags.Bool("exit-code", false, "exit with 1 if a diff is not empty")
	return func(call *invocation) (*result, error) {
		if *out == "" {
			return nil, errors.New("diff needs --out")
		}
		diffs, err := call.session.WriteDiffs(call.args, *out, *paths, !*noRegenerate)
		return &result{
			data: map[string]any{"diffs": diffs}, describe: func(p *render.Page) { p.Diffs(diffs) },
			attention: *exitCode && slices.ContainsFunc(diffs, func(d series.Diff) bool { return len(d.Files) > 0 }),
		}, err
	}
}

func defineVerify(flags *pflag.FlagSet) work {
	noCheck := flags.Bool("no-check", false, "do not run the check commands")
	return func(call *invocation) (*result, error) {
		var results []series.Verified
		for _, dir := range call.args {
			verified, err := call.session.Verify(dir, !*noCheck)
			if err != nil {
				return nil, err
			}
			results = append(results, verified)
		}
		return &result{
			data: map[string]any{"series": results}, describe: func(p *render.Page) { p.Verified(results) },
			attention: slices.ContainsFunc(results, func(v series.Verified) bool { return v.Problem != "" }),
		}, nil
	}
}
