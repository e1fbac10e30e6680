package azure

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// object is a JSON object with its keys in lower case.
type object map[string]any

func objectOf(raw any) (object, bool) {
	fields, ok := raw.(map[string]any)
	o := make(object, len(fields))
	for key, v := range fields {
		o[strings.ToLower(key)] = v
	}
	return o, ok
}

func (o object) text(key string) string {
	text, _ := o[key].(string)
	return strings.ToLower(text)
}

// decode fills a model from JSON as ARM or az writes it. The SDK cannot read
// the latter, which lifts "properties" into its parent and spells diskSizeGB as diskSizeGb.
func decode(raw any, into reflect.Value, path string) error {
	if raw == nil {
		return nil
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return decode(raw, into.Elem(), path)
	case reflect.Struct:
		return decodeStruct(raw, into, path)
	case reflect.Slice:
		items, ok := raw.([]any)
		if !ok {
			return fmt.Errorf("%s must be a list", path)
		}
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			if err := decode(item, into.Index(i), path); err != nil {
				return err
			}
		}
	case reflect.Map:
		entries, ok := raw.(map[string]any)
		if !ok {
			return fmt.Errorf("%s must be an object", path)
		}
		into.Set(reflect.MakeMap(into.Type()))
		for key, entry := range entries {
			element := reflect.New(into.Type().Elem()).Elem()
			if err := decode(entry, element, path+"."+key); err != nil {
				return err
			}
			into.SetMapIndex(reflect.ValueOf(key), element)
		}
	default:
		return decodeScalar(raw, into, path)
	}
	return nil
}

func decodeStruct(raw any, into reflect.Value, path string) error {
	if at, ok := into.Addr().Interface().(*time.Time); ok {
		*at = arm.ParseTime(fmt.Sprint(raw))
		return nil
	}
	// Later API versions turn some objects, such as scale.autoscale, into lists of them.
	if items, ok := raw.([]any); ok && len(items) > 0 {
		raw = items[0]
	}
	fields, ok := objectOf(raw)
	if !ok {
		return fmt.Errorf("%s must be an object", path)
	}
	for i := range into.NumField() {
		name := into.Type().Field(i).Name
		field, fieldPath := fields[strings.ToLower(name)], strings.TrimPrefix(path+"."+keyOf(name), ".")
		if items, isList := field.([]any); isList && len(items) == 0 {
			continue
		}
		if name == "Properties" && field == nil {
			field, fieldPath = raw, path
		}
		if err := decode(field, into.Field(i), fieldPath); err != nil {
			return err
		}
	}
	return nil
}

func decodeScalar(raw any, into reflect.Value, path string) error {
	var text string
	switch raw.(type) {
	case string, json.Number, bool:
		text = fmt.Sprint(raw)
	default:
		if into.Kind() != reflect.Interface {
			return fmt.Errorf("%s must be a single value", path)
		}
	}
	switch {
	case into.Kind() == reflect.String:
		into.SetString(text)
	case into.Kind() == reflect.Bool:
		into.SetBool(strings.EqualFold(text, "true"))
	case into.CanInt():
		number, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 32)
		if err != nil {
			return fmt.Errorf("%s must be a whole number", path)
		}
		into.SetInt(number)
	case into.CanFloat():
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return fmt.Errorf("%s must be a number", path)
		}
		into.SetFloat(number)
	}
	return nil
}

// keyOf spells a field of the SDK as its JSON key, for messages: SKU is sku, and OSDisk osDisk.
func keyOf(field string) string {
	capitals := len(field) - len(strings.TrimLeftFunc(field, unicode.IsUpper))
	if capitals > 1 && capitals < len(field)-1 {
		capitals--
	}
	return strings.ToLower(field[:capitals]) + field[capitals:]
}
