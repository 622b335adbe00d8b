// Package fakeslicer imitates the command line of OrcaSlicer and Bambu Studio, for tests.
//
// It rejects the inputs that those programs are documented to reject, with their exit codes, and writes a sample print
// that lists the settings that it received. It performs no slicing.
package fakeslicer

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/internal/sample"
)

const programName = "orca-slicer"

// Hang, Fail, WriteNoOutput, IgnoreWalls and HangOnce are the values of skirt_height with which a test selects a
// failure mode of the fake slicer.
const (
	Hang          = 91 // never exits
	Fail          = 92 // exits with code -52: the model is partially outside the plate
	WriteNoOutput = 93 // exits with status 0 and no output
	IgnoreWalls   = 94 // uses a wall_loops other than the requested one
	HangOnce      = 95 // never exits on the first run, and succeeds afterwards
)

// Main runs the fake slicer and exits if the test binary was started as programName. Call it first in TestMain.
func Main() {
	if filepath.Base(os.Args[0]) == programName {
		os.Exit(runCommand(os.Args[1:]))
	}
}

// Install returns the path of the fake slicer's executable, and of a directory that contains a Bambu Lab P1S profile.
func Install(t testing.TB) (program, profileDirectory string) {
	t.Helper()
	program, profileDirectory = filepath.Join(t.TempDir(), programName), t.TempDir()
	testBinary, err := os.Executable()
	err = errors.Join(
		err,
		os.WriteFile(
			filepath.Join(profileDirectory, "common.json"),
			[]byte(`{"type": "machine", "name": "common", "instantiation": "false",
		"printable_area": ["0x0", "256x0", "256x256", "0x256"], "printable_height": "250", "machine_start_gcode": "G28"}`),
			0o600,
		),
		os.WriteFile(
			filepath.Join(profileDirectory, "p1s.json"),
			[]byte(`{"type": "machine", "name": "Bambu Lab P1S 0.4 nozzle", "from": "system",
		"inherits": "common", "printer_model": "Bambu Lab P1S", "nozzle_diameter": ["0.4"]}`),
			0o600,
		),
	)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(testBinary, program); err != nil {
		t.Skipf("cannot create a symbolic link: %v", err)
	}
	return program, profileDirectory
}

// CountRuns returns the number of slices that the fake slicer at program has started.
func CountRuns(program string) int {
	log, _ := os.ReadFile(program + ".runs") // the file does not exist before the first run
	return len(log)
}

func runCommand(args []string) int {
	if slices.Contains(args, "--help") {
		fmt.Println("OrcaSlicer-2.3.1:")
		return 0
	}
	flags := flag.NewFlagSet(programName, flag.ContinueOnError)
	flagValues := map[string]*string{}
	for _, name := range []string{
		"load-settings",
		"load-filaments",
		"curr-bed-type",
		"arrange",
		"orient",
		"slice",
		"outputdir",
		"export-3mf",
		"pipe",
	} {
		flagValues[name] = flags.String(name, "", "")
	}
	flags.Bool("allow-newer-file", false, "")
	flags.Bool("min-save", false, "")
	if flags.Parse(args) != nil || flags.NArg() != 1 || *flagValues["slice"] == "" || *flagValues["arrange"] != "0" ||
		*flagValues["orient"] != "0" ||
		*flagValues["curr-bed-type"] == "" {
		return -2
	}
	if _, err := os.Stat(flags.Arg(0)); err != nil {
		return -3
	}
	if filepath.IsAbs(*flagValues["export-3mf"]) {
		return -13
	}
	config, exitCode := loadPresets(strings.Split(*flagValues["load-settings"]+";"+*flagValues["load-filaments"], ";"))
	if exitCode != 0 {
		return exitCode
	}
	appendToFile(os.Args[0]+".runs", ".")
	appendToFile(
		*flagValues["pipe"],
		`{"plate_index": 1, "plate_count": 1, "plate_percent": 40, "total_percent": 40, "message": "Generating infill"}`+"\n",
	)
	dir := *flagValues["outputdir"]
	switch mode, _ := strconv.Atoi(config["skirt_height"]); {
	case mode == Hang, mode == HangOnce && CountRuns(os.Args[0]) == 1:
		time.Sleep(time.Hour)
	case mode == Fail:
		appendToFile(
			filepath.Join(dir, "result.json"),
			`{"return_code": -52, "error_string": "Some objects are located over the boundary."}`,
		)
		return -52
	case mode == WriteNoOutput:
		return 0
	case mode == IgnoreWalls:
		config["wall_loops"] = "1"
	}
	return writeOutputs(config, dir, *flagValues["export-3mf"])
}

func appendToFile(path, text string) {
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		fmt.Fprint(file, text)
		file.Close()
	}
}

// loadPresets returns the merged machine, process and filament presets at paths, and an exit code. Like older builds,
// it does not resolve inheritance.
func loadPresets(paths []string) (config map[string]string, exitCode int) {
	config = map[string]string{}
	var machineName string
	for i, kind := range []string{"machine", "process", "filament"} {
		data, err := os.ReadFile(paths[min(i, len(paths)-1)])
		if err != nil {
			return nil, -3
		}
		var preset map[string]any
		if json.Unmarshal(data, &preset) != nil || preset["type"] != kind || preset["name"] == nil ||
			preset["from"] != "system" ||
			preset["inherits"] != nil ||
			preset["include"] != nil {
			return nil, -5
		}
		for key, value := range preset {
			if items, isList := value.([]any); isList && len(items) > 0 {
				value = items[0]
			}
			text, isText := value.(string)
			if !isText {
				return nil, -5
			}
			config[key] = text
		}
		if kind == "machine" {
			machineName = config["name"]
		} else if config["compatible_printers"] != machineName {
			return nil, -17
		}
	}
	switch {
	case config["post_process"] != "":
		return nil, -19
	case config["machine_start_gcode"] == "" || config["printable_area"] == "":
		return nil, -51
	}
	return config, 0
}

func writeOutputs(config map[string]string, dir, archiveName string) int {
	samplePrint := sample.Print{
		PrinterModel: config["printer_model"],
		Material:     config["filament_type"],
		Color:        config["filament_colour"],
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		samplePrint.EndCode += fmt.Sprintf("; %s = %s\n", key, strings.ReplaceAll(config[key], "\n", `\n`))
	}
	if errors.Join(
		os.WriteFile(filepath.Join(dir, "plate_1.gcode"), samplePrint.EncodeKlipper(), 0o600),
		os.WriteFile(filepath.Join(dir, archiveName), samplePrint.EncodeBambu(), 0o600),
	) != nil {
		return -13
	}
	return 0
}
