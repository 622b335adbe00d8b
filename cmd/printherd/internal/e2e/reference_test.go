package e2e

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/cli"
	"github.com/printherd/printherd/internal/config"
)

const (
	referencePath          = "../../../../docs/reference.md"
	updateReferenceCommand = "go test ./cmd/printherd/internal/e2e -run Reference -args update"
)

func TestReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	page := &referenceWriter{}
	page.writeLine(
		"# Reference\n\nThis page is generated from the declarations in the code, by `%s`.",
		updateReferenceCommand,
	)
	page.writeLine("\n- [Operations](#operations)\n- [Commands](#commands)\n- [Configuration](#configuration)")
	page.writeOperations(t)
	page.writeLine(
		"\n## Commands\n\nEvery flag is also a variable: `--allow-dir` is `PRINTHERD_ALLOW_DIR`. Every command " +
			"takes `--log-level`.",
	)
	page.writeCommands(cli.NewParser().Model.Node)
	page.writeLine(
		"\n## Configuration\n\nThe keys of `printherd.yaml`. The page of each subject says what they mean.\n\n| " +
			"Key | Type |\n|---|---|",
	)
	page.writeKeys("", reflect.TypeFor[config.Config]())
	if slices.Contains(flag.Args(), "update") {
		if err := os.WriteFile(referencePath, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readText(t, referencePath) != page.String() {
		t.Errorf("docs/reference.md is out of date; run: %s", updateReferenceCommand)
	}
}

type referenceWriter struct{ strings.Builder }

func (r *referenceWriter) writeLine(format string, args ...any) { fmt.Fprintf(r, format+"\n", args...) }

// escapeCell returns text with its Markdown syntax escaped for use in a table cell.
func escapeCell(text string) string {
	return strings.NewReplacer("|", `\|`, "\n", " ", "<", `\<`, "*", `\*`).Replace(text)
}

func (r *referenceWriter) writeOperations(t *testing.T) {
	catalog, err := serveFarm(t, nil, "").operator.FetchCatalog(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	r.writeLine(
		"\n## Operations\n\nEach is an MCP tool, `POST /api/v1/NAME` and `printherd call NAME JSON`. Its class is " +
			"what the [policy](policy.md) decides by.",
	)
	r.writeLine(
		"Unless it is a read, it answers with a request for approval, or with what is listed here under `result`. " +
			"`GET /api/v1` gives the whole schemas.",
	)
	for _, operation := range catalog.Operations {
		var inputSchema, outputSchema jsonschema.Schema
		if err := cmp.Or(
			json.Unmarshal(operation.Input, &inputSchema),
			json.Unmarshal(operation.Output, &outputSchema),
		); err != nil {
			t.Fatal(err)
		}
		r.writeLine("\n### %s\n\nClass `%s`. %s", operation.Name, operation.Class, escapeCell(operation.Description))
		if len(inputSchema.Properties) > 0 {
			r.writeLine("\n| Argument | Type | Meaning |\n|---|---|---|")
			r.writeArguments("", &inputSchema)
		}
		if result := outputSchema.Properties["result"]; result != nil && operation.Class != "read" {
			outputSchema = *result
		}
		if len(outputSchema.Properties) > 0 {
			r.writeLine("\nAnswers with `%s`.", strings.Join(slices.Sorted(maps.Keys(outputSchema.Properties)), "`, `"))
		}
	}
}

func (r *referenceWriter) writeArguments(prefix string, object *jsonschema.Schema) {
	for _, name := range slices.Compact(
		slices.Concat(
			object.Required,
			slices.DeleteFunc(slices.Sorted(maps.Keys(object.Properties)), func(name string) bool {
				return slices.Contains(object.Required, name)
			}),
		),
	) {
		argument := object.Properties[name]
		typeText := describeType(argument)
		if slices.Contains(object.Required, name) {
			typeText += ", required"
		} else if len(argument.Default) > 0 {
			typeText += ", default " + string(argument.Default)
		}
		r.writeLine("| `%s%s` | %s | %s |", prefix, name, escapeCell(typeText), escapeCell(argument.Description))
		r.writeArguments(prefix+name+".", argument)
		if argument.Items != nil {
			r.writeArguments(prefix+name+"[].", argument.Items)
		}
	}
}

func describeType(schema *jsonschema.Schema) string {
	typeText := cmp.Or(schema.Type, strings.Join(schema.Types, " or "), "any")
	switch {
	case len(schema.Enum) > 0:
		return "one of " + strings.ReplaceAll(strings.Trim(fmt.Sprint(schema.Enum), "[]"), " ", ", ")
	case schema.Items != nil:
		return "list of " + describeType(schema.Items)
	case schema.Minimum != nil && schema.Maximum != nil:
		return fmt.Sprintf("%s, %.12g to %.12g", typeText, *schema.Minimum, *schema.Maximum)
	}
	return typeText
}

func (r *referenceWriter) writeCommands(root *kong.Node) {
	for _, command := range root.Leaves(true) {
		r.writeLine("\n### %s\n\n%s", command.FullPath(), escapeCell(command.Help))
		if len(command.Positional)+len(command.Flags) > 0 {
			r.writeLine("\n| Argument or flag | Meaning |\n|---|---|")
		}
		for _, argument := range command.Positional {
			r.writeLine("| `%s` | %s |", argument.Summary(), escapeCell(argument.Help))
		}
		for _, option := range command.Flags {
			usage := "--" + option.Name
			if !option.IsBool() {
				usage += " " + cmp.Or(option.PlaceHolder, strings.ToUpper(option.Name))
			}
			if option.Default != "" {
				option.Help += " Default: " + option.Default + "."
			}
			r.writeLine("| `%s` | %s |", usage, escapeCell(option.Help))
		}
	}
}

func (r *referenceWriter) writeKeys(path string, goType reflect.Type) {
	switch goType.Kind() {
	case reflect.Pointer:
		r.writeKeys(path, goType.Elem())
	case reflect.Slice:
		r.writeKeys(path+"[]", goType.Elem())
	case reflect.Map:
		r.writeKeys(path+".NAME", goType.Elem())
	case reflect.Struct:
		for field := range goType.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			if goType == reflect.TypeFor[config.Printer]() && field.Name == "Settings" {
				r.writeDriverKeys(path)
			} else if field.IsExported() && key != "-" {
				r.writeKeys(strings.Trim(path+"."+key, "."), field.Type)
			}
		}
	default:
		typeDescriptions := map[string]string{
			"Secret":   "text, secret",
			"Duration": "duration, such as 10m",
			"string":   "text",
			"int":      "whole number",
			"float64":  "number",
			"bool":     "true or false",
		}
		r.writeLine(
			"| `%s` | %s |",
			path,
			cmp.Or(typeDescriptions[goType.Name()], typeDescriptions[goType.Kind().String()], goType.Kind().String()),
		)
	}
}

func (r *referenceWriter) writeDriverKeys(path string) {
	goTypes := map[config.SettingType]reflect.Type{
		config.TypeText: reflect.TypeFor[string](), config.TypePath: reflect.TypeFor[string](),
		config.TypeSecret:  reflect.TypeFor[config.Secret](),
		config.TypeInteger: reflect.TypeFor[int](), config.TypeBoolean: reflect.TypeFor[bool](),
	}
	for _, setting := range app.NewDrivers().ListKinds().ListSettings() {
		r.writeKeys(path+"."+setting.Key, goTypes[setting.Type])
	}
}
