package manifest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

const (
	jsonNode = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}`
	jsonPod  = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}`
	yamlNode = "apiVersion: v1\nkind: Node\nmetadata:\n  name: \"n\"\n"
	yamlPod  = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n"
)

func item(object string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(object), "\n", "\n  ") + "\n"
}

var forms = map[string]string{
	"kubectl's JSON":     `{"apiVersion": "v1", "items": [` + jsonNode + ",\n" + jsonPod + `], "kind": "List"}`,
	"a JSON stream":      jsonNode + "\n" + jsonPod,
	"a JSON array":       "[" + jsonNode + "," + jsonPod + "]",
	"the server's JSON":  `{"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": {"name": "n"}}]} {"kind": "PodList", "items": [{"metadata": {"name": "p"}}]}`,
	"sorted keys":        `{"items": [{"metadata": {"name": "n"}}], "kind": "NodeList"}` + jsonPod,
	"Lists in a List":    `[{"kind": "List", "items": [` + jsonNode + `]}, ` + jsonPod + `, {"kind": "List", "items": null}]`,
	"kubectl's YAML":     "apiVersion: v1\nitems:\n" + item(yamlNode) + "# a note\n" + item(yamlPod) + "kind: List\n",
	"an indented List":   "kind: List\nitems:\n  - " + jsonNode + "\n  - " + jsonPod + "\n",
	"anchors":            "kind: List\nitems:\n- {apiVersion: &v v1, kind: Node, metadata: {name: 'n'}}\n- {apiVersion: *v, kind: Pod, metadata: {name: p}}\n",
	"documents":          "# a note\n---\n" + yamlNode + "--- # next\n---\n" + yamlPod + "---\nkind: List\nitems: []\n",
	"JSON documents":     jsonNode + "\n---\n" + jsonPod,
	"appended Lists":     "items:\n" + item(yamlNode) + "kind: List\nitems:\n" + item(yamlPod) + "kind: List\n",
	"flow style":         "{kind: Node, metadata: {name: 'n'}}\n---\n[{kind: Pod, metadata: {name: p}}]",
	"a typed YAML List":  "items:\n- metadata: {name: 'n'}\nkind: NodeList\n---\n" + yamlPod,
	"CR alone in a List": strings.ReplaceAll("kind: List\nitems:\n"+item(yamlNode)+item(yamlPod), "\n", "\r"),
	"other letter case":  `{"KIND": "node", "Metadata": {"Name": "n"}}` + jsonPod,
}

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	for name, text := range forms {
		for _, ending := range []string{"\n", "\r\n"} {
			var got []string
			require.NoError(t, Parse([]byte(strings.ReplaceAll(text, "\n", ending)), Skipped{}, func(o metav1.Object) error {
				got = append(got, o.GetNamespace()+"/"+o.GetName())
				return nil
			}), name)
			require.Equal(t, []string{"/n", "default/p"}, got, name)
		}
	}
}

func TestUnknownKindsAreCounted(t *testing.T) {
	skipped := Skipped{}
	text := "kind: Secret\n---\nkind: Secret\n---\napiVersion: apps.kruise.io/v1\nkind: StatefulSet\n"
	require.NoError(t, Parse([]byte(text), skipped, nil))
	require.Equal(t, Skipped{"Secret": 2, "StatefulSet": 1}, skipped)
}

func TestErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"": "the file is empty",
		"{\"items\": [\n" + jsonNode + ",\n{\"kind\" \"Pod\"}]}":    "line 3: not valid JSON",
		"{\"items\": [\n" + jsonNode + ",\n":                        "line 2: not valid JSON",
		"[\n" + jsonNode + ",\n\n{\"kind\": \"Pod\", \"spec\": 1}]": "line 4: Pod : spec must be of type",
		yamlNode + "---\nkind: Pod\n\tname: p\n":                    "line 7: not valid YAML",
		"items:\n" + item(yamlNode) + "- kind: Pod\n":               "line 6: the Pod has no metadata.name",
		yamlNode + "---\n# note\nmetadata: {}\n":                    "line 7: the object has no kind",
		"NAME STATUS\nn Ready\n":                                    "line 1: expected a Kubernetes object",
		yamlPod + "spec: {overhead: {cpu: lots}}\n":                 "line 1: Pod p: quantities must match",
		jsonNode + "\n" + jsonPod + "\n}":                           "line 3: not valid JSON",
		yamlNode + "---\n" + yamlPod + "--- " + jsonPod:             "line 6: in the document that starts here: invalid Yaml document separator",
		strings.ReplaceAll(yamlNode+"---\n"+yamlPod, "\n", "\r"):    "line 1: lines end in CR alone",
	} {
		for _, saved := range []string{text, strings.ReplaceAll(text, "\n", "\r\n")} {
			require.ErrorContains(t, Parse([]byte(saved), Skipped{}, func(metav1.Object) error { return nil }), want, saved)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range forms {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		err := Parse(text, Skipped{}, func(object metav1.Object) error {
			require.NotEmpty(t, object.GetName())
			new(cluster.Trimmer).Trim(object)
			return nil
		})
		if err != nil {
			require.Regexp(t, `^(line [1-9]\d*: |the file is empty)`, err.Error())
		}
	})
}
