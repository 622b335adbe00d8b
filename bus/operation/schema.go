package operation

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/printherd/printherd/bus/wire"
)

// DeriveSchema returns the JSON Schema of the wire type T, derived from its struct tags:
//
//	json      the name; a field without omitempty or omitzero is required
//	doc       the description, which states the unit
//	min, max  the bounds of a number, or of each number in a list
//	enum      the allowed strings, separated by commas
//	pattern   a regular expression for a string
//	maxlen    the maximum length of a string (by default 4,096 in an input)
//	items     "min,max" entries of a list or map (by default at most 10,000 in an input)
//	default   a JSON value, which the broker fills in when the argument is absent
//	nullable  "true" lets an optional input be null
//
// A required pointer may be null. If isInput is true, the schema rejects unknown properties. An output
// schema does not, so that a client's cached schema stays valid after a field is added.
// It panics on a malformed tag or a type with no JSON form: those are programming errors.
func DeriveSchema[T any](isInput bool) *jsonschema.Schema {
	return deriveTypeSchema(reflect.TypeFor[T](), "", isInput)
}

func deriveTypeSchema(t reflect.Type, tag reflect.StructTag, isInput bool) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[[]byte]():
		return &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}
	case reflect.TypeFor[wire.RawJSON]():
		return &jsonschema.Schema{Type: "object"}
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return deriveTypeSchema(t.Elem(), tag, isInput)
	case kind == reflect.Interface:
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}}}
	case kind == reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case kind == reflect.String:
		return deriveStringSchema(tag, isInput)
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return &jsonschema.Schema{
			Type:    "integer",
			Minimum: parseNumberTag(tag, "min"),
			Maximum: parseNumberTag(tag, "max"),
		}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return &jsonschema.Schema{
			Type:    "number",
			Minimum: parseNumberTag(tag, "min"),
			Maximum: parseNumberTag(tag, "max"),
		}
	case kind == reflect.Array:
		return &jsonschema.Schema{
			Type:     "array",
			Items:    deriveTypeSchema(t.Elem(), tag, isInput),
			MinItems: new(t.Len()),
			MaxItems: new(t.Len()),
		}
	case kind == reflect.Slice:
		minCount, maxCount := parseItemsTag(tag, isInput)
		return &jsonschema.Schema{
			Type:     "array",
			Items:    deriveTypeSchema(t.Elem(), tag, isInput),
			MinItems: minCount,
			MaxItems: maxCount,
		}
	case kind == reflect.Map:
		minCount, maxCount := parseItemsTag(tag, isInput)
		return &jsonschema.Schema{
			Type:                 "object",
			AdditionalProperties: deriveTypeSchema(t.Elem(), tag, isInput),
			MinProperties:        minCount,
			MaxProperties:        maxCount,
		}
	case kind == reflect.Struct:
		object := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
		if isInput {
			object.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
		}
		addFields(object, t, isInput, false)
		return object
	}
	panic(fmt.Sprintf("operation: type %s has no JSON schema", t))
}

func addFields(object *jsonschema.Schema, t reflect.Type, isInput, areAllOptional bool) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		isPointer := field.Type.Kind() == reflect.Pointer
		switch {
		case field.Anonymous && name == "" && isPointer:
			addFields(object, field.Type.Elem(), isInput, true)
			continue
		case field.Anonymous && name == "":
			addFields(object, field.Type, isInput, areAllOptional)
			continue
		case !field.IsExported() || name == "-":
			continue
		case name == "":
			panic(fmt.Sprintf("operation: field %s.%s has no name in its json tag", t, field.Name))
		}
		isOptional := strings.Contains(options, "omit")
		property := deriveTypeSchema(field.Type, field.Tag, isInput)
		if (isPointer && !isOptional) || field.Tag.Get("nullable") == "true" {
			property = &jsonschema.Schema{AnyOf: []*jsonschema.Schema{property, {Type: "null"}}}
		}
		property.Description = field.Tag.Get("doc")
		if value := field.Tag.Get("default"); value != "" {
			property.Default = []byte(value)
			if !wire.RawJSON(value).IsValid() {
				property.Default = []byte(strconv.Quote(value))
			}
		}
		if _, isDuplicate := object.Properties[name]; isDuplicate {
			panic(fmt.Sprintf("operation: type %s has two fields named %s", t, name))
		}
		object.Properties[name] = property
		object.PropertyOrder = append(object.PropertyOrder, name)
		if !isOptional && !areAllOptional && property.Default == nil {
			object.Required = append(object.Required, name)
		}
	}
}

func deriveStringSchema(tag reflect.StructTag, isInput bool) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string", Pattern: tag.Get("pattern")}
	if values := tag.Get("enum"); values != "" {
		for value := range strings.SplitSeq(values, ",") {
			schema.Enum = append(schema.Enum, value)
		}
	} else if limit := parseNumberTag(tag, "maxlen"); limit != nil {
		schema.MaxLength = new(int(*limit))
	} else if isInput {
		schema.MaxLength = new(4096)
	}
	return schema
}

func parseNumberTag(tag reflect.StructTag, key string) *float64 {
	text, hasTag := tag.Lookup(key)
	if !hasTag {
		return nil
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic(fmt.Sprintf("operation: tag %s: expected a number, actual %q: %v", key, text, err))
	}
	return &number
}

func parseItemsTag(tag reflect.StructTag, isInput bool) (minCount, maxCount *int) {
	text, hasTag := tag.Lookup("items")
	if !hasTag {
		if isInput {
			return nil, new(10_000)
		}
		return nil, nil
	}
	minCount, maxCount = new(0), new(0)
	if _, err := fmt.Sscanf(text, "%d,%d", minCount, maxCount); err != nil {
		panic(fmt.Sprintf("operation: tag items: expected MIN,MAX, actual %q: %v", text, err))
	}
	if *minCount == 0 {
		minCount = nil
	}
	return minCount, maxCount
}
