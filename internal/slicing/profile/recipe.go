package profile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

// PrusaFile, MachineFile, ProcessFile and FilamentFile are the keys of Recipe.Files.
const (
	PrusaFile    = "config.ini"
	MachineFile  = "machine.json"
	ProcessFile  = "process.json"
	FilamentFile = "filament.json"
)

const colorKey = "filament_colour"

// Recipe is a machine, process and filament, flattened for one dialect of slicer.
type Recipe struct {
	Dialect      Dialect `json:"dialect"`
	MachineName  string  `json:"machine"`
	ProcessName  string  `json:"process"`
	FilamentName string  `json:"filament"`

	PrinterModel string  `json:"printer_model"`
	IsBambu      bool    `json:"bambu"`
	NozzleMM     float64 `json:"nozzle_mm"`
	Material     string  `json:"material"`
	BedType      string  `json:"bed_type"`
	Bed          Bed     `json:"bed"`
	// Settings holds the catalog settings that the profiles define.
	Settings slicersettings.Values `json:"settings"`

	// Files maps the name of each slicer input file to its content.
	Files map[string]string `json:"files"`
	// ExpectedSettings holds the values that the slicer's output must contain, under the slicer's own keys.
	ExpectedSettings map[string]string `json:"expect"`
}

// Bed is a machine's build volume.
type Bed struct {
	Outline [][2]float64 `json:"outline"`
	// Excluded outlines an area that must stay empty, if there is one.
	Excluded [][2]float64 `json:"excluded"`
	HeightMM float64      `json:"height_mm"`
}

// recipeBuilder holds the three flattened profiles while changes are applied to them.
type recipeBuilder struct {
	catalog  *slicersettings.Catalog
	dialect  Dialect
	sections map[slicersettings.Section]settingMap
	bedType  string
}

// resolvePlateKey maps a bed temperature key to OrcaSlicer's key for bedType, and returns any other key unchanged.
func (rb recipeBuilder) resolvePlateKey(key string) string {
	prefix := map[string]string{
		"Textured PEI Plate": "textured_",
		"Cool Plate":         "cool_",
		"Engineering Plate":  "eng_",
	}[rb.bedType]
	if suffix, isBed := strings.CutPrefix(key, "hot_plate_"); isBed && prefix != "" {
		return prefix + "plate_" + suffix
	}
	return key
}

func (s ProfileSet) buildRecipe(
	request Request,
	machine, process, filament selection,
) (*Recipe, slicersettings.Findings, error) {
	builder := recipeBuilder{
		catalog: s.Catalog,
		dialect: machine.preset.dialect,
		sections: map[slicersettings.Section]settingMap{
			slicersettings.Machine:  machine.preset.flatten(),
			slicersettings.Process:  process.preset.flatten(),
			slicersettings.Filament: filament.preset.flatten(),
		},
		bedType: cmp.Or(request.BedType, "Textured PEI Plate"),
	}
	for _, key := range []string{"hot_plate_temp", "hot_plate_temp_initial_layer"} {
		if plateTemperature, isDefined := builder.sections[slicersettings.Filament][builder.resolvePlateKey(key)]; isDefined {
			// so that validation uses the effective temperature
			builder.sections[slicersettings.Filament][key] = plateTemperature
		}
	}
	builder.applyValues(machine.defaults.With(process.defaults, filament.defaults))
	flattened := builder.mergeSections()
	recipe := &Recipe{
		Dialect:      builder.dialect,
		MachineName:  machine.name,
		ProcessName:  process.name,
		FilamentName: filament.name,
		PrinterModel: flattened.getFirst("printer_model"),
		IsBambu:      machine.preset.isBambu(),
		NozzleMM:     machine.preset.getNumber("nozzle_diameter"),
		Material:     cmp.Or(getFirstItem(flattened.getFirst("filament_type")), "PLA"),
		BedType:      builder.bedType,
		Bed: Bed{
			Outline: parsePolygon(
				machine.preset.getValue("bed_shape"),
				flattened["printable_area"],
			),
			Excluded: parsePolygon(flattened["bed_exclude_area"]),
			HeightMM: cmp.Or(
				machine.preset.getNumber("max_print_height"),
				machine.preset.getNumber("printable_height"),
			),
		},
	}
	if len(recipe.Bed.Outline) == 0 || recipe.NozzleMM <= 0 || recipe.Bed.HeightMM <= 0 {
		return nil, nil, fmt.Errorf(
			"the machine %q does not define all of bed shape, build height and nozzle diameter; export it from the "+
				"slicer again",
			machine.name,
		)
	}
	base := s.extractValues(builder.dialect, flattened)
	material, isKnownMaterial := s.Catalog.FindMaterial(recipe.Material)
	if isKnownMaterial {
		// Printers and operators use PETG where some profiles use PET, and the queue matches by name.
		if recipe.Material == "PET" || recipe.Material == "FLEX" {
			recipe.Material = material.Name
			builder.setValue(slicersettings.Filament, "filament_type", recipe.Material)
		}
		if base.GetNumber("filament_density") == 0 { // with a density of 0, the slicer would report a weight of 0 g
			builder.applyValues(
				slicersettings.Values{"filament_density": slicersettings.FormatNumber(material.Density)},
			)
		}
	}
	if p := request.Printer; p != nil && request.Color == "" {
		if loadedMaterial, _ := s.Catalog.FindMaterial(
			p.Material,
		); strings.EqualFold(
			cmp.Or(loadedMaterial.Name, p.Material),
			recipe.Material,
		) {
			request.Color = p.Color
		}
	}
	if request.Color != "" {
		builder.setValue(slicersettings.Filament, colorKey, sanitizeValue(request.Color))
	} else if builder.dialect == Prusa {
		// the profile's default color would make the queue wait for a spool of that color
		builder.setValue(slicersettings.Filament, colorKey, `""`)
	}

	savedChanges := machine.changes.With(process.changes, filament.changes)
	changes := slicersettings.ComputeImpliedValues(savedChanges).
		With(savedChanges, slicersettings.ComputeImpliedValues(request.Overrides), request.Overrides)
	findings := s.Catalog.Check(base, changes, recipe.NozzleMM, recipe.Material)
	// A saved profile's out-of-range values were approved for its material when it was saved.
	findings = slices.DeleteFunc(findings, func(f slicersettings.Finding) bool {
		return f.Severity == slicersettings.SeverityNeedsApproval && request.Overrides[f.Key] == ""
	})
	findings = append(findings, findIncompatibilities(machine, process, filament)...)
	var unsupportedKeys []string
	recipe.ExpectedSettings, unsupportedKeys = builder.applyValues(changes)
	for key := range recipe.ExpectedSettings {
		// a filament profile's retraction setting would override the requested value
		delete(builder.sections[slicersettings.Filament], "filament_"+key)
	}
	for _, key := range unsupportedKeys {
		findings = append(findings, slicersettings.Finding{
			Key:      key,
			Severity: slicersettings.SeverityError,
			Message: fmt.Sprintf(
				"PrusaSlicer has no equivalent of %s = %s; omit it, or use an OrcaSlicer machine",
				key,
				changes[key],
			),
		})
	}
	flattened = builder.mergeSections()
	recipe.Settings = s.extractValues(builder.dialect, flattened)
	for _, key := range []string{
		"nozzle_diameter",
		"layer_height",
		"filament_type",
		"printer_model",
		"temperature",
		"nozzle_temperature",
	} {
		if definedValue := getFirstItem(flattened.getFirst(key)); definedValue != "" {
			recipe.ExpectedSettings[key] = definedValue
		}
	}
	recipe.Files = builder.renderFiles(recipe)
	return recipe, findings, nil
}

func findIncompatibilities(machine selection, others ...selection) slicersettings.Findings {
	var findings slicersettings.Findings
	for _, other := range others {
		if other.preset.name != "" && !machine.isBuiltin && !machine.newCompatibilityFilter()(other.preset) {
			findings = append(findings, slicersettings.Finding{
				Key:      string(other.preset.section),
				Severity: slicersettings.SeverityWarning,
				Message: fmt.Sprintf(
					"the %s %q is not compatible with the machine %q; profile_list with machine lists the "+
						"compatible profiles",
					other.preset.section,
					other.name,
					machine.name,
				),
			})
		}
	}
	return findings
}

// applyValues writes catalog values under the dialect's keys. It returns the written pairs, and the settings that the
// dialect does not support.
func (rb recipeBuilder) applyValues(
	values slicersettings.Values,
) (writtenValues map[string]string, unsupportedKeys []string) {
	writtenValues = map[string]string{}
	for _, s := range rb.catalog.Settings {
		setting, exists := values[s.Key]
		if !exists {
			continue
		}
		pairs := map[string]string{s.Key: setting, rb.resolvePlateKey(s.Key): setting}
		if rb.dialect == Prusa {
			pairs = s.ToPrusa(setting)
			if pairs == nil {
				unsupportedKeys = append(unsupportedKeys, s.Key)
			}
		}
		for key, setting := range pairs {
			rb.setValue(s.Section, key, setting)
			writtenValues[key] = setting
		}
	}
	return writtenValues, unsupportedKeys
}

func (rb recipeBuilder) setValue(section slicersettings.Section, key, setting string) {
	previous := rb.sections[section][key]
	for _, settings := range rb.sections {
		delete(settings, key)
	}
	rb.sections[section][key] = settingValue{
		items:  slices.Repeat([]string{setting}, max(1, len(previous.items))),
		isList: previous.isList || section != slicersettings.Process,
	}
}

func (rb recipeBuilder) mergeSections() settingMap {
	flattened := settingMap{}
	for _, section := range []slicersettings.Section{
		slicersettings.Machine,
		slicersettings.Process,
		slicersettings.Filament,
	} {
		maps.Copy(flattened, rb.sections[section])
	}
	return flattened
}

// extractValues returns the catalog's settings from flattened, a profile in dialect.
func (s ProfileSet) extractValues(dialect Dialect, flattened settingMap) slicersettings.Values {
	getSetting := func(key string) string { return getFirstItem(flattened.getFirst(key)) }
	values := slicersettings.Values{}
	for _, setting := range s.Catalog.Settings {
		definedValue := getSetting(setting.Key)
		if dialect == Prusa {
			definedValue = setting.FromPrusa(getSetting)
		}
		if definedValue != "" && definedValue != "nil" {
			values[setting.Key] = definedValue
		}
	}
	return values
}

func (rb recipeBuilder) renderFiles(r *Recipe) map[string]string {
	for _, settings := range rb.sections {
		maps.DeleteFunc(
			settings,
			func(key string, _ settingValue) bool { return strings.HasPrefix(key, "compatible_") },
		)
	}
	if rb.dialect == Prusa {
		flattened := rb.mergeSections()
		delete(flattened, "bed_exclude_area")
		maps.Copy(flattened, settingMap{
			"post_process":         newScalarValue(""),
			"binary_gcode":         newScalarValue("0"),
			"extruder_colour":      newScalarValue(`""`),
			"printer_settings_id":  newScalarValue(sanitizeValue(r.MachineName)),
			"print_settings_id":    newScalarValue(sanitizeValue(r.ProcessName)),
			"filament_settings_id": newScalarValue(`"` + sanitizeValue(r.FilamentName) + `"`),
		})
		var ini strings.Builder
		for _, key := range slices.Sorted(maps.Keys(flattened)) {
			fmt.Fprintf(&ini, "%s = %s\n", key, strings.Join(flattened[key].items, ","))
		}
		return map[string]string{PrusaFile: ini.String()}
	}
	return map[string]string{
		MachineFile:  rb.formatOrcaPreset(slicersettings.Machine, r.MachineName, r.MachineName),
		ProcessFile:  rb.formatOrcaPreset(slicersettings.Process, r.ProcessName, r.MachineName),
		FilamentFile: rb.formatOrcaPreset(slicersettings.Filament, r.FilamentName, r.MachineName),
	}
}

// formatOrcaPreset returns the JSON of section as a preset called name that is compatible with machineName. It is a
// system preset, because older builds match a user preset by its parent's name and then reject it.
func (rb recipeBuilder) formatOrcaPreset(section slicersettings.Section, name, machineName string) string {
	fields := map[string]any{}
	for key, v := range rb.sections[section] {
		fields[key] = v.items
		if !v.isList {
			fields[key] = v.items[0]
		}
	}
	fields["type"], fields["name"], fields["from"], fields["instantiation"] = section, name, "system", "true"
	if section != slicersettings.Machine {
		fields["compatible_printers"] = []string{machineName}
	}
	encoded, _ := json.MarshalIndent(fields, "", " ") // encoding strings and lists of strings cannot fail
	return string(encoded)
}

// parsePolygon returns the points in values, such as "0x0,250x0,250x210", or nil for fewer than three.
func parsePolygon(values ...settingValue) [][2]float64 {
	var points [][2]float64
	for _, v := range values {
		for point := range strings.SplitSeq(strings.Join(v.items, ","), ",") {
			xText, yText, _ := strings.Cut(strings.TrimSpace(point), "x")
			x, errX := strconv.ParseFloat(xText, 32)
			y, errY := strconv.ParseFloat(yText, 32)
			if errX == nil && errY == nil && x*x+y*y < 1e12 {
				points = append(points, [2]float64{x, y})
			}
		}
	}
	if len(points) < 3 {
		return nil
	}
	return points
}
