package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// sharedJSON is a json.RawMessage without the copy, which is safe since a document never changes.
type sharedJSON []byte

func (s *sharedJSON) UnmarshalJSON(data []byte) error {
	*s = data
	return nil
}

// readJSON reads any number of objects, Lists and arrays.
func (d document) readJSON() error {
	for from := 0; len(bytes.TrimSpace(d.text[from:])) > 0; {
		value := d.text[from:]
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(value, new(sharedJSON))); ok {
			// After a whole value, the offending character is the start of the next.
			if value = value[:syntax.Offset-1]; !json.Valid(value) {
				return fmt.Errorf("line %d: not valid JSON: %w", d.lineAt(from+len(value)), syntax)
			}
		}
		if err := d.readValue(bytes.TrimSpace(value), typeMeta{}, 0); err != nil {
			return err
		}
		from += len(value)
	}
	return nil
}

// readValue takes the type of the List that held the value, which an item may leave out.
func (d document) readValue(data []byte, list typeMeta, depth int) (err error) {
	var value struct {
		typeMeta
		Items []sharedJSON `json:"items"`
	}
	if data[0] == '[' && depth == 0 {
		value.typeMeta, err = list, json.Unmarshal(data, &value.Items)
	} else if err = json.Unmarshal(data, &value); value.Kind == "" {
		value.typeMeta = typeMeta{list.APIVersion, strings.TrimSuffix(list.Kind, "List")}
	}
	if err != nil {
		err = errors.New("expected a Kubernetes object, with apiVersion and kind")
	} else if depth == 0 && value.Items != nil || depth <= 4 && strings.HasSuffix(value.Kind, "List") {
		for _, item := range value.Items {
			if err := d.readValue(item, value.typeMeta, depth+1); err != nil {
				return err
			}
		}
	} else {
		err = d.decode(data, value.typeMeta)
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", d.lineAt(bytes.Index(d.text, data)), err)
	}
	return nil
}
