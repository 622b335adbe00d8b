package profile

import (
	"encoding/json/v2"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

const prusaBundleINI = `[vendor]
name = Acme
[printer:*common*]
bed_shape = 0x0,300x0,300x300,0x300
nozzle_diameter = 0.4
retract_length = 1
start_gcode = PRINT_START\nG28
printhost_apikey = secret
[printer:*bowden*]
retract_length = 5
[printer:Acme One]
inherits = *common*; *bowden*
printer_model = ONE
renamed_from = "Acme 1"
default_print_profile = "Normal"
[printer:Orphan]
inherits = *gone*
[printer:Loop]
inherits = *a*
[printer:*a*]
inherits = *b*
[printer:*b*]
inherits = *a*
[print:Normal for Two]
layer_height = 0.3
compatible_printers_condition = printer_model=="TWO"
[print:Normal for One]
layer_height = 0.15
first_layer_height = 200%
post_process = /bin/script
compatible_printers_condition = printer_model=~/O.E/ and nozzle_diameter[0]==0.4
[filament:Generic PET @Acme]
filament_type = PET
temperature = 245
filament_retract_length = 2
`

const orcaMachineJSON = `{"type": "machine", "name": "Bambu Lab P1S 0.4 nozzle", "from": "system", "inherits": "common", "include": ["start template"],
	"printer_model": "Bambu Lab P1S", "nozzle_diameter": ["0.4"], "default_print_profile": "0.20mm Standard"}`

func newTestProfileSet(t *testing.T) ProfileSet {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"Acme.ini": "\uFEFF" + strings.ReplaceAll(prusaBundleINI, "\n", "\r\n"),
		"export.ini": "bed_shape = 0x0,99x0,99x99\nmax_print_height = 99\nnozzle_diameter = 0.6\nlayer_height = " +
			"0.33\nfilament_type = ASA\n",
		"BBL.json": `{"name": "Bambulab", "machine_list": []}`,
		"BBL/machine/common.json": `{"type": "machine", "name": "common", "instantiation": "false", "machine_start_gcode": "generic",
			"printable_area": ["0x0", "256x0", "256x256", "0x256"], "printable_height": "250", "bed_exclude_area": ["0x0", "18x0", "18x28", "0x28"]}`,
		"BBL/machine/template.json": `{"name": "start template", "instantiation": "false", "machine_start_gcode": "M1002\nG28"}`,
		"BBL/machine/p1s.json":      orcaMachineJSON,
		"BBL/process/standard.json": `{"type": "process", "name": "0.20mm Standard", "from": "system", "layer_height": "0.2",
			"inner_wall_speed": ["300", "300"], "post_process": ["x"], "compatible_printers": ["Bambu Lab P1S 0.4 nozzle"]}`,
		"mine.json":   `{"name": "Mine", "from": "User", "inherits": "0.20mm Standard", "print_settings_id": "Mine", "wall_loops": "6"}`,
		"broken.json": `{"name": `,
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(
			os.MkdirAll(filepath.Dir(path), 0o700),
			os.WriteFile(path, []byte(content), 0o600),
		); err != nil {
			t.Fatal(err)
		}
	}
	library := Read(ListFiles([]string{dir}))
	if len(library.ReadErrors) != 1 || !strings.Contains(library.ReadErrors[0], "broken.json") {
		t.Fatalf("problems: %q", library.ReadErrors)
	}
	return ProfileSet{Catalog: slicersettings.Load(), LoadLibrary: func() *Library { return library }}
}

func mustResolve(t *testing.T, profiles ProfileSet, request Request) *Recipe {
	t.Helper()
	recipe, findings, err := profiles.Resolve(request)
	if err != nil || len(findings) > 0 {
		t.Fatal(err, findings)
	}
	return recipe
}

func newPrinter(model string) *Printer {
	return &Printer{
		Model:   model,
		IsBambu: strings.HasPrefix(model, "Bambu"),
		IsModel: func(other string) bool { return other == model },
	}
}

func TestPrusaBundleIsFlattened(t *testing.T) {
	profiles := newTestProfileSet(t)
	acmePrinter := newPrinter("ONE")
	acmePrinter.Material = "PETG"
	acmePrinter.Color = "#112233"
	ini := mustResolve(t, profiles, Request{
		Printer:   acmePrinter,
		Overrides: slicersettings.Values{"sparse_infill_density": "100%", "ironing_type": "top"},
	}).Files[PrusaFile]
	for _, line := range []string{
		`start_gcode = PRINT_START\nG28`,
		"retract_length = 5",
		"layer_height = 0.15",
		"first_layer_height = 0.3",
		"temperature = 245",
		"filament_type = PETG",
		"filament_colour = #112233",
		"filament_density = 1.27",
		"fill_density = 100%",
		"fill_pattern = rectilinear",
		"ironing = 1",
		"post_process = ",
	} {
		if !strings.Contains("\n"+ini, "\n"+line+"\n") {
			t.Errorf("the profile lacks %q", line)
		}
	}
	if strings.Contains(ini, "secret") || strings.Contains(ini, "inherits") {
		t.Errorf("the profile contains a secret or an inherits key:\n%s", ini)
	}
	ini = mustResolve(t, profiles, Request{
		Machine:   "acme 1",
		Filament:  "petg",
		Overrides: slicersettings.Values{"retraction_length": "3"},
	}).Files[PrusaFile]
	if strings.Contains(ini, "filament_retract_length") || !strings.Contains(ini, "\nretract_length = 3\n") {
		t.Errorf("the filament's retraction takes precedence over the override:\n%s", ini)
	}
}

func TestExportedConfigSuppliesProcessAndFilament(t *testing.T) {
	if r := mustResolve(
		t,
		newTestProfileSet(t),
		Request{Machine: "export"},
	); r.Settings["layer_height"] != "0.33" ||
		r.Material != "ASA" {
		t.Errorf("actual %s at %s mm", r.Material, r.Settings["layer_height"])
	}
}

func TestOrcaPresetsAreSelfContained(t *testing.T) {
	r := mustResolve(t, newTestProfileSet(t), Request{
		Printer:   newPrinter("Bambu Lab P1S"),
		Process:   "Mine",
		Overrides: slicersettings.Values{"inner_wall_speed": "90", "hot_plate_temp": "55"},
	})
	for file, expected := range map[string]string{
		MachineFile: `{"type": "machine", "from": "system", "machine_start_gcode": "M1002\nG28", "printable_height": "250", "inherits": null, "include": null}`,
		ProcessFile: `{"type": "process", "from": "system", "wall_loops": "6", "layer_height": "0.2", "inner_wall_speed": ["90", "90"],
			"compatible_printers": ["Bambu Lab P1S 0.4 nozzle"], "post_process": null, "inherits": null}`,
		FilamentFile: `{"type": "filament", "filament_type": ["PLA"], "hot_plate_temp": ["55"], "textured_plate_temp": ["55"]}`,
	} {
		var actual, expectedFields map[string]any
		if err := errors.Join(
			json.Unmarshal([]byte(r.Files[file]), &actual),
			json.Unmarshal([]byte(expected), &expectedFields),
		); err != nil {
			t.Fatal(err)
		}
		for key, value := range expectedFields {
			if !cmp.Equal(actual[key], value) {
				t.Errorf("%s: %s = %v, expected %v", file, key, actual[key], value)
			}
		}
	}
	if !r.IsBambu || len(r.Bed.Excluded) != 4 {
		t.Errorf("actual %+v", r.Bed)
	}
}

func TestBedTemperatureAppliesToSelectedPlate(t *testing.T) {
	r := mustResolve(t, newTestProfileSet(t), Request{
		PreferredDialect: Orca,
		BedType:          "Cool Plate",
		Overrides:        slicersettings.Values{"hot_plate_temp": "35"},
	})
	if r.ExpectedSettings["cool_plate_temp"] != "35" ||
		!strings.Contains(r.Files[FilamentFile], "cool_plate_temp_initial_layer") {
		t.Errorf("actual %v and %s", r.ExpectedSettings, r.Files[FilamentFile])
	}
}

func TestResolveRejectsInvalidRequests(t *testing.T) {
	profiles := newTestProfileSet(t)
	for expected, request := range map[string]Request{
		`try "Acme One"`:                {Machine: "acme"},
		`no machine is named`:           {Machine: "*common*"},
		`parent profile "*gone*"`:       {Machine: "Orphan"},
		"has a cycle":                   {Machine: "Loop"},
		"specify a material":            {Filament: "wood"},
		"profiles of the same slicer":   {Machine: "Acme One", Process: "Mine"},
		"Bambu Lab A1, 0.4 mm nozzle":   {Printer: newPrinter("Bambu Lab A1")},
		"requires OrcaSlicer or Bambu":  {Printer: newPrinter("Bambu Lab P1S"), Machine: DefaultMachine},
		"PrusaSlicer has no equivalent": {Overrides: slicersettings.Values{"xy_hole_compensation": "0.1"}},
	} {
		_, findings, err := profiles.Resolve(request)
		err = errors.Join(err, findings.Err())
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual %v, expected %q", err, expected)
		}
	}
}

func TestGenericMachineUsesReportedAxisLimits(t *testing.T) {
	profiles := newTestProfileSet(t)
	for _, tc := range []struct {
		minMM, maxMM [3]float64
		expected     [2][2]float64
	}{
		{[3]float64{-8, 5, -2}, [3]float64{300, 310, 280}, [2][2]float64{{0, 5}, {300, 310}}},
		{[3]float64{-150, -150, 0}, [3]float64{150, 150, 280}, [2][2]float64{{-106, -106}, {106, 106}}},
	} {
		p := newPrinter("Mine\nstart_gcode = {x}")
		p.MinMM, p.MaxMM, p.NozzleMM = tc.minMM, tc.maxMM, 0.6
		r := mustResolve(t, profiles, Request{Printer: p})
		if actual := [2][2]float64{
			r.Bed.Outline[0],
			r.Bed.Outline[2],
		}; actual != tc.expected ||
			r.Settings["layer_height"] != "0.3" {
			t.Errorf(
				"actual bed %v and %s mm layers, expected %v and 0.3",
				actual,
				r.Settings["layer_height"],
				tc.expected,
			)
		}
		if strings.Count(r.Files[PrusaFile], "\nstart_gcode") != 1 {
			t.Error("a printer's name became a setting")
		}
	}
}

func TestConditions(t *testing.T) {
	machine := withoutParents(&preset{ownSettings: settingMap{
		"printer_model":   newScalarValue("MK3S"),
		"nozzle_diameter": newScalarValue("0.40,0.6"),
		"mmu":             newScalarValue("1"),
		"notes":           newScalarValue(`a\nVENDOR_X\nb`),
	}})
	for condition, expected := range map[string]bool{
		``:                  true,
		`mmu`:               true,
		`! mmu`:             false,
		`not (mmu or wipe)`: false,
		`notes=~/.*VENDOR_X.*/ and printer_model!="MINI"`: true,
		`printer_model=~/MK3/`:                            false,
		`printer_model!~/MK(2|4).*/`:                      true,
		`nozzle_diameter[0]==0.4`:                         true,
		`nozzle_diameter[0]>=0.6`:                         false,
		`wipe and wipe or num_extruders>1`:                true,
		`wipe and (wipe or mmu)`:                          false,
		`wipe and ((`:                                     true,
	} {
		if actual := evaluateCondition(condition, machine); actual != expected {
			t.Errorf("%s is %v", condition, actual)
		}
	}
}

func FuzzProfiles(f *testing.F) {
	f.Add(prusaBundleINI, orcaMachineJSON)
	catalog := slicersettings.Load()
	f.Fuzz(func(t *testing.T, ini, orcaJSON string) {
		presets, _ := readOrca("a/machine/b.json", []byte(orcaJSON))
		library := &Library{presets: append(presets, readPrusa("a.ini", ini)...)}
		library.linkPresets()
		profiles := ProfileSet{Catalog: catalog, LoadLibrary: func() *Library { return library }}
		for _, machine := range library.listUsablePresets(slicersettings.Machine) {
			if r, _, err := profiles.Resolve(
				Request{Machine: machine.name},
			); err == nil && r.Dialect == Prusa &&
				!strings.Contains(r.Files[PrusaFile], "\npost_process = \n") {
				t.Fatalf("post_process was not cleared:\n%s", r.Files[PrusaFile])
			}
		}
	})
}
