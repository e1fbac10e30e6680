package main

import (
	"slices"

	"github.com/spf13/pflag"

	"tideline.internal/scripts/internal/render"
	"tideline.internal/scripts/internal/series"
)

func defineGate(flags *pflag.FlagSet) work {
	against := flags.String("against", "HEAD", "the `REF` of the branch that the series must keep up with")
	ignored := pathsFlag(flags, "ignore", "a `PATH` from the repository's root under which changes do not count; may be repeated")
	return func(call *invocation) (*result, error) {
		var results []*series.Gated
		for _, dir := range call.args {
			gated, err := call.session.Gate(dir, *against, *ignored)
			if err != nil {
				return nil, err
			}
			results = append(results, gated)
		}
		return &result{
			data: map[string]any{"series": results}, describe: func(p *render.Page) { p.Gated(results) },
			attention: slices.ContainsFunc(results, func(g *series.Gated) bool { return g.Failed }),
		}, nil
	}
}
