package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// A dump of a large cluster is one List of gigabytes, which no YAML parser can hold as a tree.
// So files are cut into single objects first. That also gives each error a line.

// piece is one object as JSON, with the line on which it starts.
type piece struct {
	data []byte
	line int
	// list is the type of the List that held it, which its items may leave out.
	list typeMeta
}

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }

func split(text []byte, each func(piece) error) error {
	if trimmed := bytes.TrimLeft(text, " \t\n"); jsonStart.Match(trimmed[:min(len(trimmed), 4096)]) && !bytes.Contains(text, []byte("\n---")) {
		return splitJSON(text, each)
	}
	return splitYAML(text, each)
}

// jsonStart tells JSON from YAML's flow style, whose keys are not quoted.
var jsonStart = regexp.MustCompile(`^(\[\s*)?(\{\s*["}]|\])`)

// lines counts lines up to offsets that only grow.
type lines struct {
	text         []byte
	offset, seen int
}

func (l *lines) at(offset int) int {
	offset = min(max(offset, l.offset), len(l.text))
	l.seen += bytes.Count(l.text[l.offset:offset], []byte("\n"))
	l.offset = offset
	return l.seen + 1
}

// next returns the line of the first value at or after the offset.
func (l *lines) next(offset int64) int {
	return l.at(len(l.text) - len(bytes.TrimLeft(l.text[offset:], " \t\n,")))
}

func splitJSON(text []byte, each func(piece) error) error {
	s := &jsonSplitter{decoder: json.NewDecoder(bytes.NewReader(text)), lines: lines{text: text}, each: each}
	for {
		start := s.decoder.InputOffset()
		line := s.lines.next(start)
		token, err := s.decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case token == json.Delim('['):
			err = s.items(each)
		case token == json.Delim('{'):
			err = s.object(start, line)
		default:
			return &lineError{line, errors.New("expected a Kubernetes object")}
		}
		if _, located := errors.AsType[*lineError](err); located {
			return err
		} else if err != nil {
			return syntaxError(text, start, err)
		}
	}
}

// syntaxError reads the broken value again in one go: only then is the error's offset exact.
func syntaxError(text []byte, start int64, err error) error {
	offset := len(text)
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[start:], new(struct{}))); ok {
		offset, err = int(start+syntax.Offset), syntax
	}
	return &lineError{(&lines{text: text}).at(offset - 1), fmt.Errorf("not valid JSON: %w", err)}
}

type jsonSplitter struct {
	decoder *json.Decoder
	lines   lines
	each    func(piece) error
}

func (s *jsonSplitter) object(start int64, line int) error {
	var meta typeMeta
	var untyped []piece
	isList := false
	for s.decoder.More() {
		key, err := s.decoder.Token()
		if err != nil {
			return err
		}
		switch name, _ := key.(string); strings.ToLower(name) {
		case "kind":
			err = s.decoder.Decode(&meta.Kind)
		case "apiversion":
			err = s.decoder.Decode(&meta.APIVersion)
		case "items":
			var open json.Token
			if open, err = s.decoder.Token(); open == json.Delim('[') {
				err = s.items(func(item piece) error {
					// With sorted keys, the List's kind comes after the items that depend on it.
					if item.list = meta; meta.Kind == "" && !hasKind(item.data) {
						untyped = append(untyped, item)
						return nil
					}
					return s.each(item)
				})
			} else if err == nil && open != nil {
				return &lineError{line, errors.New("items must be a list")}
			}
			isList = true
		default:
			err = s.decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	if _, err := s.decoder.Token(); err != nil {
		return err
	}
	for _, item := range untyped {
		item.list = meta
		if err := s.each(item); err != nil {
			return err
		}
	}
	if isList {
		return nil
	}
	return s.each(piece{data: s.lines.text[start:s.decoder.InputOffset()], line: line})
}

func hasKind(data []byte) bool {
	var meta typeMeta
	return json.Unmarshal(data, &meta) == nil && meta.Kind != ""
}

func (s *jsonSplitter) items(each func(piece) error) error {
	for s.decoder.More() {
		item := piece{line: s.lines.next(s.decoder.InputOffset())}
		if err := s.decoder.Decode((*json.RawMessage)(&item.data)); err != nil {
			return err
		}
		if err := each(item); err != nil {
			return err
		}
	}
	_, err := s.decoder.Token()
	return err
}

// span is some whole lines of a file.
type span struct {
	text []byte
	line int
}

// cut divides a span before each line for which starts is true.
func (s span) cut(starts func(line []byte) bool) (parts []span) {
	from, offset, number := 0, 0, s.line
	first := s.line
	for line := range bytes.Lines(s.text) {
		if offset > from && starts(line) {
			parts, from, first = append(parts, span{s.text[from:offset], first}), offset, number
		}
		offset, number = offset+len(line), number+1
	}
	return append(parts, span{s.text[from:], first})
}

var yamlLine = regexp.MustCompile(`^yaml: line (\d+): `)

func (s span) toJSON() ([]byte, error) {
	data, err := yaml.YAMLToJSON(s.text)
	if err == nil {
		return data, nil
	}
	line, message := s.line, strings.TrimPrefix(err.Error(), "yaml: ")
	if match := yamlLine.FindStringSubmatch(err.Error()); match != nil {
		within, _ := strconv.Atoi(match[1])
		line, message = s.line+within-1, err.Error()[len(match[0]):]
	}
	return nil, &lineError{line, errors.New("not valid YAML: " + message)}
}

func hasMarker(line []byte, marker string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(marker))
	return ok && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\n' || rest[0] == '\t')
}

// smallDocument is the size up to which a List that cannot be cut up is parsed whole.
const smallDocument = 16 << 20

func splitYAML(text []byte, each func(piece) error) error {
	for _, document := range (span{text, 1}).cut(func(line []byte) bool { return hasMarker(line, "---") }) {
		// An anchor may be used by another item than its own.
		if len(document.text) > smallDocument || !bytes.Contains(document.text, []byte(" &")) {
			if done, err := splitYAMLList(document, each); err != nil {
				return err
			} else if done {
				continue
			}
		}
		data, err := document.toJSON()
		if err != nil {
			return err
		}
		if string(data) == "null" {
			continue
		}
		for line := range bytes.Lines(document.text) {
			if trimmed := bytes.TrimSpace(line); len(trimmed) > 0 && trimmed[0] != '#' && !hasMarker(line, "---") {
				break
			}
			document.line++
		}
		err = splitJSON(data, func(p piece) error {
			p.line = document.line
			return each(p)
		})
		if located, ok := errors.AsType[*lineError](err); ok {
			return &lineError{document.line, located.err}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// splitYAMLList handles a List as kubectl writes it, with each item's dash in the first column.
func splitYAMLList(document span, each func(piece) error) (done bool, _ error) {
	var head []byte
	var items []span
	inItems := false
	for _, part := range document.cut(func(line []byte) bool { return !strings.ContainsRune(" \t\n#", rune(line[0])) }) {
		if inItems && hasMarker(part.text, "-") {
			items = append(items, part)
			continue
		}
		inItems = bytes.HasPrefix(part.text, []byte("items:\n"))
		head = append(head, part.text...)
	}
	var list typeMeta
	if len(items) == 0 || yaml.Unmarshal(head, &list) != nil {
		return false, nil
	}
	for _, item := range items {
		data, err := item.toJSON()
		if err == nil {
			err = each(piece{data: bytes.TrimSuffix(bytes.TrimPrefix(data, []byte("[")), []byte("]")), line: item.line, list: list})
		}
		if err != nil {
			return true, err
		}
	}
	return true, nil
}
