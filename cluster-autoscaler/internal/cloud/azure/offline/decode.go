package offline

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/go-viper/mapstructure/v2"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// decode fills a model from JSON as ARM or az writes it. The SDK cannot read the latter, which
// lifts "properties" into its parent and spells diskSizeGB as diskSizeGb.
func decode(raw, into any) error {
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{Result: into, WeaklyTypedInput: true, DecodeHook: adapt, MapFieldName: keyOf})
	if err == nil {
		err = decoder.Decode(raw)
	}
	if field, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
		return fmt.Errorf("%s %w", strings.ReplaceAll(field.Name(), "properties.", ""), field.Unwrap())
	}
	return err
}

// adapt prepares each value for mapstructure. Its own weak typing would turn the tag true into "1",
// read "010" as 8, refuse 60.0, and take the text "1,2" for a list of one zone.
func adapt(_, to reflect.Type, raw any) (any, error) {
	items, isList := raw.([]any)
	fields, isObject := raw.(map[string]any)
	switch kind := to.Kind(); {
	case isList && len(items) == 0:
		return nil, nil
	case kind == reflect.Pointer, kind == reflect.Interface, kind == reflect.Slice && isList, kind == reflect.Map && isObject:
		return raw, nil
	case to == reflect.TypeFor[time.Time]():
		return arm.ParseTime(fmt.Sprint(raw)), nil
	case kind == reflect.Struct && isList:
		// Later API versions turn some objects, such as scale.autoscale, into lists of them.
		return adapt(nil, to, items[0])
	case kind == reflect.Struct && isObject:
		if _, nests := to.FieldByName("Properties"); nests && lowerKeys(raw)["properties"] == nil {
			return lo.Assign(fields, map[string]any{"properties": raw}), nil
		}
		return raw, nil
	case kind == reflect.Struct, kind == reflect.Map:
		return nil, errors.New("must be an object")
	case kind == reflect.Slice:
		return nil, errors.New("must be a list")
	case isList || isObject:
		return nil, errors.New("must be a single value")
	case kind == reflect.Bool:
		return strings.EqualFold(fmt.Sprint(raw), "true"), nil
	case reflect.Zero(to).CanFloat():
		number, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(raw)), 64)
		return number, lo.Ternary(err != nil, errors.New("must be a number, such as 0.192"), nil)
	case reflect.Zero(to).CanInt():
		number, err := strconv.ParseInt(strings.TrimSuffix(fmt.Sprint(raw), ".0"), 10, 32)
		return number, lo.Ternary(err != nil, errors.New("must be a whole number"), nil)
	}
	return fmt.Sprint(raw), nil
}

// lowerKeys returns a JSON object with its keys in lower case. Any other value gives an empty one.
func lowerKeys(raw any) map[string]any {
	fields, _ := raw.(map[string]any)
	return lo.MapKeys(fields, func(_ any, key string) string { return strings.ToLower(key) })
}

// keyOf spells a field of the SDK as its JSON key, for messages: SKU is sku, and OSDisk osDisk.
func keyOf(field string) string {
	capitals := len(field) - len(strings.TrimLeftFunc(field, unicode.IsUpper))
	if capitals > 1 && capitals < len(field)-1 {
		capitals--
	}
	return strings.ToLower(field[:capitals]) + field[capitals:]
}
