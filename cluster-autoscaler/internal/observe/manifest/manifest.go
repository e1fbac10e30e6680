// Package manifest reads Kubernetes objects from the files that people save and write.
package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

// Limit is the largest file that is read. A List of 5,000 nodes and 150,000 pods has up to 3 GiB.
const Limit = 8 << 30

// Skipped counts the objects that play no part in a decision, by kind.
type Skipped map[string]int

// Note words the counts. It is empty if nothing was skipped.
func (s Skipped) Note(path string) string {
	if len(s) == 0 {
		return ""
	}
	counts := lo.Map(slices.Sorted(maps.Keys(s)), func(kind string, _ int) string { return fmt.Sprintf("%d %s", s[kind], kind) })
	return fmt.Sprintf("%s: skipped %s, which no decision reads", textfile.Name(path), strings.Join(counts, ", "))
}

// Read calls each for the objects of a file: YAML or JSON, single objects or Lists, in any number
// of documents. Its errors name the file and the line.
func Read(path string, skipped Skipped, each func(metav1.Object) error) error {
	return decoder{skipped: skipped, each: each}.read(path)
}

// Parse is Read for a file's text.
func Parse(text []byte, skipped Skipped, each func(metav1.Object) error) error {
	return decoder{skipped: skipped, each: each}.parse(text)
}

type decoder struct {
	// strict is for what people write. What a server wrote may have keys that are newer than this build.
	strict bool
	// namespace, if set, takes the place of the default one.
	namespace string
	skipped   Skipped
	each      func(metav1.Object) error
}

func (d decoder) read(path string) error {
	text, err := textfile.Read(path, Limit)
	if err != nil {
		return err
	}
	if err := d.parse(text); err != nil {
		return fmt.Errorf("%s: %w", textfile.Name(path), err)
	}
	return nil
}

func (d decoder) parse(text []byte) error { return document{text, 1, d}.split() }

func (d decoder) decode(data []byte, meta typeMeta) error {
	if meta.Kind == "" {
		return errors.New("the object has no kind; expected what `kubectl get -o yaml` or `-o json` writes")
	}
	object, namespaced := newObject(meta)
	if object == nil && d.strict && isMistyped(meta) {
		return fmt.Errorf("%s has no kind %q; correct apiVersion or kind", meta.APIVersion, meta.Kind)
	} else if object == nil {
		d.skipped[meta.Kind]++
		return nil
	}
	if err := json.Unmarshal(data, object); err != nil {
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("%s %s: %s must be of type %s, and is a %s", meta.Kind, object.GetName(), mismatch.Field, mismatch.Type, mismatch.Value)
		}
		return fmt.Errorf("%s %s: %w", meta.Kind, object.GetName(), err)
	}
	if d.strict {
		if key := unknownKey(data, meta); key != "" {
			return fmt.Errorf("%s %s: unknown key %s; correct it or leave it out", meta.Kind, object.GetName(), key)
		}
	}
	if object.GetName() == "" {
		if object.SetName(strings.TrimSuffix(object.GetGenerateName(), "-")); object.GetName() == "" {
			return fmt.Errorf("the %s has no metadata.name", meta.Kind)
		}
	}
	if !namespaced {
		object.SetNamespace("")
	} else if object.GetNamespace() == "" {
		object.SetNamespace(cmp.Or(d.namespace, metav1.NamespaceDefault))
	}
	return d.each(object)
}

func newObject(meta typeMeta) (object metav1.Object, namespaced bool) {
	is := func(group, kind string) bool {
		written, _, grouped := strings.Cut(meta.APIVersion, "/")
		// Other API groups have kinds of the same names.
		return strings.EqualFold(meta.Kind, kind) && (!grouped || strings.EqualFold(written, group))
	}
	// A view holds none of these, but they decide what a manifest turns into.
	switch {
	case is(appsv1.GroupName, "Deployment"):
		return &appsv1.Deployment{}, true
	case is(batchv1.GroupName, "CronJob"):
		return &batchv1.CronJob{}, true
	case is(autoscalingv1.GroupName, "HorizontalPodAutoscaler") && strings.EqualFold(path.Base(meta.APIVersion), "v1"):
		return &autoscalingv1.HorizontalPodAutoscaler{}, true
	case is(autoscalingv2.GroupName, "HorizontalPodAutoscaler"):
		return &autoscalingv2.HorizontalPodAutoscaler{}, true
	case is(schedulingv1.GroupName, "PriorityClass"):
		return &schedulingv1.PriorityClass{}, false
	case is(resourcev1.GroupName, "ResourceClaimTemplate"):
		return &resourcev1.ResourceClaimTemplate{}, true
	}
	for _, kind := range cluster.Kinds {
		if is(kind.Group, kind.Name()) {
			return kind.New(), !kind.ClusterScoped
		}
	}
	return nil, false
}

// document is a file or a part of one.
type document struct {
	text []byte
	line int
	decoder
}

// jsonStart tells JSON from YAML's flow style, whose keys are not quoted.
var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?(\{\s*["}]|\])`)

// split cuts a file into objects. A large cluster is one List of gigabytes, which apimachinery would copy and then
// hold as a tree. So apimachinery only separates documents. json.go and yaml.go read a List item by item, in
// place, which also gives each error a line number.
func (d document) split() error {
	switch single := !bytes.Contains(d.text, []byte("\n---")); {
	case len(bytes.TrimSpace(d.text)) == 0:
		return errors.New("the file is empty")
	case single && jsonStart.Match(d.text):
		return d.readJSON()
	case single:
		return d.readYAML()
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(d.text)))
	for ; ; d.line = d.lineAt(len(d.text)) + 1 {
		var err error
		if d.text, err = documents.Read(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("line %d: in the document that starts here: %w", d.line, err)
		}
		if err := d.readYAML(); err != nil {
			return err
		}
	}
}

func (d document) lineAt(offset int) int { return d.line + bytes.Count(d.text[:offset], []byte("\n")) }
