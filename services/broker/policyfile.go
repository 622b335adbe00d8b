package broker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/wire"
)

// DefaultPolicy is the policy of a farm without a policy file.
func DefaultPolicy() access.Policy {
	return access.Policy{
		Classes: map[access.Class]access.Mode{
			access.ClassSlice:   access.ModeAllow,
			access.ClassQueue:   access.ModeAsk,
			access.ClassStart:   access.ModeAsk,
			access.ClassPause:   access.ModeAsk,
			access.ClassCancel:  access.ModeAsk,
			access.ClassProfile: access.ModeAsk,
			access.ClassBuy:     access.ModeOff,
		},
		Printers:           map[string]access.PrinterPolicy{},
		WatchMayStopHazard: true,
	}
}

// LoadPolicy reads the policy file at path, or returns the defaults if path is "". See ParsePolicy.
func LoadPolicy(path string) (access.Policy, []string, error) {
	if path == "" {
		return DefaultPolicy(), nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return access.Policy{}, nil, fmt.Errorf("read the policy file %q: %w", path, err)
	}
	policy, warnings, err := ParsePolicy(data)
	if err != nil {
		return policy, nil, fmt.Errorf("policy %s: %w", path, err)
	}
	return policy, warnings, nil
}

// ParsePolicy parses data. It replaces a malformed entry with its default, and returns a warning that names the entry.
// It returns an error only if data is not a JSON object.
func ParsePolicy(data []byte) (access.Policy, []string, error) {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// Unlike encoding/json, this rejects a duplicate member name, which could override an "off".
	var members map[string]wire.RawJSON
	if err := wire.Unmarshal(data, &members); err != nil || members == nil {
		return access.Policy{}, nil, fmt.Errorf("content is not a single JSON object%s", describeParseError(data, err))
	}
	reader := policyReader{policy: DefaultPolicy()}
	reader.forEachMember("", data, func(key, _ string, value wire.RawJSON) {
		switch strings.ToLower(key) {
		case "classes":
			reader.forEachMember(
				key,
				value,
				func(class, path string, mode wire.RawJSON) { reader.readMode(reader.policy.Classes, class, path, mode) },
			)
		case "printers":
			reader.forEachMember(key, value, reader.readPrinterPolicy)
		case "client_may_approve":
			reader.policy.ClientMayApprove, _ = reader.readFlag(key, value)
		case "watch_may_pause":
			reader.policy.WatchMayPause, _ = reader.readFlag(key, value)
		case "watch_may_stop_hazard":
			flag, isValid := reader.readFlag(key, value)
			reader.policy.WatchMayStopHazard = flag || !isValid
		default:
			reader.addWarning(key, "is not a key of the policy, and is ignored")
		}
	})
	reader.enforcePermissionLimits()
	return reader.policy, reader.warnings, nil
}

func describeParseError(data []byte, err error) string {
	if syntaxErr, isSyntaxError := json.Unmarshal(data, new(any)).(*json.SyntaxError); isSyntaxError { //nolint:errorlint // Unmarshal does not wrap it.
		return fmt.Sprintf(": line %d: %v", 1+bytes.Count(data[:syntaxErr.Offset], []byte("\n")), syntaxErr)
	}
	if err != nil {
		return ": " + err.Error()
	}
	return ""
}

type policyReader struct {
	policy   access.Policy
	warnings []string
}

func (r *policyReader) addWarning(path, problem string) {
	r.warnings = append(r.warnings, fmt.Sprintf("%q %s", path, problem))
}

func (r *policyReader) forEachMember(
	path string,
	object wire.RawJSON,
	visit func(key, path string, value wire.RawJSON),
) {
	var members map[string]wire.RawJSON
	if wire.Unmarshal(object, &members) != nil {
		r.addWarning(path, "is not an object, so the defaults apply")
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		visit(key, path+"."+key, members[key])
	}
}

func (r *policyReader) readMode(modes map[access.Class]access.Mode, name, path string, value wire.RawJSON) {
	var text string
	_ = wire.Unmarshal(value, &text)
	class := access.Class(strings.ToLower(name))
	mode := access.Mode(strings.ToLower(strings.TrimSpace(text)))
	switch _, isKnownClass := r.policy.Classes[class]; {
	case !isKnownClass:
		r.addWarning(
			path,
			"is not a class, and is ignored; the classes are slice, queue, start, pause, cancel, profile and buy",
		)
	case mode != access.ModeAllow && mode != access.ModeAsk && mode != access.ModeOff:
		r.addWarning(path, fmt.Sprintf("is %s, not \"allow\", \"ask\" or \"off\", so the default mode applies", value))
	default:
		modes[class] = mode
	}
}

func (r *policyReader) readFlag(path string, value wire.RawJSON) (flag, isValid bool) {
	if value.Kind() == 'n' || wire.Unmarshal(value, &flag) != nil { // null would decode as false
		r.addWarning(path, fmt.Sprintf("is %s, not true or false, so the default applies", value))
		return false, false
	}
	return flag, true
}

// readOptionalFlag returns value, the flag at path, or nil if it is malformed, so that the farm-wide flag applies.
func (r *policyReader) readOptionalFlag(path string, value wire.RawJSON) *bool {
	flag, isValid := r.readFlag(path, value)
	if !isValid {
		return nil
	}
	return &flag
}

func (r *policyReader) readPrinterPolicy(id, path string, entry wire.RawJSON) {
	printerPolicy := access.PrinterPolicy{Classes: map[access.Class]access.Mode{}}
	r.forEachMember(path, entry, func(key, path string, value wire.RawJSON) {
		switch strings.ToLower(key) {
		case "watch_may_pause":
			printerPolicy.WatchMayPause = r.readOptionalFlag(path, value)
		case "watch_may_stop_hazard":
			printerPolicy.WatchMayStopHazard = r.readOptionalFlag(path, value)
		default:
			r.readMode(printerPolicy.Classes, key, path, value)
		}
	})
	r.policy.Printers[id] = printerPolicy
}

func (r *policyReader) enforcePermissionLimits() {
	if r.policy.Classes[access.ClassStart] == access.ModeAllow {
		r.policy.Classes[access.ClassStart] = access.ModeAsk
		r.addWarning(
			"classes.start",
			"cannot be \"allow\" farm-wide, and is treated as \"ask\"; set \"allow\" per printer",
		)
	}
	for _, id := range slices.Sorted(maps.Keys(r.policy.Printers)) {
		printerModes := r.policy.Printers[id].Classes
		for _, class := range slices.Sorted(maps.Keys(printerModes)) {
			if r.policy.Classes[class] == access.ModeOff && printerModes[class] != access.ModeOff {
				delete(printerModes, class)
				r.addWarning(
					"printers."+id+"."+string(class),
					"cannot enable a class that is off farm-wide, and is ignored",
				)
			}
		}
	}
}
