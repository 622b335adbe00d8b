package profile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

const (
	maxProfileBytes = 16 << 20
	maxProfileFiles = 50_000
)

// ListDefaultDirectories returns the slicers' default profile directories. Most will not exist.
func ListDefaultDirectories() []string {
	var directories []string
	if base, err := os.UserConfigDir(); err == nil {
		for _, subdirectory := range []string{
			"PrusaSlicer/printer", "PrusaSlicer/print", "PrusaSlicer/filament", "PrusaSlicer/vendor",
			"OrcaSlicer/user", "OrcaSlicer/system", "BambuStudio/user", "BambuStudio/system",
		} {
			directories = append(directories, filepath.Join(base, subdirectory))
		}
	}
	return append(
		directories,
		"/usr/share/PrusaSlicer/profiles",
		"/Applications/PrusaSlicer.app/Contents/Resources/profiles",
		"/Applications/OrcaSlicer.app/Contents/Resources/profiles",
		"/Applications/BambuStudio.app/Contents/Resources/profiles",
	)
}

// File is the path, size and modification time of a profile file.
type File struct {
	Path                        string
	SizeBytes, ModifiedUnixNano int64
}

// ListFiles returns the .ini and .json files in or under paths. Equal lists produce equal libraries, so a list can
// serve as a cache key.
func ListFiles(paths []string) []File {
	var files []File
	for _, root := range paths {
		if resolved, err := filepath.EvalSymlinks(root); err == nil {
			root = resolved
		}
		// unreadable directories are skipped
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
			if ext := strings.ToLower(filepath.Ext(path)); ext == ".ini" || ext == ".json" {
				if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
					files = append(files, File{path, info.Size(), info.ModTime().UnixNano()})
				}
			}
			if len(files) >= maxProfileFiles {
				return filepath.SkipAll
			}
			return nil
		})
	}
	return files
}

// Read returns a library of the profiles in files. If two profiles share a name, the earlier one takes precedence.
func Read(files []File) *Library {
	l := &Library{}
	for _, file := range files {
		presets, err := readFile(file)
		if err != nil {
			l.ReadErrors = append(l.ReadErrors, fmt.Sprintf("%s: %v", file.Path, err))
		}
		l.presets = append(l.presets, presets...)
	}
	l.linkPresets()
	return l
}

func readFile(file File) ([]*preset, error) {
	if file.SizeBytes > maxProfileBytes {
		return nil, fmt.Errorf("file size exceeds %d MB (%d bytes)", maxProfileBytes>>20, file.SizeBytes)
	}
	data, err := os.ReadFile(file.Path)
	if err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if strings.EqualFold(filepath.Ext(file.Path), ".json") {
		return readOrca(file.Path, data)
	}
	return readPrusa(file.Path, string(data)), nil
}

func getFileStem(path string) string {
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

func parseSection(name string) slicersettings.Section {
	switch name {
	case "printer", "machine":
		return slicersettings.Machine
	case "print", "process":
		return slicersettings.Process
	case "filament":
		return slicersettings.Filament
	}
	return ""
}

// inferSection returns the section of an exported profile, inferred from the keys of settings.
func inferSection(settings settingMap) slicersettings.Section {
	hasAnyKey := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return settings[key].items != nil })
	}
	switch {
	case hasAnyKey("printer_settings_id", "bed_shape", "printable_area"):
		return slicersettings.Machine
	case hasAnyKey("print_settings_id", "layer_height"):
		return slicersettings.Process
	case hasAnyKey("filament_settings_id", "filament_type"):
		return slicersettings.Filament
	}
	return ""
}

// readPrusa returns the presets in content, the text of the file at path. The file is a bundle, with a [section:name]
// for each profile, or holds one profile.
func readPrusa(path, content string) []*preset {
	current := &preset{name: getFileStem(path), dialect: Prusa, ownSettings: settingMap{}}
	topLevel := current
	presets := []*preset{current}
	isSystem := false
	for line := range strings.Lines(content) {
		line = strings.TrimSpace(line)
		if heading, isHeading := strings.CutPrefix(line, "["); isHeading {
			kind, name, _ := strings.Cut(strings.TrimSuffix(heading, "]"), ":")
			isSystem = isSystem || kind == "vendor"
			current = &preset{
				name:        name,
				vendor:      getFileStem(path),
				section:     parseSection(kind),
				dialect:     Prusa,
				ownSettings: settingMap{},
				isAbstract:  strings.HasPrefix(name, "*"),
				isSystem:    isSystem,
			}
			presets = append(presets, current)
			continue
		}
		key, setting, found := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		setting = strings.TrimSpace(setting)
		switch {
		case !found || key == "" || key[0] == '#' || key[0] == ';' || slicersettings.IsForbiddenKey(key):
		case key == "inherits":
			current.parentNames = splitNames(setting)
		case key == "renamed_from":
			current.aliases = splitNames(setting)
		default:
			current.ownSettings[key] = newScalarValue(setting)
			current.isSelfContained = current.isSelfContained || (!isSystem && strings.HasSuffix(key, "_settings_id"))
		}
	}
	topLevel.section = cmp.Or(inferSection(topLevel.ownSettings), parseSection(filepath.Base(filepath.Dir(path))))
	topLevel.isFullConfig = topLevel.section == slicersettings.Machine &&
		topLevel.ownSettings["layer_height"].items != nil
	return slices.DeleteFunc(
		presets,
		func(p *preset) bool { return p.section == "" || (p == topLevel && len(p.ownSettings) == 0) },
	)
}

// readOrca returns the OrcaSlicer or Bambu Studio preset in data, the content of the file at path. It returns none for
// their other JSON files.
func readOrca(path string, data []byte) ([]*preset, error) {
	var fields map[string]any
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	settings := settingMap{}
	for key, field := range fields {
		switch field := field.(type) {
		case string, float64:
			settings[key] = newScalarValue(fmt.Sprint(field))
		case []any:
			listValue := settingValue{isList: true, items: []string{}}
			for _, item := range field {
				listValue.items = append(listValue.items, fmt.Sprint(item))
			}
			settings[key] = listValue
		}
		if slicersettings.IsForbiddenKey(key) {
			delete(settings, key)
		}
	}
	p := &preset{
		name:        cmp.Or(settings.getFirst("name"), getFileStem(path)),
		dialect:     Orca,
		ownSettings: settings,
		isAbstract:  settings.getFirst("instantiation") == "false",
		isSystem:    settings.getFirst("from") == "system",
		parentNames: slices.DeleteFunc(
			slices.Concat(settings["inherits"].items, settings["include"].items),
			func(name string) bool { return name == "" },
		),
	}
	// A vendor's files are in VENDOR/machine, VENDOR/process and VENDOR/filament, or in their subdirectories.
	var directorySection slicersettings.Section
	for dir := filepath.Dir(path); dir != filepath.Dir(dir) && directorySection == ""; dir = filepath.Dir(dir) {
		directorySection = parseSection(filepath.Base(dir))
		if directorySection != "" {
			p.vendor = filepath.Base(filepath.Dir(dir))
		}
	}
	kind := settings.getFirst("type")
	p.section = cmp.Or(parseSection(kind), inferSection(settings), directorySection)
	if (kind != "" && parseSection(kind) == "") || (p.section == "" && !p.isAbstract) ||
		(settings["name"].items == nil && p.parentNames == nil) {
		return nil, nil
	}
	for _, key := range []string{"inherits", "include", "instantiation", "renamed_from"} {
		delete(settings, key)
	}
	return []*preset{p}, nil
}
