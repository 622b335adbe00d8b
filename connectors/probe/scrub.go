package probe

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/connectors/lenientjson"
	"github.com/printherd/printherd/internal/config"
)

var (
	allowedKeyPattern = regexp.MustCompile(
		`^(command|method|jsonrpc|result|status|state|gcode_state|klippy_state|print_type|sequence_id|` +
			`module\.name|product_name|project_name|sw_ver|hw_ver|software_version|moonraker_version|components|` +
			`tray_type|tray_color|tray_sub_brands|cols|ams\.info|nozzle_type|fun|cfg|stat|aux|\w+_bits|fail_reason|wifi_signal|` +
			`homed_axes|toolhead\.extruder|filament_type|filament_color_rgba|result\.objects|objects\..*)$`,
	)
	freeTextKeyPattern = regexp.MustCompile(`^(message|state_message|reason)$`)
	privateKeyPattern  = regexp.MustCompile(
		`(?i)(^|_)(ip|mask|gw|mac|sn|uid|uuid|idx2|token|password|secret|key|pin|access_code|serial_number)$|^(task|subtask|project|profile|design|model|job|user|dev|batch|spool)_id$`,
	)
	shortCodePattern = regexp.MustCompile(`^-?\d{1,6}(\.\d+)?$`)
	locationPattern  = regexp.MustCompile(
		`\S*[/\\@]\S*|\b\d{1,3}(\.\d{1,3}){3}\b|\S*:\S*:\S*|\S+\.(gcode|3mf|local|lan)\b`,
	)
)

// scrubber removes credentials and identifiers from messages. A string is replaced unless its key is on the allowlist
// or it is a short number, so a field that new firmware adds cannot leak. Equal strings get equal placeholders, so that
// a recording can still be replayed.
type scrubber struct {
	serial         string
	secretReplacer *strings.Replacer
	placeholderIDs map[string]int
}

func newScrubber(entry config.Printer) *scrubber {
	var pairs []string
	var privateTexts []string
	for _, secret := range entry.Connection.ListSecrets() {
		privateTexts = append(privateTexts, secret.Value.Reveal())
	}
	host := entry.Address()
	if address, err := url.Parse(host); err == nil && address.Host != "" {
		host = address.Hostname()
	}
	for _, text := range append(privateTexts, entry.VerifiedSerial(), host) {
		if text != "" {
			pairs = append(pairs, text, "removed")
		}
	}
	return &scrubber{
		serial: entry.VerifiedSerial(), secretReplacer: strings.NewReplacer(pairs...), placeholderIDs: map[string]int{},
	}
}

func (s *scrubber) scrubMessage(raw []byte) json.RawMessage {
	scrubbed, err := json.Marshal(s.scrubValue("", "", lenientjson.Parse(raw), 0))
	if err != nil {
		return json.RawMessage(`"a message that is not JSON"`)
	}
	return scrubbed
}

func (s *scrubber) scrubValue(parent, key string, v gjson.Result, depth int) any {
	const maxDepth = 32
	switch {
	case depth > maxDepth:
		return nil
	case v.IsObject():
		object := map[string]any{}
		lenientjson.ForEachMember(v, func(name string, member gjson.Result) {
			// Klipper's limits arrive with its entire configuration. Only the limits are kept.
			if key != "settings" || name == "extruder" || name == "heater_bed" || name == "idle_timeout" {
				object[s.secretReplacer.Replace(name)] = s.scrubValue(key, name, member, depth+1)
			}
		})
		return object
	case v.IsArray():
		items := []any{}
		lenientjson.ForEachItem(
			v,
			func(item gjson.Result) { items = append(items, s.scrubValue(parent, key, item, depth+1)) },
		)
		return items
	case v.Type == gjson.String:
		return s.scrubString(parent, key, v.Str)
	case v.Type == gjson.Number && (privateKeyPattern.MatchString(key) || s.secretReplacer.Replace(v.Raw) != v.Raw):
		return 0
	case v.Type == gjson.Number:
		return json.Number(v.Raw) // 245.0 must not become 245
	}
	return v.Value()
}

func (s *scrubber) scrubString(parent, key, text string) string {
	redacted := s.secretReplacer.Replace(text)
	switch {
	case text == "" || text == "0":
		return text
	case text == s.serial: // the first three characters of a serial number identify the model
		return text[:3] + "000000000000"
	// the console history contains arbitrary user input
	case privateKeyPattern.MatchString(key), parent == "gcode_store":
	case freeTextKeyPattern.MatchString(key):
		return locationPattern.ReplaceAllString(redacted, "removed")
	case allowedKeyPattern.MatchString(key), allowedKeyPattern.MatchString(parent + "." + key):
		return redacted
	case shortCodePattern.MatchString(text) && !strings.Contains(key, "name"):
		return redacted
	}
	if s.placeholderIDs[text] == 0 {
		s.placeholderIDs[text] = len(s.placeholderIDs) + 1
	}
	switch extension := path.Ext(text); {
	case strings.Trim(text, "0123456789") == "":
		return fmt.Sprint(s.placeholderIDs[text])
	case extension == ".gcode" || extension == ".3mf":
		return fmt.Sprintf("text%d%s", s.placeholderIDs[text], extension)
	}
	return fmt.Sprintf("text%d", s.placeholderIDs[text])
}
