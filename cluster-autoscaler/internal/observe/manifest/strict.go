package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// unknownKey returns, in quotes, the first key that the object's kind does not have in any letter case.
func unknownKey(data []byte, meta typeMeta) string {
	object, _ := newObject(meta)
	// Of these kinds we know only the keys that we read.
	if kind := cluster.KindOf(object); kind != nil && kind.Versions != nil {
		return ""
	}
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	err := strict.Decode(object)
	if err == nil {
		return ""
	}
	key := strings.TrimPrefix(err.Error(), "json: unknown field ")
	// Kubernetes' own decoder knows the path, but also objects to other letter case.
	unknown, _ := kjson.UnmarshalStrict(data, object, kjson.DisallowUnknownFields)
	for _, err := range unknown {
		if field, ok := err.(kjson.FieldError); ok && strings.HasSuffix(field.FieldPath(), "."+strings.Trim(key, `"`)) { //nolint:errorlint // It is not wrapped.
			return strconv.Quote(field.FieldPath())
		}
	}
	return key
}

// isMistyped reports whether the API group is one that only Kubernetes can define, and lacks the kind.
func isMistyped(meta typeMeta) bool {
	group := ""
	if written, _, grouped := strings.Cut(meta.APIVersion, "/"); grouped {
		group = strings.ToLower(written)
	}
	// The group of a custom resource has a dot.
	if meta.APIVersion == "" || strings.Contains(group, ".") && !scheme.Scheme.IsGroupRegistered(group) {
		return false
	}
	for known := range scheme.Scheme.AllKnownTypes() {
		if known.Group == group && strings.EqualFold(known.Kind, meta.Kind) {
			return false
		}
	}
	return true
}

var secondKind = regexp.MustCompile(`line (\d+): key "kind" already set`)

// checkSeparators finds objects that were joined without "---", of which the parser would keep only the last. Other
// repeated keys pass, as they do in Helm.
func (d document) checkSeparators() error {
	if !d.strict {
		return nil
	}
	_, err := yaml.YAMLToJSONStrict(d.text)
	if match := secondKind.FindStringSubmatch(fmt.Sprint(err)); match != nil && !bytes.Contains(d.text, []byte("<<:")) {
		within, _ := strconv.Atoi(match[1])
		return fmt.Errorf(`line %d: a second "kind" in one object; put a line with --- between objects`, d.line+within-1)
	}
	return nil
}
