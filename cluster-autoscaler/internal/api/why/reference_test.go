package why

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/reference"
)

const introduction = `# Reasons

<!-- Generated from cluster-autoscaler/internal/api/why. To update it, run: make docs -->

Every pending pod and every node that stays has a reason. A reason has a code, which is stable and meant for programs, and a
message and a fix, which are meant for people. To see the code of one node, run:

'''console
$ cluster-autoscaler explain node NODE -o json | jq -r .reason.code
UtilizationTooHigh
'''

When a filter of kube-scheduler rules a node group out, the code is that plugin's name, such as 'NodeResourcesFit' or
'TaintToleration'. All other codes are listed here.

The last table has the reasons of events. 'ClusterUnhealthy', 'NodesMissing' and 'LocalStorageNotPublished' are also the
reasons of Warning events on the status ConfigMap. A few event texts, such as "pod didn't trigger scale-up" and "max node
group size reached", match upstream Cluster Autoscaler's on purpose, because existing alerts match on them.
`

func TestReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(regexp.MustCompile(`\B'|'\B`).ReplaceAllString(introduction, "`"))
	for _, name := range []string{"codes.go", "events.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		require.NoError(t, err)
		for _, declaration := range file.Decls {
			block := declaration.(*ast.GenDecl)
			fmt.Fprintf(&page, "\n## %s\n\n| Reason | Meaning |\n|---|---|\n", strings.TrimSuffix(block.Doc.Text(), ".\n"))
			for _, spec := range block.Specs {
				constant := spec.(*ast.ValueSpec)
				code := constant.Names[0].Name
				assert.Equal(t, strconv.Quote(code), constant.Values[0].(*ast.BasicLit).Value)
				assert.NotEmpty(t, constant.Comment.Text(), code)
				fmt.Fprintf(&page, "| `%s` | %s |\n", code, strings.TrimSpace(constant.Comment.Text()))
			}
		}
	}
	reference.AssertCurrent(t, "reasons.md", page.String())
}

func TestNoCodeIsMadeUpElsewhere(t *testing.T) {
	literal := regexp.MustCompile(`(why\.Because|[jJ]ournal\.Warn)\("\w+"`)
	require.NoError(t, filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		assert.Empty(t, literal.FindAllString(string(source), -1), "%s: declare the code in package why, so that the reference lists it", path)
		return err
	}))
}
