package prerequisite_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/prerequisite"
)

type outcome struct {
	testing.TB
	was string
}

func (o *outcome) Fatal(...any) { o.was = "failed" }
func (o *outcome) Skip(...any)  { o.was = "skipped" }

func TestAnUnmetPrerequisiteFailsOnlyWhereSkipsAreForbidden(t *testing.T) {
	for value, want := range map[string]string{"": "skipped", "1": "failed"} {
		t.Setenv("TIDELINE_NO_SKIPS", value)
		test := &outcome{TB: t}
		prerequisite.Require(test, true, "unmet")
		require.Empty(t, test.was)
		prerequisite.Require(test, false, "unmet")
		require.Equal(t, want, test.was)
	}
}

func TestNoTestSkipsByItself(t *testing.T) {
	skip := regexp.MustCompile(`.*\n.*\.Skip(f|Now)?\(.*`)
	// CI also runs without -short, and on the newest line. The real SKU list is not ours to commit.
	excused := regexp.MustCompile(`testing\.Short\(\)|!= newestUpstreamMinor|TIDELINE_SKU_FILE`)
	module, found := os.DirFS("../.."), 0
	require.NoError(t, fs.WalkDir(module, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasPrefix(path, "test/prerequisite/") {
			return err
		}
		source, err := fs.ReadFile(module, path)
		for _, lines := range skip.FindAllString(string(source), -1) {
			found++
			assert.Regexp(t, excused, lines, "%s must skip through prerequisite.Require", path)
		}
		return err
	}))
	require.Positive(t, found)
}
