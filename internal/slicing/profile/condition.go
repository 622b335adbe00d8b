package profile

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// evaluateCondition reports whether machine satisfies condition, a compatibility condition such as
//
//	printer_model=~/.*Voron_v2.*/ and nozzle_diameter[0]==0.4 and ! single_extruder_multi_material
//
// As in the slicers, a condition that is empty or cannot be parsed is true.
func evaluateCondition(condition string, machine *preset) bool {
	if len(condition) > 4096 {
		return true
	}
	e := &evaluator{remaining: condition, machine: machine}
	result := e.parseOr()
	return result || e.hasSyntaxError || strings.TrimSpace(e.remaining) != ""
}

type evaluator struct {
	remaining      string
	machine        *preset
	hasSyntaxError bool
}

// consumeToken consumes and returns the first of tokens that is next in the input, or returns "".
func (e *evaluator) consumeToken(tokens ...string) string {
	e.remaining = strings.TrimSpace(e.remaining)
	for _, token := range tokens {
		if remaining, found := strings.CutPrefix(e.remaining, token); found {
			e.remaining = remaining
			return token
		}
	}
	return ""
}

func (e *evaluator) parseOr() bool {
	result := e.parseAnd()
	for e.consumeToken("or", "||") != "" {
		result = e.parseAnd() || result
	}
	return result
}

func (e *evaluator) parseAnd() bool {
	result := e.parseTerm()
	for e.consumeToken("and", "&&") != "" {
		result = e.parseTerm() && result
	}
	return result
}

func (e *evaluator) parseTerm() bool {
	switch e.consumeToken("!", "not ", "(") {
	case "!", "not ":
		return !e.parseTerm()
	case "(":
		result := e.parseOr()
		e.hasSyntaxError = e.consumeToken(")") == "" || e.hasSyntaxError
		return result
	}
	key, _, isIndexed := strings.Cut(e.consumeWord(), "[")
	actual := strings.Join(e.machine.getValue(key).items, ",")
	if isIndexed {
		actual = getFirstItem(actual)
	}
	if key == "num_extruders" {
		actual = strconv.Itoa(1 + strings.Count(strings.Join(e.machine.getValue("nozzle_diameter").items, ","), ","))
	}
	operator := e.consumeToken("=~", "!~", "==", "!=", "<=", ">=", "<", ">")
	if operator == "" {
		return actual == "1"
	}
	var expected string
	if quote := e.consumeToken(`"`, "/"); quote != "" {
		expected, e.remaining, _ = strings.Cut(e.remaining, quote)
	} else {
		expected = e.consumeWord()
	}
	if operator[len(operator)-1] == '~' {
		matched, err := regexp.MatchString("^(?s:"+expected+")$", actual)
		e.hasSyntaxError = e.hasSyntaxError || err != nil
		return matched == (operator == "=~")
	}
	comparison := strings.Compare(actual, expected)
	if a, err := strconv.ParseFloat(actual, 64); err == nil {
		b, _ := strconv.ParseFloat(expected, 64)
		comparison = cmp.Compare(a, b)
	}
	if operator == "!=" {
		return comparison != 0
	}
	return strings.Contains(operator, [...]string{"<", "=", ">"}[comparison+1])
}

func (e *evaluator) consumeWord() string {
	e.consumeToken()
	end := strings.IndexAny(e.remaining+" ", " ()=!<>&|")
	word := e.remaining[:end]
	e.remaining = e.remaining[end:]
	e.hasSyntaxError = e.hasSyntaxError || word == ""
	return word
}
