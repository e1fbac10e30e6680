// Package yamlfile reads and edits the tool's small YAML files, and keeps their comments.
// Each has a version key. Keys match in any letter case, and an unknown one is an error.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"tideline.internal/scripts/internal/files"
)

const version = "1"

// ErrEmpty is a file with nothing in it.
var ErrEmpty = errors.New("the file is empty")

// File is a parsed file.
type File struct {
	Path     string
	document yaml.Node
}

// New returns a file with only a version.
func New(path string) *File {
	f := &File{Path: path, document: yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}}
	Child(f.Root(), "version", yaml.ScalarNode).Value = version
	return f
}

// Read parses a file and checks its version.
func Read(path string) (*File, error) {
	text, err := files.ReadText(path, 4<<20)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("%s: %w", path, ErrEmpty)
	}
	f := &File{Path: path}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&f.document); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(f.document.Content) == 0 || f.Root().Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s: want YAML keys, starting with `version: %s`", path, version)
	}
	var second any
	if err := decoder.Decode(&second); second != nil || err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: want one YAML document, but there is more after the first", path)
	}
	lowerKeys(f.Root())
	if got := Child(f.Root(), "version", yaml.ScalarNode).Value; got != version {
		return nil, fmt.Errorf("%s: version is %q; this tool reads version %s", path, got, version)
	}
	return f, nil
}

func lowerKeys(node *yaml.Node) {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			child.Value = strings.ToLower(child.Value)
		}
		lowerKeys(child)
	}
}

// Root returns the top mapping.
func (f *File) Root() *yaml.Node { return f.document.Content[0] }

// Decode fills the struct that target points at.
func (f *File) Decode(target any) error {
	err := checkKeys(f.Root(), reflect.TypeOf(target).Elem(), "version")
	if err == nil {
		err = f.Root().Decode(target)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	return nil
}

func checkKeys(node *yaml.Node, kind reflect.Type, known ...string) (err error) {
	switch {
	case kind.Kind() == reflect.Slice:
		for _, item := range node.Content {
			err = errors.Join(err, checkKeys(item, kind.Elem()))
		}
	case kind.Kind() == reflect.Struct && node.Kind == yaml.MappingNode:
		types := map[string]reflect.Type{}
		for field := range kind.Fields() {
			known, types[field.Tag.Get("yaml")] = append(known, field.Tag.Get("yaml")), field.Type
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if key := pair[0]; !slices.Contains(known, key.Value) {
				return fmt.Errorf("line %d: unknown key %q; want %s", key.Line, key.Value, strings.Join(known, ", "))
			} else if types[key.Value] != nil {
				err = errors.Join(err, checkKeys(pair[1], types[key.Value]))
			}
		}
	case kind.Kind() == reflect.Struct:
		return fmt.Errorf("line %d: want keys and values", node.Line)
	}
	return err
}

// Child returns the value of a key in a mapping. If it is absent or null, it is made with the given kind.
func Child(mapping *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			if pair[1].Tag == "!!null" {
				*pair[1] = yaml.Node{Kind: kind}
			}
			return pair[1]
		}
	}
	value := &yaml.Node{Kind: kind}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}

// Set gives a key of a mapping a text value.
func Set(mapping *yaml.Node, key, value string) {
	Child(mapping, key, yaml.ScalarNode).SetString(value)
}

// Text returns the file's content.
func (f *File) Text() (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&f.document), encoder.Close())
	return text.String(), err
}

// Save writes the file.
func (f *File) Save() error {
	text, err := f.Text()
	if err != nil {
		return err
	}
	return files.Write(f.Path, text)
}
