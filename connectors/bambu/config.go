package bambu

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/config"
)

const defaultMQTTPort = 8883

// Config is the config.Connection of a Bambu Lab printer. A port of 0 selects the default.
type Config struct {
	Host           string        `yaml:"host,omitempty"`
	MQTTPort       int           `yaml:"mqtt_port,omitempty"`
	FTPPort        int           `yaml:"ftp_port,omitempty"`
	CameraPort     int           `yaml:"camera_port,omitempty"`
	Serial         string        `yaml:"serial,omitempty"`
	AccessCode     config.Secret `yaml:"access_code,omitempty"`
	AccessCodeFile string        `yaml:"access_code_file,omitempty"`
	AccessCodeEnv  string        `yaml:"access_code_env,omitempty"`
	CertSHA256     string        `yaml:"cert_sha256,omitempty"`
	// StartFromSDCard refers to a file by its path on the card, for firmware that refuses an ftp:// URL.
	StartFromSDCard bool `yaml:"start_from_sdcard,omitempty"`
	// CAFile is a PEM file of certificate authorities, one of which must have issued the printer's certificate.
	CAFile string `yaml:"ca_file,omitempty"`
}

// GetConfig returns the settings of entry, which must be of this driver's kind.
func GetConfig(entry config.Printer) *Config { return entry.Connection.(*Config) }

func newConfigSchema() []config.Setting {
	return []config.Setting{
		{Key: "host"},
		{Key: "mqtt_port", Type: config.TypeInteger},
		{Key: "ftp_port", Type: config.TypeInteger},
		{Key: "camera_port", Type: config.TypeInteger},
		{
			Key:           "serial",
			ColumnAliases: []string{"serial number", "serial no", "sn"},
			FlagHelp: "A Bambu Lab printer's serial number. Its access code is prompted for, or read from " +
				"standard input.",
		},
		{
			Key:           "access_code",
			Type:          config.TypeSecret,
			ColumnAliases: []string{"lan access code", "lan code"},
			Prompt:        "access code",
		},
		{
			Key:             "access_code_file",
			Type:            config.TypePath,
			FlagPlaceholder: "FILE",
			FlagHelp:        "Store the access code in this file instead.",
		},
		{Key: "access_code_env", FlagPlaceholder: "NAME", FlagHelp: "Read the access code from this variable instead."},
		{Key: "cert_sha256"},
		{Key: "start_from_sdcard", Type: config.TypeBoolean},
		{Key: "ca_file", Type: config.TypePath},
	}
}

// matchValues returns the confidence that values describe a Bambu printer. A serial number gives at most PossibleMatch,
// because inventories list serial numbers for printers of every kind.
func matchValues(values config.SettingValues) config.Confidence {
	_, port := config.SplitPort(values[config.AddressKey])
	switch {
	case values.HasSecret("access_code") || port == defaultMQTTPort:
		return config.CertainMatch
	case values["serial"] != "":
		return config.PossibleMatch
	}
	return config.NoMatch
}

// completeValues moves the port of the address in values to mqtt_port, unless mqtt_port contradicts it.
func completeValues(values config.SettingValues) {
	host, port := config.SplitPort(values[config.AddressKey])
	mqttPort, _ := strconv.Atoi(values["mqtt_port"]) // 0 if unset
	if port != 0 && (mqttPort == 0 || mqttPort == port) {
		values["host"] = host
		values["mqtt_port"] = strconv.Itoa(port)
	}
}

const (
	digits       = "0123456789"
	upperLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func containsOnly(text, alphabet string) bool { return strings.Trim(text, alphabet) == "" }

// isHost reports whether host is an IP address, or a name with at least one letter.
func isHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	const letters = upperLetters + "abcdefghijklmnopqrstuvwxyz"
	return containsOnly(host, letters+digits+"_.-") && strings.ContainsAny(host, letters)
}

// isPlausibleAccessCode reports whether code is free of corruption by editors and spreadsheets: curly quotes,
// separators and dropped leading zeros. Only the printer can reject a well-formed but wrong code.
func isPlausibleAccessCode(code string) bool {
	isInvalid := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`.,+'"`, r) }
	return !strings.ContainsFunc(code, isInvalid) && len(code) <= 32 && (len(code) >= 8 || !containsOnly(code, digits))
}

// Normalize implements config.Connection.
func (c *Config) Normalize() error {
	c.Host = config.CollapseSpaces(c.Host)
	c.Serial = strings.ToUpper(config.CollapseSpaces(c.Serial))
	c.CertSHA256 = strings.ToLower(strings.ReplaceAll(c.CertSHA256, ":", ""))
	switch {
	case !isHost(c.Host):
		return errors.New(
			"host: expected only the printer's IP address or host name, such as 192.0.2.11; set the port in mqtt_port",
		)
	case len(c.Serial) < 3 || len(c.Serial) > 32 || !containsOnly(c.Serial, upperLetters+digits+"_-"):
		return fmt.Errorf(
			"serial: %q is invalid; expected the serial number from the printer's screen, such as 01P00A000000001",
			c.Serial,
		)
	case c.AccessCode == "" && c.AccessCodeFile+c.AccessCodeEnv == "":
		return errors.New(
			"access_code: value is missing; set it to the code from the printer's LAN settings, or set " +
				"access_code_file or access_code_env",
		)
	case c.AccessCode != "" && !isPlausibleAccessCode(c.AccessCode.Reveal()):
		return errors.New(
			"access_code: expected the 8 letters and digits from the printer's LAN settings; a spreadsheet drops " +
				"leading zeros unless the column is text",
		)
	case c.CertSHA256 != "" && (len(c.CertSHA256) != 64 || !containsOnly(c.CertSHA256, digits+"abcdef")):
		return fmt.Errorf(
			"cert_sha256: expected 64 hexadecimal digits, actual %.80q; copy the fingerprint from printherd "+
				"printer check",
			c.CertSHA256,
		)
	}
	for key, port := range map[string]int{"mqtt_port": c.MQTTPort, "ftp_port": c.FTPPort, "camera_port": c.CameraPort} {
		if port < 0 || port > 65535 {
			return fmt.Errorf("%s: %d is not a valid port; expected 1 to 65535", key, port)
		}
	}
	return nil
}

// Resolve implements config.Connection. File paths are relative to directory.
func (c *Config) Resolve(directory string) (err error) {
	c.AccessCodeFile = config.ResolvePath(directory, c.AccessCodeFile)
	c.CAFile = config.ResolvePath(directory, c.CAFile)
	c.AccessCode, err = config.ResolveSecret("access_code", c.AccessCode, c.AccessCodeFile, c.AccessCodeEnv)
	if err != nil {
		return err
	}
	if !isPlausibleAccessCode(c.AccessCode.Reveal()) {
		return errors.New(
			"access_code: the value of access_code_file or access_code_env must contain only the 8 letters and " +
				"digits from the printer's LAN settings",
		)
	}
	return nil
}

// Address implements config.Connection.
func (c *Config) Address() string { return c.Host }

// VerifiedSerial implements config.Connection. The certificate's common name must equal the serial.
func (c *Config) VerifiedSerial() string { return c.Serial }

// GetUniqueSetting implements config.Connection.
func (c *Config) GetUniqueSetting() (key, value string) { return "serial", c.Serial }

// ListSecrets implements config.Connection.
func (c *Config) ListSecrets() []config.SecretSetting {
	return []config.SecretSetting{{Key: "access_code", Value: c.AccessCode, File: c.AccessCodeFile}}
}

// PinKey implements connectors.CertificatePinner.
func (c *Config) PinKey() string { return "pin_" + c.Serial }

// WithPin implements connectors.CertificatePinner. It returns a copy of c that pins fingerprint, unless CertSHA256 or
// CAFile is already set.
func (c *Config) WithPin(fingerprint string) config.Connection {
	pinned := *c
	if c.CertSHA256+c.CAFile == "" {
		pinned.CertSHA256 = fingerprint
	}
	return &pinned
}
