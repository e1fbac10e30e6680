package options

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The file lists upstream's flags: name, type, default, and the effect that each must have here.
func TestUpstreamFlagsParseWithTheirTypeAndDefault(t *testing.T) {
	data, err := os.ReadFile("testdata/upstream-flags.tsv")
	require.NoError(t, err)
	rows := strings.Split(strings.TrimSpace(string(data)), "\n")[1:]

	line := newCommandLine(nil)
	upstream := slices.DeleteFunc(slices.Clone(line.flags), func(f flag) bool { return f.ours })
	require.Len(t, upstream, len(rows))
	types := map[string]string{"float32": "float", "float64": "float", "uint64": "int64", "stringArray": "multiString"}
	ourDefaults := map[string]string{"cloud-provider": "azure", "stderrthreshold": since(36, "INFO", "ERROR")}

	for _, row := range rows {
		cells := strings.Split(row, "\t")
		name, wantType, wantDefault, wantEffect := cells[0], cells[1], cells[2], cells[3]
		at := slices.IndexFunc(upstream, func(f flag) bool { return f.name == name })
		require.GreaterOrEqual(t, at, 0, "--%s is missing", name)

		gotType := line.set.Lookup(name).Value.Type()
		if renamed, ok := types[gotType]; ok {
			gotType = renamed
		}
		if ours, ok := ourDefaults[name]; ok {
			wantDefault = ours
		}
		assert.Equal(t, wantType, gotType, name)
		assert.Equal(t, wantDefault, upstream[at].text(), name)
		if wantEffect != "any" {
			assert.EqualValues(t, wantEffect, upstream[at].effect, name)
		}
		if wantType != "multiString" {
			_, _, err := Parse([]string{"--" + name + "=" + wantDefault}, nil)
			assert.NoError(t, err, name)
		}
	}
}

// otherValue is a valid value that is not the default.
func otherValue(row flag) string {
	special := map[string]string{
		"expander": "priority", "cores-total": "1:2", "memory-total": "1:2", "gpu-total": "a:1:2",
		"drain-priority-config": "0:5", "address": ":1", "logging-format": "json", "stderrthreshold": "warning",
		"price-currency": "EUR", "consolidate-quiet-hours": "0 9 * * * 8h",
	}
	if value, ok := special[row.name]; ok {
		return value
	}
	switch target := row.target.(type) {
	case *bool:
		return map[bool]string{true: "false", false: "true"}[*target]
	case *time.Duration:
		return (*target + time.Second).String()
	case *int, *uint64, *float32, *float64:
		return "7"
	}
	return "other"
}

func TestEveryFlagHasItsStatedEffect(t *testing.T) {
	// These have one valid value, so their effect is to refuse the others.
	single := []string{"cloud-provider", "leader-elect-resource-lock", "estimator"}
	for _, row := range newCommandLine(nil).flags {
		got, _, err := Parse([]string{"--" + row.name + "=" + otherValue(row)}, nil)
		switch {
		case slices.Contains(single, row.name):
			assert.ErrorContains(t, err, "--"+row.name+"=")
		case row.effect == effectIgnored:
			require.NoError(t, err)
			assert.Equal(t, []string{row.name}, got.IgnoredFlags())
			got.ignored = nil
			assert.Equal(t, Defaults(), got, row.name)
		default:
			require.NoError(t, err)
			assert.NotEqual(t, Defaults(), got, row.name)
			assert.Empty(t, got.IgnoredFlags())
		}
	}
}

func TestNoTwoFlagsSetTheSameVariable(t *testing.T) {
	owners := map[uintptr]string{}
	for _, row := range newCommandLine(nil).flags {
		address := reflect.ValueOf(row.target).Pointer()
		assert.Empty(t, owners[address], "--%s shares its variable", row.name)
		owners[address] = row.name
	}
}

// A flag that sets a field which nothing reads would only seem to act. Fields are matched by
// name, which needs no type checking of Kubernetes and so takes milliseconds.
func TestEverySettingIsRead(t *testing.T) {
	read := map[string]bool{}
	for _, root := range []string{"../../internal", "../../cmd/cluster-autoscaler"} {
		require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err == nil && file.Name.Name != "options" {
				collectReads(file, read)
			}
			return err
		}))
	}
	assert.Empty(t, unreadFields(reflect.TypeFor[Options](), "Options", read))
}

func collectReads(file *ast.File, read map[string]bool) {
	assigned := map[ast.Expr]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.AssignStmt:
			for _, target := range node.Lhs {
				assigned[target] = true
			}
		case *ast.SelectorExpr:
			if !assigned[node] {
				read[node.Sel.Name] = true
			}
		}
		return true
	})
}

func unreadFields(settings reflect.Type, path string, read map[string]bool) (unread []string) {
	for settings.Kind() == reflect.Slice || settings.Kind() == reflect.Map {
		settings = settings.Elem()
	}
	if settings.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(settings) {
		if !field.IsExported() {
			continue
		}
		if !read[field.Name] {
			unread = append(unread, path+"."+field.Name)
		}
		unread = append(unread, unreadFields(field.Type, path+"."+field.Name, read)...)
	}
	return unread
}
