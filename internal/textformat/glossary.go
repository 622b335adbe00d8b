package textformat

import (
	"cmp"
	"regexp"
	"strings"
)

// Glossary replaces the operation names in a message with the names of CLI commands or buttons. It substitutes one name
// for another, so the sentence stays grammatical. Quoted text and paths are not modified.
type Glossary struct {
	terms        map[string]string
	tokenPattern *regexp.Regexp
}

// GlossaryTokenPattern matches a quoted string or an identifier. The wall's script also uses it.
const GlossaryTokenPattern = `"(?:[^"\\]|\\.)*"|[\w/-]+(?:\.[\w/-]+)*`

// NewGlossary returns a Glossary. terms maps each operation name to its replacement.
func NewGlossary(terms map[string]string) Glossary {
	return Glossary{terms, regexp.MustCompile(GlossaryTokenPattern)}
}

// ReplaceTerms returns message with each operation name replaced by its term.
func (g Glossary) ReplaceTerms(message string) string {
	if !strings.Contains(message, "_") {
		return message
	}
	return g.tokenPattern.ReplaceAllStringFunc(message, func(token string) string {
		return cmp.Or(g.terms[token], token)
	})
}
