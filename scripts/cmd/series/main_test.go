package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCommandLinesGiveTheirExitCodes(t *testing.T) {
	dir := newSeries(t, newRepo(t))
	for _, c := range []struct {
		line string
		code int
		want string
	}{
		{"", 2, "no command given"},
		{"help", 0, "Exit codes"},
		{"-h", 0, "verify"},
		{"--help", 0, "verify"},
		{"help init", 0, "--base REF"},
		{"rebase --help", 0, "series rebase --base REF --tip REF --onto REF --dry-run"},
		{"help absent", 2, `unknown command "absent"`},
		{"absent", 2, `unknown command "absent"`},
		{"completion bash", 2, `unknown command "completion"`},
		{"init", 2, "series init SERIES"},
		{"init a b", 2, "series init SERIES"},
		{"init --absent", 2, "unknown flag: --absent"},
		{"verify DIR -o MD", 0, ""},
		{"verify -o json -- DIR", 0, `"series"`},
		{"verify DIR -o html", 2, "html for a review"},
	} {
		args := strings.Fields(strings.ReplaceAll(c.line, "DIR", dir))
		assert.Contains(t, tool(t, c.code, args...), c.want, c.line)
	}
}
