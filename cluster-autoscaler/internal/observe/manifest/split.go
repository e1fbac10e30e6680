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

// document is one YAML document, or a whole file of JSON.
type document struct {
	text []byte
	line int
	// each takes one object as JSON.
	each func(data []byte, meta typeMeta) error
}

// jsonStart tells JSON from YAML's flow style, whose keys are not quoted.
var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?(\{\s*["}]|\])`)

// split cuts a file into objects. apimachinery finds the documents, but its decoder would hold each
// as one tree, and a large cluster is one List of gigabytes. So json.go and yaml.go take a List
// item by item, which also gives each error a line.
func split(file io.Reader, each func(data []byte, meta typeMeta) error) error {
	buffered := bufio.NewReader(file)
	documents := utilyaml.NewYAMLReader(buffered)
	for line := 1; ; {
		text, err := documents.Read()
		_, atEnd := buffered.Peek(1)
		d, wholeFile := document{text, line, each}, line == 1 && atEnd != nil
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return fmt.Errorf("line %d: in the document that starts here: %w", line, err)
		case wholeFile && len(bytes.TrimSpace(text)) == 0:
			return errors.New("the file is empty")
		case err != nil:
			return nil
		case wholeFile && jsonStart.Match(text):
			err = d.readJSON()
		default:
			err = d.readYAML()
		}
		if err != nil {
			return err
		}
		line = d.lineAt(len(text)) + 1
	}
}

func (d document) lineAt(offset int) int { return d.line + bytes.Count(d.text[:offset], []byte("\n")) }
