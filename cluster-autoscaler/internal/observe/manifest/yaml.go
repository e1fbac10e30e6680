package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"sigs.k8s.io/yaml"
)

// smallDocument is the size up to which a List with anchors is parsed whole.
const smallDocument = 16 << 20

var (
	leadingComments = regexp.MustCompile(`^((---)?[ \t\r]*(#.*)?\n)*`)
	yamlErrorPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)
)

func (d document) readYAML() error {
	// apimachinery does not see such a separator, and the parser would silently stop at it.
	if at := bytes.Index(d.text, []byte("\r---")); at >= 0 {
		return fmt.Errorf("line %d: lines end in CR alone; save the file with LF or CRLF", d.lineAt(at))
	}
	var list typeMeta
	rest, parts := d.cutItems()
	// An anchor may be used by another item than its own.
	hasAnchors := len(d.text) <= smallDocument && bytes.Contains(d.text, []byte(" &"))
	if len(parts) == 0 || hasAnchors || yaml.Unmarshal(rest, &list) != nil {
		parts = []document{d}
	}
	for _, part := range parts {
		data, err := yaml.YAMLToJSON(part.text)
		if err != nil {
			// The parser counts lines from the start of the part.
			prefix := yamlErrorPrefix.FindStringSubmatch(err.Error())
			within, _ := strconv.Atoi(prefix[1])
			return fmt.Errorf("line %d: not valid YAML: %s", part.line+max(within-1, 0), err.Error()[len(prefix[0]):])
		}
		if string(data) == "null" {
			continue
		}
		if err := part.checkSeparators(); err != nil {
			return err
		}
		converted := document{data, part.lineAt(len(leadingComments.Find(part.text))), d.decoder}
		if err := converted.readValue(data, list, 0); err != nil {
			return err
		}
	}
	return nil
}

// cutItems cuts a List as kubectl writes it, with each item's dash in the first column.
func (d document) cutItems() (rest []byte, items []document) {
	inItems, inItem, offset, number := false, false, 0, d.line
	for line := range bytes.Lines(d.text) {
		content := bytes.TrimRight(line, "\r\n")
		if inItems && (bytes.HasPrefix(content, []byte("- ")) || string(content) == "-") {
			inItem, items = true, append(items, document{text: d.text[offset:offset], line: number})
		} else if !bytes.ContainsAny(line[:1], " \t\r\n#") {
			inItem, inItems = false, string(content) == "items:"
		}
		if inItem {
			item := &items[len(items)-1]
			item.text = item.text[:len(item.text)+len(line)]
		} else {
			rest = append(rest, line...)
		}
		offset, number = offset+len(line), number+1
	}
	return rest, items
}
