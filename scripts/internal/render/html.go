package render

import (
	_ "embed"
	"encoding/json"
	"html/template"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/review"
)

var (
	//go:embed review.html
	reviewPage string
	//go:embed review.css
	reviewStyle template.CSS
	//go:embed review.js
	reviewScript template.JS
)

// HTML returns a review as one page that needs nothing else.
func HTML(r *review.Report) (string, error) {
	entries := map[string]*review.Entry{
		review.Unexplained: {Ref: review.Ref{Commit: review.Unexplained, Label: review.Unexplained, Title: "No change accounts for these lines"}, Status: review.Unexplained},
	}
	var authors []string
	for _, entry := range r.Changes {
		entries[entry.Commit], authors = entry, append(authors, entry.Author)
	}
	slices.Sort(authors)
	hunks := map[string][]review.FileDiff{}
	for _, file := range r.Diff {
		for _, cause := range causesOf(file) {
			hunks[cause] = append(hunks[cause], excerpt(file, func(other string) bool { return other == cause }))
		}
	}
	page, err := template.New("review").Funcs(template.FuncMap{
		"short": git.Short, "plain": Plain, "count": count, "join": strings.Join, "forecast": forecast, "groups": groups,
		"causesOf": causesOf, "number": number,
		"style":   func() template.CSS { return reviewStyle },
		"script":  func() template.JS { return reviewScript },
		"authors": func() []string { return slices.Compact(authors) },
		"entry":   func(cause string) *review.Entry { return entries[cause] },
		"hunksOf": func(cause string) []review.FileDiff { return hunks[cause] },
		"sign":    func(line string) string { return map[string]string{"+": "add", "-": "del"}[line[:min(1, len(line))]] },
		"json": func(value any) (string, error) {
			text, err := json.Marshal(value)
			return string(text), err
		},
	}).Parse(reviewPage)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = page.Execute(&text, r)
	return strings.ToValidUTF8(text.String(), "\uFFFD"), err
}
