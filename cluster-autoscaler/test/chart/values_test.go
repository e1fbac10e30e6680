package chart

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const referenceHead = `# Chart values

<!-- Generated from charts/cluster-autoscaler/values.yaml: make chart-docs -->

[The chart](chart.md) says how to use these. A value of the wrong type fails the render. Unknown keys are ignored, such as those of
other clouds, ` + "`cloudConfigPath`, `rbac.pspEnabled` and `kubeTargetVersionOverride`" + `. "Templated" values may hold Helm templates.
`

var (
	schemaTypes = map[string]string{"!!str": "string", "!!bool": "boolean", "!!int": "integer", "!!map": "object", "!!seq": "array"}
	typeWords   = map[string]string{"string": "text", "boolean": "bool", "integer": "int", "object": "map", "array": "list"}
)

// comment splits the lines above a key into a section's title, a description and schema keywords.
func comment(key *yaml.Node) (section, description, keywords string) {
	for line := range strings.Lines(key.HeadComment) {
		line = strings.TrimSpace(line)
		if title, ok := strings.CutPrefix(line, "## "); ok {
			section, description = title, ""
		} else if more, ok := strings.CutPrefix(line, "# @schema"); ok {
			keywords += more
		} else {
			description += strings.TrimPrefix(line, "#")
		}
	}
	return section, strings.TrimSpace(description), keywords
}

// describe returns the schema of a map of values, and adds its rows to the page. A key with a
// description is a value, and any other holds more keys.
func describe(t *testing.T, values *yaml.Node, prefix string, page *strings.Builder) map[string]any {
	properties := map[string]any{}
	for i := 0; i < len(values.Content); i += 2 {
		key, value := values.Content[i], values.Content[i+1]
		section, description, keywords := comment(key)
		if section != "" {
			fmt.Fprintf(page, "\n## %s\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n", section)
		}
		if description == "" {
			require.True(t, value.Kind == yaml.MappingNode && len(value.Content) > 0, "%s%s needs a comment", prefix, key.Value)
			properties[key.Value] = describe(t, value, prefix+key.Value+".", page)
			continue
		}
		var schema map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(cmp.Or(keywords, "{}")), &schema), key.Value)
		types, given := schema["type"].([]any)
		if !given {
			types = []any{schemaTypes[value.Tag]}
		}
		var words []string
		for _, name := range types {
			require.Contains(t, typeWords, name, "%s%s needs a type", prefix, key.Value)
			words = append(words, typeWords[name.(string)])
		}
		// Null is how a user takes a default away.
		schema["type"] = append(types, "null")
		properties[key.Value] = schema

		var standard any
		require.NoError(t, value.Decode(&standard))
		text, err := json.Marshal(standard)
		require.NoError(t, err)
		fmt.Fprintf(page, "| `%s%s` | %s | `%s` | %s |\n", prefix, key.Value, strings.Join(words, " or "), text, description)
	}
	return map[string]any{"type": []string{"object", "null"}, "properties": properties}
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	var document yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(read(t, chartDir+"/values.yaml")), &document))
	values := document.Content[0]
	// The parser gives the first section's title to the document.
	values.Content[0].HeadComment = document.HeadComment + "\n" + values.Content[0].HeadComment

	var page strings.Builder
	page.WriteString(referenceHead)
	schema := describe(t, values, "", &page)
	schema["$comment"] = "Generated from values.yaml: make chart-docs"
	encoded, err := json.MarshalIndent(schema, "", "  ")
	require.NoError(t, err)

	for path, want := range map[string]string{chartDir + "/values.schema.json": string(encoded) + "\n", root + "/docs/chart-values.md": page.String()} {
		if os.Getenv("UPDATE_DOCS") != "" {
			require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		}
		require.Equal(t, want, read(t, path), "%s is stale: run make chart-docs", path)
	}
}
