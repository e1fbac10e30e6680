package render

import (
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/series"
)

func hash(full string) code { return code(git.Short(full)) }

// Written describes the result of init or export.
func (p *Page) Written(w *series.Written) {
	p.heading("%s has %s on %s", code(w.Series), count(len(w.Subjects), "patch"), hash(w.Base))
	for _, subject := range w.Subjects {
		p.item(0, "%s", subject)
	}
}

// Applied describes the result of apply.
func (p *Page) Applied(a *series.Applied) {
	p.heading("%s: %s on %s give %s", code(a.Series), count(a.Patches, "patch"), hash(a.Base), code(a.Commit))
	if a.Branch != "" {
		p.item(0, "branch %s", code(a.Branch))
	}
	if a.Dir != "" {
		p.item(0, "checked out in %s", code(a.Dir))
	}
	if a.Branch == "" && a.Dir == "" {
		p.item(0, "nothing was written: add %s or %s", code("--dir"), code("--branch"))
	}
}

// Rebased describes a rebase, patch by patch, and says what to do next.
func (p *Page) Rebased(r *series.Rebased) {
	title := "Rebase"
	if r.DryRun {
		title = "Dry run of a rebase"
	}
	if r.Series != "" {
		title += " of " + r.Series
	}
	p.heading("%s from %s onto %s", title, hash(r.Base), hash(r.Onto))
	for _, patch := range r.Patches {
		result := patch.Result
		if patch.Detail != "" {
			result += ", " + patch.Detail
		}
		p.item(0, "%-21s %s", result+":", patch.Subject)
		if patch.Result == series.Upstream && patch.UpstreamCommit != "" {
			p.item(1, "upstream has it as %s", strings.TrimSuffix(patch.UpstreamLabel+", "+git.Short(patch.UpstreamCommit), ", "+patch.UpstreamLabel))
		}
		if len(patch.BlockedBy) > 0 {
			p.item(1, "needs %s", patch.BlockedBy)
		} else if len(patch.Conflicts) > 0 {
			p.item(1, "in %s", patch.Conflicts)
		}
		if patch.Note != "" {
			p.item(1, "%s", patch.Note)
		}
	}
	switch {
	case r.WorkTree != "":
		p.paragraph("Stopped. Resolve the conflict in %s and %s the files. Then run %s; %s drops the patch, and %s gives up.",
			code(r.WorkTree), code("git add"), code("series rebase "+r.Series+" --continue"), code("--skip"), code("--abort"))
	case r.Problem != "":
		p.paragraph("The series has moved, but %s", r.Problem)
	}
}

// Picked describes a pick, target by target.
func (p *Page) Picked(targets []series.Target) {
	for _, target := range targets {
		state := "not changed"
		if target.Written {
			state = "written"
		} else if target.Queued {
			state = "waits for its turn"
		}
		p.heading("%s: %s", code(target.Name), state)
		for _, change := range target.Changes {
			p.item(0, "%-15s %s %s", change.Result+":", change.Label, change.Title)
			if len(change.Conflicts) > 0 {
				p.item(1, "conflicts in %s", change.Conflicts)
			}
			for _, need := range change.Needs {
				p.item(1, "first pick %s %s", need.Label, need.Title)
			}
			if change.Result == series.Needs {
				p.item(1, "%s picks those too, and %s lets you resolve the conflict instead", code("--with-prerequisites"), code("--without-prerequisites"))
			}
			if change.Note != "" {
				p.item(1, "%s", change.Note)
			}
		}
		if target.Problem != "" {
			p.paragraph("The series has the changes, but %s", target.Problem)
		}
	}
	for _, target := range targets {
		if target.WorkTree != "" {
			p.paragraph("Stopped. Resolve the conflict in %s and %s the files. Then run %s; %s leaves the change out there, and %s gives up.",
				code(target.WorkTree), code("git add"), code("series pick --onto "+target.Name+" --continue"), code("--skip"), code("--abort"))
		}
	}
}

// Diffs describes the files that diff wrote.
func (p *Page) Diffs(diffs []series.Diff) {
	p.heading("Diffs")
	for _, diff := range diffs {
		p.item(0, "%s: %s", code(diff.File), count(len(diff.Files), "file"))
		for _, pair := range diff.Patches {
			result := strings.NewReplacer("only-in-from", "only in "+diff.From, "only-in-to", "only in "+diff.To).Replace(pair.Result)
			p.item(1, "%s: %s", result, pair.Subject)
		}
	}
	for _, diff := range diffs {
		// Only the lines that show how a patch differs are indented.
		if strings.Contains(diff.RangeDiff, "\n ") {
			p.heading("Range-diff of %s against %s, also in %s", code(diff.From), code(diff.To), code(diff.RangeDiffFile))
			p.diff(diff.From+".."+diff.To, diff.RangeDiff)
		}
	}
}

// Verified describes the results of verify.
func (p *Page) Verified(results []series.Verified) {
	p.heading("Verified")
	for _, result := range results {
		p.item(0, "%s: %s", code(result.Series), result.Result)
		if result.Problem != "" {
			p.item(1, "%s", result.Problem)
		}
	}
}
