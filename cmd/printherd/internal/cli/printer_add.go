package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/printherd/printherd/internal/config"
)

type printerAddCommand struct {
	ID      string `arg:"" help:"Its name in the farm, such as bay-1."`
	Address string `arg:"" help:"Its IP address or host name, or Moonraker's URL."`

	kong.Plugins
	Model    string   `help:"Its model, as sliced files name it."`
	NozzleMM float64  `name:"nozzle-mm" placeholder:"MM" help:"Its nozzle's diameter, where the printer does not report it."`
	Groups   []string `name:"group" placeholder:"NAME" help:"A group that it belongs to. Repeat it for several."`

	printerListFlag `embed:""`

	kind *string
	// textFlags and promptFlags are the flags of the drivers' schemas, by setting key.
	textFlags   map[string]*string
	promptFlags map[string]*bool
}

func formatFlagName(setting config.Setting) string {
	name := strings.ReplaceAll(setting.Key, "_", "-")
	if setting.Type == config.TypeSecret {
		return "ask-" + name
	}
	return name
}

func formatKindHelp(kinds config.PrinterKinds) string {
	var names, rules []string
	for _, kind := range kinds {
		names = append(names, kind.Kind)
		index := slices.IndexFunc(
			kind.ConfigSchema,
			func(setting config.Setting) bool { return setting.FlagHelp != "" },
		)
		if index >= 0 && !kind.IsDefault {
			rules = append(
				rules,
				fmt.Sprintf("%s if --%s is given", kind.Kind, formatFlagName(kind.ConfigSchema[index])),
			)
		}
	}
	return fmt.Sprintf("%s. By default, %s.", strings.Join(names, " or "), strings.Join(rules, ", "))
}

func (c *printerAddCommand) declareFlags() {
	kinds := listPrinterKinds()
	c.kind = declareFlag[string](&c.Plugins, flagSpec{name: "kind", placeholder: "KIND", help: formatKindHelp(kinds)})
	c.textFlags = map[string]*string{}
	c.promptFlags = map[string]*bool{}
	for _, setting := range kinds.ListSettings() {
		spec := flagSpec{name: formatFlagName(setting), help: setting.FlagHelp, placeholder: setting.FlagPlaceholder}
		if setting.Type == config.TypePath {
			spec.mapper = "path"
		}
		switch {
		case setting.FlagHelp == "":
		case setting.Type == config.TypeSecret:
			c.promptFlags[setting.Key] = declareFlag[bool](&c.Plugins, spec)
		default:
			c.textFlags[setting.Key] = declareFlag[string](&c.Plugins, spec)
		}
	}
}

func (c *printerAddCommand) Run(_ context.Context, streams *console) error {
	kinds := listPrinterKinds()
	values := config.SettingValues{config.AddressKey: c.Address}
	for key, value := range c.textFlags {
		values[key] = *value
	}
	kind := cmp.Or(*c.kind, c.inferKind(kinds, values))
	if err := c.checkIgnoredFlags(kinds, kind, values); err != nil {
		return err
	}
	commonFields := config.Printer{ID: c.ID, Kind: kind, Groups: c.Groups, Model: c.Model, NozzleMM: c.NozzleMM}
	printer, err := config.NewPrinter(commonFields, maps.Clone(values), kinds)
	for _, setting := range kinds.ListSettings() {
		isRequired := err != nil && strings.HasPrefix(err.Error(), setting.Key+":") && !values.HasSecret(setting.Key)
		isRequested := c.promptFlags[setting.Key] != nil && *c.promptFlags[setting.Key]
		if setting.Type != config.TypeSecret || (!isRequired && !isRequested) {
			continue
		}
		secret, promptErr := promptSecret(streams, setting.Prompt)
		if promptErr != nil {
			return promptErr
		}
		values[setting.Key] = secret.Reveal()
		printer, err = config.NewPrinter(commonFields, maps.Clone(values), kinds)
	}
	if err != nil {
		return err
	}
	if err := config.AddPrinters(c.ConfigPath, []config.Printer{printer}, kinds); err != nil {
		return err
	}
	fmt.Fprintf(streams.Out, "Added %s (%s, %s) to %s. Try it with: printherd printer check %[1]s\n",
		printer.ID, printer.Kind, printer.Address(), c.ConfigPath)
	return nil
}

// inferKind returns the first of kinds that has a flag set in values or certainly matches values, else the default
// kind.
func (c *printerAddCommand) inferKind(kinds config.PrinterKinds, values config.SettingValues) (defaultKind string) {
	isSet := func(setting config.Setting) bool { return setting.FlagHelp != "" && values[setting.Key] != "" }
	for _, kind := range kinds {
		isCertain := kind.Match != nil && kind.Match(values) == config.CertainMatch
		if isCertain || slices.ContainsFunc(kind.ConfigSchema, isSet) {
			return kind.Kind
		}
		if kind.IsDefault {
			defaultKind = kind.Kind
		}
	}
	return defaultKind
}

// checkIgnoredFlags returns an error for a flag in values that the entry of kinds called kindName would silently drop.
// In a CSV row such a value is dropped without an error.
func (c *printerAddCommand) checkIgnoredFlags(
	kinds config.PrinterKinds,
	kindName string,
	values config.SettingValues,
) error {
	completedValues := maps.Clone(values)
	if kind, _ := kinds.Find(kindName); kind.Complete != nil {
		kind.Complete(completedValues)
	}
	for _, owner := range kinds {
		for _, setting := range owner.ConfigSchema {
			if setting.FlagHelp != "" && values[setting.Key] != "" && completedValues[setting.Key] == "" {
				return fmt.Errorf("--%s %s requires a %s printer, but --kind is %s; remove one of the flags",
					formatFlagName(setting), values[setting.Key], owner.DisplayName, kindName)
			}
		}
	}
	return nil
}
