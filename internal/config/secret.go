package config

import (
	"fmt"
	"os"
	"strings"
)

// Secret is a credential. It prints and encodes as a mask, so that it cannot reach a log or a result by accident.
type Secret string

const mask = "<secret>"

// Reveal returns the credential in plain text, for the code that transmits it.
func (s Secret) Reveal() string { return string(s) }

func (Secret) String() string { return mask }

// GoString returns mask, so that %#v does not print the credential.
func (Secret) GoString() string { return mask }

// MarshalText returns mask, so that JSON and logs do not contain the credential.
func (Secret) MarshalText() ([]byte, error) { return []byte(mask), nil }

// ResolveSecret returns the secret from inline, the file at filePath or the environment variable variableName, or "" if
// none is set. They are the values of the settings key, key_file and key_env; at most one may be set.
func ResolveSecret(key string, inline Secret, filePath, variableName string) (Secret, error) {
	switch {
	case (inline != "" && filePath+variableName != "") || (filePath != "" && variableName != ""):
		return "", fmt.Errorf("%s: set only one of %[1]s, %[1]s_file and %[1]s_env", key)
	case filePath != "":
		data, err := os.ReadFile(filePath)
		if err != nil {
			return "", fmt.Errorf("%s_file: %w", key, err)
		}
		return Secret(strings.TrimSpace(string(data))), nil
	case variableName != "":
		value := strings.TrimSpace(os.Getenv(variableName))
		if value == "" {
			return "", fmt.Errorf("%s_env: the environment variable %s is not set or is empty", key, variableName)
		}
		return Secret(value), nil
	}
	return inline, nil
}
