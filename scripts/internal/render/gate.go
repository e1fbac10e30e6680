package render

import (
	"maps"
	"path/filepath"
	"slices"

	"tideline.internal/scripts/internal/series"
)

// Gated describes what each series lacks, and says how to mend that.
func (p *Page) Gated(results []*series.Gated) {
	var changes, modules bool
	for _, g := range results {
		state := "keeps up with"
		if g.Failed {
			state = "is behind"
		}
		p.heading("%s %s %s (%s)", code(g.Series), state, code(g.Against.Ref), hash(g.Against.Commit))
		for _, change := range g.Changes {
			if change.Reason != "" {
				p.item(0, "does without %s %s: %s", change.Label, change.Title, change.Reason)
				continue
			}
			changes = true
			p.item(0, "lacks %s %s", change.Label, change.Title)
			if len(change.LeftOut) > 0 {
				p.item(1, "it has a part, but nothing of %s", change.LeftOut)
			}
		}
		held := map[string][]string{}
		for _, m := range g.Modules {
			if m.Reason != "" {
				held[m.Reason] = append(held[m.Reason], m.Module)
				continue
			}
			modules = true
			p.item(0, "has %s %s, not %s, in %s", code(m.Module), m.Version, m.Newer, code(m.File))
		}
		for _, reason := range slices.Sorted(maps.Keys(held)) {
			if names := held[reason]; len(names) > 3 {
				p.item(0, "holds %s: %s", count(len(names), "module"), reason)
			} else {
				p.item(0, "holds %s: %s", names, reason)
			}
		}
	}
	if changes {
		p.paragraph("Rebase the series or pick the changes. To do without one, give it the verdict never or later and a comment in %s.",
			code(filepath.Join("SERIES", series.VerdictsName)))
	}
	if modules {
		p.paragraph("Rebase the series to raise its modules. To hold one, its line in the series' regenerated go.mod must end in %s.", code("// held: WHY"))
	}
}
