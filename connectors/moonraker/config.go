package moonraker

import (
	"cmp"
	"errors"
	"net"
	"strings"

	"github.com/printherd/printherd/internal/config"
)

const defaultPort = "7125"

// Config is the config.Connection of a Klipper printer.
type Config struct {
	URL        string        `yaml:"url,omitempty"`
	APIKey     config.Secret `yaml:"api_key,omitempty"`
	APIKeyFile string        `yaml:"api_key_file,omitempty"`
	APIKeyEnv  string        `yaml:"api_key_env,omitempty"`
	CameraURL  string        `yaml:"camera_url,omitempty"`
	// CAFile is a PEM file of the certificate authorities that are trusted for the printer's certificate.
	CAFile string `yaml:"ca_file,omitempty"`
}

// GetConfig returns the settings of entry, which must be of this driver's kind.
func GetConfig(entry config.Printer) *Config { return entry.Connection.(*Config) }

func newConfigSchema() []config.Setting {
	return []config.Setting{
		{Key: "url", ColumnAliases: []string{"moonraker url", "printer url"}},
		{
			Key: "api_key", Type: config.TypeSecret, Prompt: "API key",
			FlagHelp: "Prompt for Moonraker's API key, or read it from standard input.",
		},
		{
			Key:             "api_key_file",
			Type:            config.TypePath,
			FlagPlaceholder: "FILE",
			FlagHelp:        "The file that contains Moonraker's API key.",
		},
		{Key: "api_key_env", FlagPlaceholder: "NAME", FlagHelp: "The variable that contains Moonraker's API key."},
		{Key: "camera_url"},
		{Key: "ca_file", Type: config.TypePath},
	}
}

func matchValues(values config.SettingValues) config.Confidence {
	address := values[config.AddressKey]
	_, port := config.SplitPort(address)
	if values["url"] != "" || values.HasSecret("api_key") || port != 0 || strings.Contains(address, "/") {
		return config.LikelyMatch
	}
	return config.NoMatch
}

// completeValues moves the address in values to url. It drops a serial, which an inventory lists for printers of every
// kind.
func completeValues(values config.SettingValues) {
	values["url"] = cmp.Or(values["url"], values[config.AddressKey])
	delete(values, config.AddressKey)
	delete(values, "serial")
}

// Normalize implements config.Connection.
func (c *Config) Normalize() error {
	address := config.CollapseSpaces(c.URL)
	hasScheme := strings.Contains(address, "://")
	if !hasScheme {
		address = "http://" + address
	}
	base, isValid := config.ParseHTTPURL(address)
	if !isValid || base.RawQuery != "" {
		return errors.New(
			"url: expected Moonraker's address without a password or query, such as http://192.0.2.14:7125",
		)
	}
	if !hasScheme && base.Port() == "" {
		base.Host = net.JoinHostPort(base.Hostname(), defaultPort)
	}
	base.Host = strings.ToLower(base.Host)
	base.Fragment = ""
	c.URL = strings.TrimRight(base.String(), "/")
	if _, isValid := config.ParseHTTPURL(c.CameraURL); c.CameraURL != "" && !isValid {
		return errors.New(
			"camera_url: expected a snapshot URL without a password, such as http://192.0.2.14/webcam/?action=snapshot",
		)
	}
	if strings.ContainsFunc(c.APIKey.Reveal(), func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New(
			"api_key: value contains a space or a character that is not printable ASCII, such as a curly quote; " +
				"copy it again",
		)
	}
	return nil
}

// Resolve implements config.Connection. File paths are relative to directory.
func (c *Config) Resolve(directory string) (err error) {
	c.APIKeyFile = config.ResolvePath(directory, c.APIKeyFile)
	c.CAFile = config.ResolvePath(directory, c.CAFile)
	c.APIKey, err = config.ResolveSecret("api_key", c.APIKey, c.APIKeyFile, c.APIKeyEnv)
	return err
}

// Address implements config.Connection.
func (c *Config) Address() string { return c.URL }

// VerifiedSerial implements config.Connection. Moonraker authenticates no serial.
func (c *Config) VerifiedSerial() string { return "" }

// GetUniqueSetting implements config.Connection.
func (c *Config) GetUniqueSetting() (key, value string) { return "url", c.URL }

// ListSecrets implements config.Connection.
func (c *Config) ListSecrets() []config.SecretSetting {
	return []config.SecretSetting{{Key: "api_key", Value: c.APIKey, File: c.APIKeyFile}}
}
