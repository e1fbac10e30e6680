package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/review"
)

// group is the changes of one status, those of a topic together.
type group struct {
	Status  review.Status
	Title   string
	Entries []*review.Entry
}

func groups(r *review.Report) (list []group) {
	titles := map[review.Status]string{
		review.Missing: "Missing from " + r.From.Ref, review.PartlyPicked: "Partly picked", review.PickedWithDrift: "Picked with drift",
		review.Picked: "Picked", review.OnlyInFrom: "Only in " + r.From.Ref,
	}
	for _, status := range review.Statuses {
		entries := slices.DeleteFunc(slices.Clone(r.Changes), func(e *review.Entry) bool { return e.Status != status })
		slices.SortStableFunc(entries, func(a, b *review.Entry) int { return strings.Compare(a.Topic, b.Topic) })
		if len(entries) > 0 {
			list = append(list, group{status, titles[status], entries})
		}
	}
	return list
}

func labels(r *review.Report) map[string]string {
	byCause := map[string]string{review.Unexplained: review.Unexplained}
	for _, entry := range r.Changes {
		byCause[entry.Commit] = entry.Label + " " + string(entry.Status)
	}
	return byCause
}

// Review describes a review. Drift is always shown; the whole annotated diff only with withDiff.
func (p *Page) Review(r *review.Report, withDiff bool) {
	p.heading("Review of %s (%s) against %s (%s)", code(r.From.Ref), hash(r.From.Commit), code(r.To.Ref), hash(r.To.Commit))
	for _, base := range r.MergeBases {
		p.item(0, "merge base %s", hash(base))
	}
	if len(r.Paths) > 0 {
		p.item(0, "under %s", r.Paths)
	}
	p.item(0, "%s, +%d -%d lines, %d unexplained", count(len(r.Diff), "file"), r.AddedLines, r.DeletedLines, r.UnexplainedLines)
	for _, warning := range r.Warnings {
		p.paragraph("Warning: %s", warning)
	}
	for _, g := range groups(r) {
		p.heading("%s (%d)", g.Title, len(g.Entries))
		for _, entry := range g.Entries {
			p.entry(entry)
		}
	}

	byCause := labels(r)
	section := func(title string, cut func(review.FileDiff) review.FileDiff) {
		for _, file := range r.Diff {
			if text := annotated(cut(file), byCause); text != "" {
				if title != "" {
					p.heading("%s", title)
					title = ""
				}
				p.diff(file.Path, text)
			}
		}
	}
	drifting := map[string]bool{}
	for _, entry := range r.Changes {
		drifting[entry.Commit] = drifts(entry)
	}
	section("Drift", func(file review.FileDiff) review.FileDiff {
		return excerpt(file, func(cause string) bool { return drifting[cause] })
	})
	section("Unexplained", func(file review.FileDiff) review.FileDiff {
		return excerpt(file, func(cause string) bool { return cause == review.Unexplained })
	})
	if withDiff {
		section("Annotated diff", func(file review.FileDiff) review.FileDiff { return file })
	}
}

func (p *Page) entry(e *review.Entry) {
	title := e.Title
	if e.Topic != "" {
		title = "[" + e.Topic + "] " + title
	}
	p.item(0, "%s %s (%s, %s)", link{e.Label, e.URL}, title, e.Author, e.Date)
	if e.Verdict != "" || e.Comment != "" {
		p.item(1, "verdict: %s", strings.TrimSuffix(cmp.Or(e.Verdict, "open")+"; "+e.Comment, "; "))
	}
	if e.Lines > 0 {
		p.item(1, "%s in %s", count(e.Lines, "line"), e.Files)
	} else if e.Status != review.Picked {
		p.item(1, "no lines in this diff")
	}
	for _, other := range e.Counterparts {
		p.item(1, "counterpart %s: %s", link{other.Label, other.URL}, strings.Join(other.Evidence, "; "))
	}
	for _, note := range e.Notes {
		p.item(1, "%s", note)
	}
	if e.Pick == nil {
		return
	}
	p.item(1, "%s", forecast(e.Pick))
	if len(e.Pick.Outside) > 0 {
		p.item(1, "outside the path it touches %s", e.Pick.Outside)
	}
	if len(e.Pick.ConflictsOutside) > 0 {
		p.item(1, "and there it conflicts in %s", e.Pick.ConflictsOutside)
	}
}

func forecast(f *review.Forecast) string {
	switch f.Result {
	case review.PickClean:
		return "picks cleanly"
	case review.PickNeeds:
		var needs []string
		for _, need := range f.Needs {
			needs = append(needs, need.Label)
		}
		return "needs " + strings.Join(needs, ", then ") + " first"
	case review.PickConflict:
		return "conflicts in " + strings.Join(f.Conflicts, ", ")
	}
	return "cannot be tried: this clone lacks its files"
}

func causes(runs ...[]review.Run) (list []string) {
	for _, run := range slices.Concat(runs...) {
		if run.Cause != "" && !slices.Contains(list, run.Cause) {
			list = append(list, run.Cause)
		}
	}
	return list
}

func causesOf(file review.FileDiff) []string {
	runs := [][]review.Run{file.Facts}
	for _, hunk := range file.Hunks {
		runs = append(runs, hunk.Runs)
	}
	return causes(runs...)
}

// annotated returns the text of a file's diff. A file with one cause is labelled once,
// a hunk with one cause at its header, and a mixed hunk at each run of lines.
func annotated(file review.FileDiff, byCause map[string]string) string {
	all := causesOf(file)
	if len(all) == 0 {
		return ""
	}
	var text strings.Builder
	line := func(content string, labelled bool, cause string) {
		if labelled && cause != "" {
			content = fmt.Sprintf("%s  <== %s", content, byCause[cause])
		}
		text.WriteString(strings.ReplaceAll(content, "\n", "␊") + "\n")
	}
	line("=== "+file.Path, len(all) == 1, all[0])
	for _, fact := range file.Facts {
		line("# "+fact.Lines[0], len(all) > 1, fact.Cause)
	}
	for _, hunk := range file.Hunks {
		own := causes(hunk.Runs)
		line(hunk.Header, len(all) > 1 && len(own) == 1, own[0])
		for _, run := range hunk.Runs {
			for i, content := range run.Lines {
				line(content, len(own) > 1 && i == 0, run.Cause)
			}
		}
	}
	return text.String()
}
