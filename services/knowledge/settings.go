package knowledge

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/knowledge"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

const kindSettings = "settings"

// buildSettingsEntries returns entries that render catalog, which overrides are validated against, as JSON, as a
// Markdown reference and as a JSON Schema.
func buildSettingsEntries(catalog *slicersettings.Catalog) []knowledge.Entry {
	var reference strings.Builder
	reference.WriteString("# Slicer settings\n\n| Key | Profile | Default | Meaning |\n|---|---|---|---|\n")
	schema := &jsonschema.Schema{
		Type:        "object",
		Description: "The overrides of a slice, under their main names.",
		Properties:  map[string]*jsonschema.Schema{},
	}
	for _, s := range catalog.Settings {
		fmt.Fprintf(
			&reference,
			"| `%s` | %s | %s | %s |\n",
			s.Key,
			s.Section,
			strings.TrimSpace(s.Default+" "+s.Unit),
			s.Help,
		)
		property := &jsonschema.Schema{
			Type: map[string]string{
				"number":  "number",
				"percent": "number",
				"integer": "integer",
				"switch":  "boolean",
				"choice":  "string",
			}[s.Type],
			Description: s.Help, Minimum: s.Min, Maximum: s.Max, ReadOnly: s.Rule == slicersettings.RuleRead,
		}
		for _, choice := range s.Choices {
			property.Enum = append(property.Enum, choice.Name)
		}
		schema.Properties[s.Key] = property
	}
	catalogJSON, _ := json.Marshal(catalog.Settings) // strings and finite numbers always encode
	return []knowledge.Entry{
		{
			Kind:     kindSettings,
			ID:       "catalog",
			Title:    "Every setting's bounds and edit rule",
			MIMEType: "application/json",
			Text:     string(catalogJSON),
		},
		{
			Kind:     kindSettings,
			ID:       "reference",
			Title:    "Every setting's meaning",
			MIMEType: markdownMIMEType,
			Text:     reference.String(),
		},
		{
			Kind:     kindSettings,
			ID:       "schema",
			Title:    "The JSON Schema of overrides",
			MIMEType: "application/schema+json",
			Text:     string(operation.EncodeSchema(schema)),
		},
	}
}
