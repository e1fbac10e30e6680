package main

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"tideline.internal/scripts/internal/render"
	"tideline.internal/scripts/internal/series"
)

func definePick(flags *pflag.FlagSet) work {
	var options series.PickOptions
	onto := flags.StringArray("onto", nil, "a `TARGET`: a series' folder, or a branch that is not checked out; may be repeated")
	flags.StringVar(&options.From, "from", "HEAD", "the `REF` in whose history pull requests are looked up")
	flags.StringVar(&options.Verdicts, "verdicts", "", "pick the changes that a review's `FILE` of verdicts marks pick, oldest first")
	paths := pathsFlag(flags, "path", "pick only the part of each change under this `PATH` from the repository's root; may be repeated")
	flags.BoolVar(&options.WithPrerequisites, "with-prerequisites", false, "also pick the changes that are needed first")
	flags.BoolVar(&options.WithoutPrerequisites, "without-prerequisites", false, "stop at the conflict instead, to resolve it by hand")
	flags.BoolVar(&options.DryRun, "dry-run", false, "report, and write nothing")
	flags.BoolVar(&options.NoCheck, "no-check", false, "do not run the pins' commands afterwards")
	flags.BoolVar(&options.NoReuse, "no-reuse", false, "stop at a conflict although it was resolved before")
	resume := flags.Bool("continue", false, "go on after resolving a conflict")
	skip := flags.Bool("skip", false, "go on without the change that conflicts, on that target")
	abort := flags.Bool("abort", false, "give up, and leave the unfinished targets as they were")
	return func(call *invocation) (_ *result, err error) {
		var targets []series.Target
		// As with rebase, the target of a stopped pick may be an argument.
		stopped := slices.Concat(*onto, call.args)
		options.Paths = *paths
		switch actions := countTrue(*resume, *skip, *abort); {
		case actions > 1, actions == 1 && slices.ContainsFunc([]string{"from", "verdicts", "path", "with-prerequisites", "without-prerequisites", "dry-run", "no-reuse"}, flags.Changed):
			err = errors.New("give one of --continue, --skip and --abort; the pick goes on with the flags that it began with")
		case *abort:
			return aborted, call.session.AbortPick(stopped)
		case actions == 1:
			targets, err = call.session.ResumePick(stopped, *skip, options.NoCheck)
		case countTrue(len(call.args) > 0, options.Verdicts != "") != 1:
			err = errors.New("pick needs either changes or --verdicts, or else one of --continue, --skip and --abort")
		case len(*onto) == 0:
			err = errors.New("pick needs --onto")
		case options.WithPrerequisites && options.WithoutPrerequisites:
			err = errors.New("give one of --with-prerequisites and --without-prerequisites")
		default:
			targets, err = call.session.Pick(call.args, *onto, options)
		}
		return &result{
			data: map[string]any{"targets": targets}, describe: func(p *render.Page) { p.Picked(targets) },
			attention: slices.ContainsFunc(targets, func(t series.Target) bool { return t.Failed }),
		}, err
	}
}
