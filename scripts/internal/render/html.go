package render

import (
	_ "embed"
	"html/template"
	"path"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/review"
)

//go:embed review.html
var reviewPage string

// HTML returns a review as one page that needs nothing else.
func HTML(r *review.Report) (string, error) {
	entries := map[string]*review.Entry{
		review.Unexplained: {Ref: review.Ref{Label: review.Unexplained, Title: "No change accounts for these lines"}, Status: review.Unexplained},
	}
	for _, entry := range r.Changes {
		entries[entry.Commit] = entry
	}
	page, err := template.New("review").Funcs(template.FuncMap{
		"short": git.Short, "plain": Plain, "count": count, "join": strings.Join, "forecast": forecast, "groups": groups,
		"base": path.Base, "causes": causes, "causesOf": causesOf,
		"entry": func(cause string) *review.Entry { return entries[cause] },
		"sign":  func(line string) string { return map[byte]string{'+': "add", '-': "del"}[line[0]] },
	}).Parse(reviewPage)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = page.Execute(&text, r)
	return strings.ToValidUTF8(text.String(), "\uFFFD"), err
}
