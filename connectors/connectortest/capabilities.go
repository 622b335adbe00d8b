package connectortest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

// testCase is one case of the suite, and the capabilities that it requires.
type testCase struct {
	name              string
	run               func(*Fixture)
	needsFileTransfer bool
	commands          []printer.CommandKind
	faults            []printer.FaultKind
}

// findMissingCapability returns a requirement of c that declared lacks, or "".
func (c testCase) findMissingCapability(declared printer.Capabilities) string {
	if c.needsFileTransfer && declared.NoFileTransfer {
		return "file transfer"
	}
	return findUndeclared(declared, c.commands, c.faults)
}

// findUndeclared returns one of commands or faults that declared lacks, or "".
func findUndeclared(declared printer.Capabilities, commands []printer.CommandKind, faults []printer.FaultKind) string {
	for _, command := range commands {
		if !declared.Supports(command) {
			return fmt.Sprint("the command ", command)
		}
	}
	for _, fault := range faults {
		if !slices.Contains(declared.DetectableFaults, fault) {
			return fmt.Sprint("detection of the fault ", fault)
		}
	}
	return ""
}

// checkDeclaredCapabilities prevents the driver of f from skipping the cases of a capability that its printers report.
func checkDeclaredCapabilities(f *Fixture) {
	declared := f.driver.Capabilities
	if _, isImplemented := f.Printer.(connectors.FileTransfer); isImplemented == declared.NoFileTransfer {
		f.T.Errorf("NoFileTransfer is %t, but implementing FileTransfer is also %[1]t", isImplemented)
	}
	if !declared.NoFileTransfer && (declared.Formats == 0 || declared.GCodeFlavor == "") {
		f.T.Errorf("a driver with file transfer must declare Formats and GCodeFlavor: %+v", declared)
	}
	for _, reported := range []printer.Capabilities{f.Printer.Describe().Capabilities, f.Latest().Capabilities} {
		if missingCapability := findUndeclared(
			declared,
			reported.Commands,
			reported.DetectableFaults,
		); missingCapability != "" {
			f.T.Errorf("the printer reports %s, which its driver does not declare", missingCapability)
		}
		reported.Commands = declared.Commands
		reported.DetectableFaults = declared.DetectableFaults
		if !reflect.DeepEqual(reported, declared) {
			f.T.Errorf("the printer reports %+v, expected %+v", reported, declared)
		}
	}
}

func checkUndeclaredCommands(f *Fixture) {
	for _, kind := range []printer.CommandKind{
		printer.CommandEmergencyStop,
		printer.CommandRestart,
		printer.CommandSkipObject,
		printer.CommandSpeed,
		printer.CommandTemperature,
		printer.CommandGCode,
		printer.CommandEject,
		printer.CommandLoadFilament,
		printer.CommandUnloadFilament,
	} {
		if !f.driver.Capabilities.Supports(kind) {
			f.RequireErrorCode(errcode.Unsupported, f.SendSimpleCommand(kind))
		}
	}
	f.requireCommands()
}

// checkConfigSchema compares the ConfigSchema of the driver of f with the fields of its config.Connection.
func checkConfigSchema(f *Fixture) {
	var fieldKeys, secretFieldKeys, schemaKeys, secretSchemaKeys, secretKeys []string
	for field := range reflect.TypeOf(f.Entry.Connection).Elem().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		fieldKeys = append(fieldKeys, key)
		if field.Type == reflect.TypeFor[config.Secret]() {
			secretFieldKeys = append(secretFieldKeys, key)
		}
	}
	for _, setting := range f.driver.ConfigSchema {
		schemaKeys = append(schemaKeys, setting.Key)
		if setting.Type == config.TypeSecret {
			secretSchemaKeys = append(secretSchemaKeys, setting.Key)
		}
	}
	for _, secret := range f.Entry.Connection.ListSecrets() {
		secretKeys = append(secretKeys, secret.Key)
	}
	if !slices.Equal(schemaKeys, fieldKeys) {
		f.T.Errorf("ConfigSchema has the keys %q, expected %q", schemaKeys, fieldKeys)
	}
	if !slices.Equal(secretSchemaKeys, secretFieldKeys) || !slices.Equal(secretKeys, secretFieldKeys) {
		f.T.Errorf(
			"ConfigSchema has the secrets %q and Secrets returns %q, expected %q",
			secretSchemaKeys,
			secretKeys,
			secretFieldKeys,
		)
	}
	text, err := config.EncodePrinters([]config.Printer{f.Entry})
	f.RequireNoError(err)
	parsed, err := config.Parse("printherd.yaml", text, connectors.Drivers{f.driver}.ListKinds())
	f.RequireNoError(err)
	if actual := parsed.Printers[0].Connection; !reflect.DeepEqual(actual, f.Entry.Connection) {
		f.T.Errorf("the entry decodes to %+v, expected %+v", actual, f.Entry.Connection)
	}
}
