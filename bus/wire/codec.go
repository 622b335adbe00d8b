package wire

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
)

// RawJSON is a JSON value that is forwarded without being decoded.
type RawJSON = jsontext.Value

// Marshal returns the JSON of value, a wire type. Invalid UTF-8, which occurs in printer messages and files, is
// replaced instead of rejected.
func Marshal(value any) ([]byte, error) {
	return json.Marshal(
		value,
		jsontext.AllowInvalidUTF8(true),
		json.Deterministic(true),
		jsonv1.OmitEmptyWithLegacySemantics(true),
	)
}

// Unmarshal decodes the JSON in data into value, a wire type. Names are case-sensitive, and unknown ones are ignored.
func Unmarshal(data []byte, value any) error {
	return json.Unmarshal(data, value)
}
