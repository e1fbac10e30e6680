package compatibility

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/test/prerequisite"
)

const chart = root + "/charts/cluster-autoscaler"

// perRelease matches the lines that are meant to change with each release.
var perRelease = regexp.MustCompile(`(?m)^ *(helm.sh/chart|app.kubernetes.io/version): .*\n`)

func TestChartValuesKeepTheirDefaults(t *testing.T) {
	assertWhole(t, "values", decode(t, read(t, release+"/chart/values.yaml")), decode(t, read(t, chart+"/values.yaml")))
}

func TestChartValuesKeepTheirEffect(t *testing.T) {
	prerequisite.Require(t, os.Getenv("HELM") != "", "HELM does not name a Helm binary: run make test")
	// Go's test cache notices a change only in files that the test itself opens.
	require.NoError(t, os.CopyFS(t.TempDir(), os.DirFS(chart)))
	for _, name := range []string{"changed", "provider-mode"} {
		helm := exec.CommandContext(t.Context(), os.Getenv("HELM"), "template", "tideline", chart, "--namespace=scaling",
			"--values="+release+"/chart/values.yaml", "--values="+release+"/chart/"+name+".yaml")
		helm.Env = []string{"HOME=" + t.TempDir()}
		rendered, err := helm.CombinedOutput()
		require.NoError(t, err, "%s", rendered)

		objects := map[string]any{}
		for _, document := range strings.Split("\n"+perRelease.ReplaceAllString(string(rendered), ""), "\n---\n")[1:] {
			object := unstructured.Unstructured{Object: decode(t, document)}
			// These hold shipped files, which no value changes.
			if object.GetKind() == "CustomResourceDefinition" || strings.HasSuffix(object.GetName(), "dashboard") {
				delete(object.Object, "spec")
				delete(object.Object, "data")
			}
			objects[object.GetKind()+"/"+object.GetName()] = object.Object
		}
		old := decode(t, released(t, "chart/"+name+".rendered.yaml", encode(t, objects)))
		assertWhole(t, name, withSinglePermissions(t, old), withSinglePermissions(t, objects))
	}
}

// withSinglePermissions takes the roles' rules apart, since it does not matter which rule grants what.
func withSinglePermissions(t *testing.T, objects map[string]any) map[string]any {
	for _, object := range objects {
		var role rbacv1.Role
		require.NoError(t, yaml.Unmarshal([]byte(encode(t, object)), &role))
		granted := map[string]any{}
		for _, rule := range role.Rules {
			for _, single := range validation.BreakdownRule(rule) {
				granted[single.String()] = true
			}
		}
		object.(map[string]any)["rules"] = granted
	}
	return objects
}
