package chart

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/test/prerequisite"
)

const (
	root     = "../../.."
	chartDir = root + "/charts/cluster-autoscaler"
	examples = root + "/examples/chart"

	// least is the least that renders.
	least = "{image: {repository: registry.example/tideline}, autoscalingGroups: [{name: web, minSize: 0, maxSize: 5}]}"
)

// touchChart opens what Helm will read, so that Go's test cache notices a change to it.
var touchChart = sync.OnceValue(func() error {
	return filepath.WalkDir(chartDir, func(path string, _ fs.DirEntry, err error) error {
		_, statErr := os.Stat(path)
		return errors.Join(err, statErr)
	})
})

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// helm runs Helm, with no cluster, on each text as a values file.
func helm(t *testing.T, args []string, values ...string) (string, error) {
	t.Helper()
	prerequisite.Require(t, os.Getenv("HELM") != "", "HELM does not name a Helm binary: run make test-chart")
	require.NoError(t, touchChart())
	for _, text := range values {
		file := filepath.Join(t.TempDir(), "values.yaml")
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		args = append(args, "--values", file)
	}
	var problems strings.Builder
	command := exec.CommandContext(t.Context(), os.Getenv("HELM"), append(args, "--namespace", "scaling")...)
	command.Env, command.Stderr = []string{"HOME=" + t.TempDir()}, &problems
	output, err := command.Output()
	if err != nil {
		return "", errors.New(err.Error() + ": " + problems.String() + string(output))
	}
	return string(output), nil
}

// release holds each rendered object's YAML under "KIND/NAME", and under "KIND" for the last.
type release struct {
	t       *testing.T
	names   []string
	objects map[string]string
}

// render renders the release "ca" from the least values and then these.
func render(t *testing.T, values ...string) release {
	t.Helper()
	return renderChart(t, "ca", chartDir, append([]string{least}, values...)...)
}

func renderChart(t *testing.T, name, dir string, values ...string) release {
	t.Helper()
	output, err := helm(t, []string{"template", name, dir}, values...)
	require.NoError(t, err)
	r := release{t: t, objects: map[string]string{}}
	for document := range strings.SplitSeq("\n"+output, "\n---\n") {
		var object unstructured.Unstructured
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), &object.Object), document)
		if kind := object.GetKind(); kind != "" {
			r.names = append(r.names, kind+"/"+object.GetName())
			r.objects[kind], r.objects[kind+"/"+object.GetName()] = document, document
		}
	}
	return r
}

// get decodes an object, and fails on a field that its type lacks.
func get[T any](r release, key string) (object T) {
	r.t.Helper()
	require.Contains(r.t, r.objects, key)
	encoded, err := yaml.YAMLToJSON([]byte(r.objects[key]))
	require.NoError(r.t, err)
	// Unlike the YAML library, and like the API server, this takes no number for a string.
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	require.NoError(r.t, decoder.Decode(&object), r.objects[key])
	return object
}

// assertField compares a part of an object with YAML text.
func (r release) assertField(key, path, want string) {
	r.t.Helper()
	value, _, err := unstructured.NestedFieldNoCopy(get[map[string]any](r, key), strings.Split(path, ".")...)
	require.NoError(r.t, err)
	text, err := yaml.Marshal(value)
	require.NoError(r.t, err)
	assert.YAMLEq(r.t, want, string(text), "%s of %s", path, key)
}

func (r release) pod() corev1.PodTemplateSpec {
	r.t.Helper()
	return get[appsv1.Deployment](r, "Deployment").Spec.Template
}

func (r release) container() corev1.Container {
	r.t.Helper()
	containers := r.pod().Spec.Containers
	require.Len(r.t, containers, 1)
	return containers[0]
}

// variables gives a reference as "SECRET/KEY", with a "?" if it is optional.
func variables(t *testing.T, container corev1.Container) map[string]string {
	found := map[string]string{}
	for _, variable := range container.Env {
		require.NotContains(t, found, variable.Name)
		switch from := variable.ValueFrom; {
		case from == nil:
			found[variable.Name] = variable.Value
		case from.FieldRef != nil:
			found[variable.Name] = from.FieldRef.FieldPath
		case from.ConfigMapKeyRef != nil:
			found[variable.Name] = "ConfigMap " + from.ConfigMapKeyRef.Name + "/" + from.ConfigMapKeyRef.Key
		default:
			found[variable.Name] = from.SecretKeyRef.Name + "/" + from.SecretKeyRef.Key
			if from.SecretKeyRef.Optional != nil {
				found[variable.Name] += "?"
			}
		}
	}
	return found
}
