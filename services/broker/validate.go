package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

const (
	maxArgumentBytes    = 2 << 20
	maxListedViolations = 8
)

// validator checks one operation's arguments.
type validator struct{ schema *jsonschema.Schema }

func newValidator(raw wire.RawJSON) (*validator, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err != nil {
		return nil, fmt.Errorf("input_schema: %w", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	// With no loaders, a $ref cannot read a file or a URL.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	const location = "urn:printherd:input"
	if err := compiler.AddResource(location, document); err != nil {
		return nil, fmt.Errorf("input_schema: %w", err)
	}
	schema, err := compiler.Compile(location)
	if err != nil {
		return nil, fmt.Errorf("input_schema: %w", err)
	}
	return &validator{schema}, nil
}

// validateArguments returns raw in canonical form: defaults filled in, names sorted and 15.0 written as 15.
func (v *validator) validateArguments(raw wire.RawJSON) (args wire.RawJSON, printerID string, err error) {
	if len(raw) > maxArgumentBytes {
		return nil, "", errcode.Errorf(
			errcode.TooLarge,
			"arguments size of %d bytes exceeds the limit of %d MiB; upload files with PUT /api/v1/files/NAME",
			len(raw),
			maxArgumentBytes>>20,
		)
	}
	var members map[string]any
	if len(raw) > 0 {
		if err := wire.Unmarshal(raw, &members); err != nil {
			return nil, "", errcode.Errorf(
				errcode.InvalidInput,
				"Invalid input: the arguments must be a single JSON object: %v",
				err,
			)
		}
	}
	if members == nil {
		members = map[string]any{}
	}
	printerID, _ = members["printer"].(string)
	if validationErr, isInvalid := errors.AsType[*jsonschema.ValidationError](v.schema.Validate(members)); isInvalid {
		violations := v.describeViolations(validationErr)
		slices.Sort(violations)
		if omittedCount := len(violations) - maxListedViolations; omittedCount > 0 {
			violations = append(violations[:maxListedViolations], fmt.Sprintf("and %d more", omittedCount))
		}
		return nil, printerID, errcode.Errorf(errcode.InvalidInput, "Invalid input: %s", strings.Join(violations, "; "))
	}
	fillDefaults(v.schema, members)
	// Every number is a float64 at this point, and an integer value is encoded without a fraction.
	args, err = wire.Marshal(members)
	return args, printerID, err
}

func fillDefaults(schema *jsonschema.Schema, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, property := range schema.Properties {
			if member, isPresent := value[name]; isPresent {
				fillDefaults(property, member)
			} else if property.Default != nil {
				encoded, _ := json.Marshal(*property.Default)
				value[name] = wire.RawJSON(encoded)
			}
		}
	case []any:
		for _, item := range value {
			if schema.Items2020 != nil {
				fillDefaults(schema.Items2020, item)
			}
		}
	}
}

// describeViolations returns a description of each violation in validationErr with the argument's full path, including
// the index of a list item.
func (v *validator) describeViolations(validationErr *jsonschema.ValidationError) []string {
	causes := validationErr.Causes
	if _, isAnyOf := validationErr.ErrorKind.(*kind.AnyOf); isAnyOf && len(causes) == 2 {
		// The second alternative of a nullable argument only reports that the value is not null.
		causes = causes[:1]
	} else if isAnyOf {
		return []string{formatArgumentPath(validationErr.InstanceLocation) + " has the wrong type"}
	}
	var violations []string
	for _, cause := range causes {
		violations = append(violations, v.describeViolations(cause)...)
	}
	if len(causes) > 0 {
		return violations
	}
	path := formatArgumentPath(validationErr.InstanceLocation)
	formatMemberPath := func(name string) string {
		return formatArgumentPath(append(slices.Clone(validationErr.InstanceLocation), name))
	}
	switch errorKind := validationErr.ErrorKind.(type) {
	case *kind.Required:
		for _, name := range errorKind.Missing {
			violations = append(violations, formatMemberPath(name)+" is required")
		}
	case *kind.AdditionalProperties:
		for _, name := range errorKind.Properties {
			violations = append(
				violations,
				fmt.Sprintf("%.64q is not an argument%s", formatMemberPath(name), v.describeKnownArguments(path)),
			)
		}
	default:
		violations = append(violations, path+" "+describeConstraint(errorKind))
	}
	return violations
}

func describeConstraint(errorKind jsonschema.ErrorKind) string {
	switch errorKind := errorKind.(type) {
	case *kind.Minimum:
		return fmt.Sprintf("must be at least %s, not %s", formatDecimal(errorKind.Want), formatDecimal(errorKind.Got))
	case *kind.Maximum:
		return fmt.Sprintf("must be at most %s, not %s", formatDecimal(errorKind.Want), formatDecimal(errorKind.Got))
	case *kind.Type:
		return fmt.Sprintf("must be of type %s, not %s", strings.Join(errorKind.Want, " or "), errorKind.Got)
	case *kind.MinItems:
		return fmt.Sprintf("must have at least %d items, not %d", errorKind.Want, errorKind.Got)
	case *kind.MaxItems:
		return fmt.Sprintf("must have at most %d items, not %d", errorKind.Want, errorKind.Got)
	case *kind.MaxLength:
		return fmt.Sprintf("must have at most %d characters, not %d", errorKind.Want, errorKind.Got)
	case *kind.Pattern:
		return "must match " + errorKind.Want
	case *kind.Format:
		if errorKind.Want == "date-time" {
			return "must be a time such as 2027-03-05T17:00:00Z"
		}
	}
	return "is invalid: " + errorKind.LocalizedString(message.NewPrinter(language.English))
}

func (v *validator) describeKnownArguments(path string) string {
	if path != "" {
		return ""
	}
	if len(v.schema.Properties) == 0 {
		return " (this operation takes none)"
	}
	return " (the arguments are " + strings.Join(slices.Sorted(maps.Keys(v.schema.Properties)), ", ") + ")"
}

func formatArgumentPath(location []string) string {
	var path strings.Builder
	for _, segment := range location {
		if _, err := strconv.Atoi(segment); err == nil {
			path.WriteString("[" + segment + "]")
		} else {
			path.WriteString("." + segment)
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}

func formatDecimal(number *big.Rat) string {
	value, _ := number.Float64()
	if magnitude := math.Abs(value); magnitude > 1e15 || (magnitude < 1e-6 && magnitude > 0) {
		return strconv.FormatFloat(value, 'g', -1, 64)
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}
