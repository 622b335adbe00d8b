package knowledge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/printherd/printherd/internal/detection/detector"
)

// Entry is one knowledge base article, as text.
type Entry struct {
	Kind, ID, Title string
	Aliases         []string
	MIMEType, Text  string
}

// MatchesName reports whether name matches the entry's ID, title or an alias.
func (e Entry) MatchesName(name string) bool {
	return matchesName(name, e.ID, append([]string{e.Title}, e.Aliases...))
}

// NewYAMLEntry returns an entry with kind, id, title and aliases, whose text is the YAML encoding of value. value must
// be built into the program: an encoding error panics.
func NewYAMLEntry(kind, id, title string, aliases []string, value any) Entry {
	text, err := yaml.Dump(value, yaml.WithLineWidth(-1))
	if err != nil {
		panic(fmt.Sprintf("knowledge: %s %s: %v", kind, id, err))
	}
	return Entry{kind, id, title, aliases, "application/yaml", string(text)}
}

func (f Failure) toEntry() Entry { return NewYAMLEntry("failure", f.ID, f.Name, f.Aliases, f) }

// BuildEntries returns an entry for every item in the base and for each alarm that a failure references.
func (b *Base) BuildEntries() (entries []Entry) {
	for _, f := range b.Filaments {
		entry := NewYAMLEntry("filament", strings.ToLower(f.Name), f.Name+", for "+f.Applications, f.Aliases, f)
		entry.Text = "# nozzle_c and bed_c: least, starting and greatest. The spool's label outranks them.\n" +
			entry.Text
		entries = append(entries, entry)
	}
	for _, p := range b.Printers {
		entries = append(entries, NewYAMLEntry("printer", strings.Join(splitWords(p.Name), "-"), p.Name, p.Aliases, p))
	}
	for _, g := range b.Guides {
		entries = append(entries, NewYAMLEntry("guide", g.ID, g.Name, nil, g))
	}
	failuresByAlarm := map[string][]string{
		string(detector.LeftoverStart): nil,
		string(detector.Smoke):         nil,
		string(detector.Fire):          nil,
	}
	for _, f := range b.Failures {
		entries = append(entries, f.toEntry())
		for _, code := range f.AlarmCodes {
			failuresByAlarm[code] = append(failuresByAlarm[code], f.ID)
		}
	}
	for code, failureIDs := range failuresByAlarm {
		explanation := detector.Explain(detector.Code(code))
		entries = append(entries, NewYAMLEntry("alarm", code, explanation.Summary, nil, map[string]any{
			"summary":      explanation.Summary,
			"likely_cause": explanation.Cause,
			"next_step":    explanation.NextStep,
			"see_failures": failureIDs,
		}))
	}
	slices.SortFunc(
		entries,
		func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID)) },
	)
	return entries
}
