package bambu

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/printer"
)

// hmsCommandRefused is the HMS code with which a P1 reports that Developer Mode is off.
const hmsCommandRefused = 0x0500_0500_0001_0007

func isCancelCode(code int64) bool { return code == 0x0300_400C || code == 0x0500_400E }

func isRequestedPauseCode(code int64) bool { return code == 0x0300_8001 || code == 0x0300_8013 }

func isPowerLossCode(code int64) bool { return code == 0x0300_8007 || code == 0x0300_400D }

// isStopCode reports whether code, a print_error, is of the class that ends a job, and not a pause or a notice.
func isStopCode(code int64) bool { return code>>12&0xF == 4 }

func formatHMS(code uint64) string {
	return fmt.Sprintf("%04X_%04X_%04X_%04X", code>>48, code>>32&0xFFFF, code>>16&0xFFFF, code&0xFFFF)
}

// classifier holds the context that determines the meaning of a code.
type classifier struct {
	model Model
	// isDrying is true if any AMS is heating.
	isDrying bool
	// isHalted is true if the printer has paused or failed without a request, and print_error has no specific cause.
	isHalted bool
}

// codeRule maps a set of codes to a fault kind and message. The first matching rule applies.
type codeRule struct {
	// patterns are path.Match patterns for a formatted code, separated by spaces.
	// In "AM", the first two digits match any kind of AMS or dryer.
	patterns string
	kind     printer.FaultKind
	message  string
}

func isAMSModule(module string) bool {
	return slices.Contains([]string{"07", "12", "18", "2A", "2E"}, module)
}

func findRule(code string, tables ...[]codeRule) (codeRule, bool) {
	for _, rule := range slices.Concat(tables...) {
		for pattern := range strings.FieldsSeq(rule.patterns) {
			if strings.HasPrefix(pattern, "AM") && isAMSModule(code[:2]) {
				pattern = code[:2] + pattern[2:]
			}
			isMatch, _ := path.Match(pattern, code) // TestRulePatternsAreWellFormed checks the syntax
			if isMatch {
				return rule, true
			}
		}
	}
	return codeRule{}, false
}

// classifyError returns the fault for value, a print_error or a fail_reason. It returns false for a code that is not a
// fault: 0, a status code, or the echo of a pause or a cancel.
func (c classifier) classifyError(value int64) (printer.Fault, bool) {
	const cloudUnreachableCode = 0x0500_4001
	if value&0xFFFF < 0x4000 || isCancelCode(value) || isRequestedPauseCode(value) || value == cloudUnreachableCode {
		return printer.Fault{}, false
	}
	fault := printer.Fault{Code: fmt.Sprintf("%04X_%04X", value>>16&0xFFFF, value&0xFFFF), Kind: printer.FaultOther}
	rule, found := findRule(fault.Code, c.listHazardRules(), c.listErrorRules(), listStartRefusalRules())
	switch class := value >> 12 & 0xF; {
	case found:
		fault.Kind, fault.Message = rule.kind, rule.message
	case class == 0xC:
		fault.Kind = printer.FaultAdvisory
		fault.Message = "The printer shows a notice."
	case class == 0x8:
		fault.Message = "The printer paused for an error. Its screen has the details."
	default:
		fault.Message = "The printer stopped for an error. Its screen has the details."
	}
	return fault, true
}

// classifyHMS returns the fault for value, an entry of the HMS list. Healthy printers report entries of severity 2 and
// lower, so an entry without a rule is a fault only at severity 1.
func (c classifier) classifyHMS(value uint64) printer.Fault {
	fault := printer.Fault{Code: formatHMS(value), Kind: printer.FaultAdvisory}
	rule, found := findRule(fault.Code, c.listHazardRules(), c.listHMSRules())
	if found {
		fault.Kind, fault.Message = rule.kind, rule.message
		return fault
	}
	fault.Message = "The printer has a notice about its " + getModuleName(fault.Code[:2]) + "."
	if value>>16&0xFFFF == 1 {
		fault.Kind = printer.FaultOther
		fault.Message = "The printer reports a fatal fault of its " + getModuleName(fault.Code[:2]) + "."
	}
	rule, found = findRule(fault.Code, listHaltCauseRules())
	if found {
		fault.Message = rule.message
	}
	if found && c.isHalted {
		fault.Kind = rule.kind
	}
	return fault
}

func getModuleName(module string) string {
	switch {
	case isAMSModule(module):
		return "AMS"
	case module == "03":
		return "motors, fans or sensors"
	case module == "05":
		return "main board"
	case module == "08":
		return "toolhead"
	case module == "0C":
		return "camera"
	case module == "1A":
		return "hotend rack"
	case module == "29":
		return "air purifier"
	}
	return "hardware"
}
