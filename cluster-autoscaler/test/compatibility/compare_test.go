package compatibility

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// decode reads YAML or JSON.
func decode(t *testing.T, text string) (value map[string]any) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	require.NotEmpty(t, value)
	return value
}

func encode(t *testing.T, value any) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

// lost returns the keys and values of old that today lacks. Maps may gain keys and lists may gain
// items, but the old items keep their order.
func lost(path string, old, today any) (losses []string) {
	switch old := old.(type) {
	case map[string]any:
		if today, ok := today.(map[string]any); ok {
			for _, key := range slices.Sorted(maps.Keys(old)) {
				if value, found := today[key]; found {
					losses = append(losses, lost(path+"."+key, old[key], value)...)
				} else {
					losses = append(losses, fmt.Sprintf("%s.%s is gone", path, key))
				}
			}
			return losses
		}
	case []any:
		if rest, ok := today.([]any); ok {
			for i, item := range old {
				path := fmt.Sprintf("%s[%d]", path, i)
				at := slices.IndexFunc(rest, func(candidate any) bool { return len(lost(path, item, candidate)) == 0 })
				if len(rest) == 0 {
					return append(losses, path+" is gone")
				} else if at < 0 {
					losses, at = append(losses, lost(path, item, rest[0])...), 0
				}
				rest = rest[at+1:]
			}
			return losses
		}
	default:
		if old == today {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s was %v and is %v", path, old, today)}
}

func assertWhole(t *testing.T, what string, old, today any) {
	t.Helper()
	require.NotEmpty(t, old, what)
	if losses := lost(what, old, today); len(losses) > 0 {
		t.Error(strings.Join(losses, "\n"))
	}
}

// keysOf lists each key's path and type, for documents whose values differ from run to run.
func keysOf(path string, value any) (keys []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			keys = append(keys, keysOf(path+"."+key, child)...)
		}
	case []any:
		for _, item := range value {
			keys = append(keys, keysOf(path+"[]", item)...)
		}
	default:
		keys = append(keys, fmt.Sprintf("%s %T", path, value))
	}
	return keys
}

func missingKeys(what string, old, today any) []string {
	present := keysOf(what, today)
	return slices.DeleteFunc(keysOf(what, old), func(key string) bool { return slices.Contains(present, key) })
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)`)

func withoutTimes(t *testing.T, value any) any {
	return decode(t, timestamp.ReplaceAllString(encode(t, value), "TIME"))
}

// withoutProse hides, in place, the sentences that are meant for people and may be reworded.
// Programs read the codes beside them.
func withoutProse(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if text, _ := child.(string); text != "" && (key == "message" || key == "fix") {
				value[key] = "PROSE"
			}
			withoutProse(child)
		}
	case []any:
		for _, item := range value {
			withoutProse(item)
		}
	}
	return value
}

func TestOnlyAdditionsAreAllowed(t *testing.T) {
	old := decode(t, "{a: 1, b: [{c: x}, {c: z}]}")
	for today, want := range map[string][]string{
		"{a: 1, b: [{c: x, new: 1}, {c: new}, {c: z}], new: 1}": nil,
		"{a: 2, b: [{c: x}, {c: z}]}":                           {".a was 1 and is 2"},
		"{b: [{c: x}, {d: z}]}":                                 {".a is gone", ".b[1].c is gone"},
		"{a: 1, b: [{c: z}, {c: x}]}":                           {".b[1] is gone"},
		"{a: 1, b: text}":                                       {".b was [map[c:x] map[c:z]] and is text"},
	} {
		assert.Equal(t, want, lost("", old, decode(t, today)), today)
	}
}
