package check

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
)

// container is the autoscaler's container in a Deployment.
type container struct {
	corev1.Container
	// user is the Deployment's service account, if it names one.
	user string
}

func readContainer(path string) (*container, error) {
	var found *container
	err := manifest.Read(path, manifest.Skipped{}, func(object metav1.Object) error {
		if deployment, ok := object.(*appsv1.Deployment); ok {
			for _, c := range deployment.Spec.Template.Spec.Containers {
				if words := slices.Concat(c.Command, c.Args); found == nil && len(words) > 0 && strings.HasSuffix(words[0], "cluster-autoscaler") {
					found = &container{Container: c}
					if account := deployment.Spec.Template.Spec.ServiceAccountName; account != "" {
						found.user = "system:serviceaccount:" + deployment.Namespace + ":" + account
					}
				}
			}
		}
		return nil
	})
	if err == nil && found == nil {
		err = fmt.Errorf("%s has no Deployment whose command is cluster-autoscaler; save it with: kubectl get deployment NAME -n kube-system -o yaml", path)
	}
	return found, err
}

var variableReference = regexp.MustCompile(`\$\((\w+)\)`)

// flags returns the container's arguments, with variables put in as the kubelet would.
func (c *container) flags(f *findings) (flags []string) {
	for _, variable := range c.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef == nil && os.Getenv(variable.Name) == "" {
			f.note("%s comes from a Secret or ConfigMap, which is not read; export it to have it checked", variable.Name)
		}
	}
	for _, word := range slices.Concat(c.Command, c.Args)[1:] {
		flags = append(flags, variableReference.ReplaceAllStringFunc(word, func(reference string) string {
			if value := c.getenv(reference[2 : len(reference)-1]); value != "" {
				return value
			}
			return reference
		}))
	}
	return flags
}

func (c *container) getenv(name string) string {
	for _, variable := range slices.Backward(c.Env) {
		if variable.Name == name && variable.ValueFrom == nil {
			return variable.Value
		}
	}
	return os.Getenv(name)
}
