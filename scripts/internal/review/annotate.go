package review

import (
	"regexp"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
)

// annotate labels a file's lines, and counts them for their entries and for the report.
func (r *reviewer) annotate(report *Report, file git.File) FileDiff {
	count := func(cause *history.Change) string {
		if cause == nil {
			report.UnexplainedLines++
			return Unexplained
		}
		entry := r.entryOf(cause, file.Path)
		if entry.Lines++; len(entry.Files) == 0 || entry.Files[len(entry.Files)-1] != file.Path {
			entry.Files = append(entry.Files, file.Path)
		}
		return entry.Commit
	}
	annotated := FileDiff{Path: file.Path, Kind: kindOf(file.Path)}
	for _, f := range facts(file) {
		annotated.Facts = append(annotated.Facts, Run{Cause: count(r.causeOf(file, f)), Lines: []string{f.text}})
	}
	for _, hunk := range file.Hunks {
		annotated.Hunks = append(annotated.Hunks, Hunk{Header: hunk.Header, OldAt: hunk.OldAt, NewAt: hunk.NewAt})
	}
	for _, line := range r.explain(file) {
		cause := ""
		if line.changed() {
			if cause = count(line.cause); line.text[0] == '+' {
				report.AddedLines++
			} else {
				report.DeletedLines++
			}
		}
		runs := &annotated.Hunks[line.hunk].Runs
		if len(*runs) == 0 || (*runs)[len(*runs)-1].Cause != cause {
			*runs = append(*runs, Run{Cause: cause})
		}
		last := &(*runs)[len(*runs)-1]
		last.Lines = append(last.Lines, line.text)
	}
	return annotated
}

var kinds = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"generated", regexp.MustCompile(`(^|/)(vendor/|zz_|go\.sum$|package-lock\.json$)|[._]generated[._]|\.pb\.go$|\.lock$`)},
	{"test", regexp.MustCompile(`(^|/)(tests?|testdata|e2e)/|[._](test|spec)\.[^/]+$|(^|/)test_[^/]+$`)},
	{"docs", regexp.MustCompile(`(^|/)docs?/|\.(md|rst|adoc)$`)},
}

func kindOf(path string) string {
	for _, kind := range kinds {
		if kind.pattern.MatchString(path) {
			return kind.name
		}
	}
	return ""
}
