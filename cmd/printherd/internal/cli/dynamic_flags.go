package cli

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"
)

// flagSpec is a flag that a driver or a simulator declares.
type flagSpec struct {
	name, help, placeholder, defaultValue string
	// mapper is the name of a kong type, such as "path".
	mapper string
}

// declareFlag adds the flag that spec describes to plugins, and returns a pointer to its value. kong reads flags only
// from struct tags, so each flag becomes a struct with one field.
func declareFlag[T any](plugins *kong.Plugins, spec flagSpec) *T {
	var tag strings.Builder
	for key, value := range map[string]string{
		"name":        spec.name,
		"help":        spec.help,
		"placeholder": spec.placeholder,
		"default":     spec.defaultValue,
		"type":        spec.mapper,
	} {
		if value != "" {
			fmt.Fprintf(&tag, "%s:%q ", key, value)
		}
	}
	field := reflect.StructField{Name: "Value", Type: reflect.TypeFor[T](), Tag: reflect.StructTag(tag.String())}
	plugin := reflect.New(reflect.StructOf([]reflect.StructField{field}))
	*plugins = append(*plugins, plugin.Interface())
	return plugin.Elem().Field(0).Addr().Interface().(*T)
}

// flagDeclarer is a command with flags that depend on the list of drivers.
type flagDeclarer interface{ declareFlags() }

// declareDynamicFlags calls declareFlags on each command in the struct grammar, recursively.
func declareDynamicFlags(grammar reflect.Value) {
	for _, field := range reflect.VisibleFields(grammar.Type()) {
		if _, isCommand := field.Tag.Lookup("cmd"); !isCommand {
			continue
		}
		command := grammar.FieldByIndex(field.Index)
		if declarer, isDeclarer := command.Addr().Interface().(flagDeclarer); isDeclarer {
			declarer.declareFlags()
		}
		declareDynamicFlags(command)
	}
}
