package main

import (
	"encoding/json"

	"tideline.internal/scripts/internal/render"
)

// result is what a command found.
type result struct {
	// data is written as JSON; describe writes it as text or Markdown; raw replaces both.
	data     any
	describe func(*render.Page)
	raw      string
	// attention is a conflict, a failed check, or a difference under --exit-code.
	attention bool
}

var aborted = &result{data: map[string]bool{"aborted": true}, describe: func(*render.Page) {}}

func (r *result) format(format string) (string, error) {
	switch {
	case r.raw != "":
		return r.raw, nil
	case format == "json":
		text, err := json.MarshalIndent(r.data, "", "  ")
		return string(text) + "\n", err
	}
	page := &render.Page{Markdown: format == "markdown"}
	r.describe(page)
	return page.String(), nil
}
