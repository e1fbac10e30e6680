package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// document is a file or a part of one.
type document struct {
	text []byte
	line int
	// each takes one object as JSON.
	each func(data []byte, meta typeMeta) error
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
