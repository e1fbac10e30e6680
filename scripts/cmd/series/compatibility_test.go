package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/gittest"
)

// inReleasedFiles moves the test into a copy of what commit 386a181 wrote.
func inReleasedFiles(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/386a181")))
	t.Chdir(dir)
	gittest.Run(t, "", "", "init", "--quiet", "--bare", "--initial-branch=main", "upstream.git")
	gittest.Run(t, "upstream.git", read(t, "upstream.fast-export"), "fast-import", "--quiet")
}

// leaves lists each value of a JSON document under its path.
func leaves(path string, value any) (all []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			all = append(all, leaves(path+"."+key, child)...)
		}
	case []any:
		for i, item := range value {
			all = append(all, leaves(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	default:
		all = append(all, fmt.Sprintf("%s: %#v", path, value))
	}
	return all
}

func TestReleasedCommandsKeepTheirJSON(t *testing.T) {
	inReleasedFiles(t)
	for _, line := range []string{
		"verify line", "rebase line --onto main --dry-run", "pick 7 --from main --onto line --dry-run", "diff line --out diffs",
		"apply line --dir tree", "review v1 main --repo upstream.git --verdicts verdicts.yaml",
	} {
		args := strings.Fields(line)
		var old any
		require.NoError(t, json.Unmarshal([]byte(read(t, args[0]+".json")), &old))
		assert.Subset(t, leaves("", decoded[any](t, 0, args...)), leaves("", old), line)
	}
}

func TestAReleasedSeriesOpensWhole(t *testing.T) {
	inReleasedFiles(t)
	old := contents(t, "line")
	tool(t, 0, "apply", "line", "--dir", "tree", "--no-regenerate")
	tool(t, 0, "export", "line", "--repo", "tree", "--tip", "HEAD")
	assert.Equal(t, old, contents(t, "line"))

	// The pin's ref and check are in force, and not merely carried along.
	write(t, "line/pin.yaml", strings.Replace(old["pin.yaml"], "grep -q three", "grep -q four", 1))
	assert.Contains(t, tool(t, 1, "verify", "line"), "the check command")
	write(t, "line/pin.yaml", old["pin.yaml"])
	gittest.Run(t, "upstream.git", "", "tag", "--force", "v1", "main")
	assert.Contains(t, tool(t, 1, "verify", "line"), "v1")
}

func TestReleasedVerdictsOutlastAnEdit(t *testing.T) {
	inReleasedFiles(t)
	old := read(t, "verdicts.yaml")
	tool(t, 0, "review", "v1", "main", "--repo", "upstream.git", "--verdicts", "verdicts.yaml", "--comment", "9=new")
	assert.Equal(t, old+"    comment: new\n", read(t, "verdicts.yaml"))
}

func TestReleasedFlagsAreStillThere(t *testing.T) {
	for line := range strings.Lines(read(t, "testdata/386a181/flags.txt")) {
		command, flag, _ := strings.Cut(strings.TrimSpace(line), " ")
		assert.Regexp(t, `(?m)^ +`+regexp.QuoteMeta(flag)+`  `, tool(t, 0, "help", command))
	}
}
