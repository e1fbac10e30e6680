package compatibility

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExportedGoNamesKeepTheirTypes(t *testing.T) {
	var names []string
	for _, pkg := range []string{"armsim", "sandbox", "scene"} {
		files, err := filepath.Glob("../" + pkg + "/*.go")
		require.NoError(t, err)
		for _, name := range files {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
			require.NoError(t, err)
			for _, declaration := range exportsOf(file) {
				names = append(names, pkg+": "+hideInternalTypes(file, declaration))
			}
		}
	}
	assertLinesKept(t, "exports.txt", names)
}

func exportsOf(file *ast.File) (exports []string) {
	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			receiver := ""
			if node.Recv != nil {
				receiver = typeOf(node.Recv.List[0].Type) + "."
			}
			if receiver == "" || token.IsExported(strings.TrimPrefix(receiver, "*")) {
				exports = append(exports, receiver+node.Name.Name+" "+typeOf(node.Type))
			}
		case *ast.ValueSpec:
			for _, name := range node.Names {
				exports = append(exports, name.Name)
			}
		case *ast.TypeSpec:
			exports = append(exports, typeAndFields(node)...)
		default:
			return true
		}
		return false
	})
	return exports
}

func typeAndFields(spec *ast.TypeSpec) []string {
	structure, ok := spec.Type.(*ast.StructType)
	if !ok {
		return []string{spec.Name.Name + " " + typeOf(spec.Type)}
	}
	exports := []string{spec.Name.Name + " struct"}
	for _, field := range structure.Fields.List {
		if field.Names == nil {
			exports = append(exports, spec.Name.Name+" embeds "+typeOf(field.Type))
		}
		for _, name := range field.Names {
			exports = append(exports, spec.Name.Name+"."+name.Name+" "+typeOf(field.Type))
		}
	}
	return exports
}

// typeOf leaves out the names of parameters, on which no caller depends.
func typeOf(expression ast.Expr) string {
	ast.Inspect(expression, func(node ast.Node) bool {
		if list, ok := node.(*ast.FieldList); ok {
			var unnamed []*ast.Field
			for _, field := range list.List {
				for range max(len(field.Names), 1) {
					unnamed = append(unnamed, &ast.Field{Type: field.Type})
				}
			}
			list.List = unnamed
		}
		return true
	})
	return types.ExprString(expression)
}

// hideInternalTypes hides the names that no other module can write, and that may therefore change.
func hideInternalTypes(file *ast.File, declaration string) string {
	for _, imported := range file.Imports {
		if importPath := strings.Trim(imported.Path.Value, `"`); strings.Contains(importPath, "/internal/") {
			name := path.Base(importPath)
			if imported.Name != nil {
				name = imported.Name.Name
			}
			declaration = regexp.MustCompile(`\b`+name+`\.\w+`).ReplaceAllString(declaration, "INTERNAL")
		}
	}
	return declaration
}
