package threemf

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/fileformat/gcode"
)

// Project is the printer and filament configuration that a slicer saved in the file. No other setting is read, so no
// script or G-code of the project can reach a slicer.
type Project struct {
	PrinterModel string
	NozzleMM     float64
	// Materials and Colors list every configured slot, used or not.
	Materials, Colors []string
	PlateCount        int
}

// role specifies how a slicer treats a part.
type role int

const (
	roleSolid role = iota
	roleCutout
	roleHelper
)

// parseRole returns the role for name, which is Bambu Studio's and OrcaSlicer's subtype, or PrusaSlicer's volume_type.
func parseRole(name string) role {
	switch name {
	case "", "normal_part", "ModelPart":
		return roleSolid
	case "negative_part", "NegativeVolume":
		return roleCutout
	}
	return roleHelper
}

// objectSettings is an object in model_settings.config (parts) or Slic3r_PE_model.config (volumes).
type objectSettings struct {
	ID       string       `xml:"id,attr"`
	Metadata metadataList `xml:"metadata"`
	Parts    []struct {
		ID      string `xml:"id,attr"`
		Subtype string `xml:"subtype,attr"`
	} `xml:"part"`
	Volumes []struct {
		FirstTriangle int          `xml:"firstid,attr"`
		LastTriangle  int          `xml:"lastid,attr"`
		Metadata      metadataList `xml:"metadata"`
	} `xml:"volume"`
}

// findComponentRole returns the role of the part with id, or roleSolid if there is none. It tries index first, because
// two parts that share a mesh have the same id.
func (o objectSettings) findComponentRole(index int, id string) role {
	if index < len(o.Parts) && o.Parts[index].ID == id {
		return parseRole(o.Parts[index].Subtype)
	}
	for _, part := range o.Parts[:min(len(o.Parts), 1000)] {
		if part.ID == id {
			return parseRole(part.Subtype)
		}
	}
	return roleSolid
}

type instanceKey struct {
	objectID      string
	instanceIndex int
}

// layout is the slicer's arrangement of the model's objects.
type layout struct {
	objects         map[string]objectSettings
	plateByInstance map[instanceKey]int
	plateCount      int
}

func (a *Archive) readLayout() (layout, error) {
	var config struct {
		Objects []objectSettings `xml:"object"`
		Plates  []struct {
			Instances []struct {
				Metadata metadataList `xml:"metadata"`
			} `xml:"model_instance"`
		} `xml:"plate"`
	}
	for _, name := range []string{"Metadata/model_settings.config", "Metadata/Slic3r_PE_model.config"} {
		if err := a.decodeXML(name, &config); err != nil {
			return layout{}, err
		}
	}
	l := layout{
		objects:         map[string]objectSettings{},
		plateByInstance: map[instanceKey]int{},
		plateCount:      len(config.Plates),
	}
	for _, object := range config.Objects {
		l.objects[object.ID] = object
	}
	for i, plate := range config.Plates {
		for _, instance := range plate.Instances {
			n, _ := strconv.Atoi(instance.Metadata.getValue("instance_id")) // n is 0 if instance_id is absent
			l.plateByInstance[instanceKey{instance.Metadata.getValue("object_id"), n}] = i + 1
		}
	}
	return l, nil
}

// readProject returns the project that the slicer's settings and the layout l describe, or nil if the archive has
// neither. It adds their non-geometry features to ignoredFeatures.
func (a *Archive) readProject(l layout, ignoredFeatures map[string]bool) (*Project, error) {
	settings, err := a.readProjectSettings()
	if err != nil || (settings == nil && len(l.objects) == 0) {
		return nil, err
	}
	if settings != nil {
		ignoredFeatures["the project's own settings, scripts and G-code"] = true
	}
	if a.entries["metadata/prusa_slicer_custom_gcode_per_print_z.xml"] != nil ||
		a.entries["metadata/custom_gcode_per_layer.xml"] != nil {
		ignoredFeatures["pauses, color changes and G-code at set heights"] = true
	}
	if a.entries["metadata/slic3r_pe_layer_heights_profile.txt"] != nil ||
		a.entries["metadata/layer_heights_profile.txt"] != nil {
		ignoredFeatures["variable layer heights"] = true
	}
	project := &Project{PlateCount: max(l.plateCount, 1), Materials: settings["filament_type"]}
	if names := settings["printer_model"]; len(names) > 0 {
		project.PrinterModel = names[0]
	}
	if nozzles := settings["nozzle_diameter"]; len(nozzles) > 0 {
		first, _, _ := strings.Cut(nozzles[0], ",")
		project.NozzleMM = parseAmount(first)
	}
	for _, color := range settings["filament_colour"] {
		project.Colors = append(project.Colors, gcode.NormalizeColor(color))
	}
	return project, nil
}

// readProjectSettings returns each setting as a list, or nil if the archive has none.
func (a *Archive) readProjectSettings() (map[string][]string, error) {
	const orcaPart, prusaPart = "Metadata/project_settings.config", "Metadata/Slic3r_PE.config"
	settings := map[string][]string{}
	data, err := a.readMetadata(orcaPart)
	if err != nil {
		return nil, err
	}
	if len(data) > 0 {
		var values map[string]any
		if err := json.Unmarshal(data, &values); err != nil {
			return nil, newCorruptPartError(orcaPart, err)
		}
		for key, value := range values {
			items, isList := value.([]any)
			if !isList {
				items = []any{value}
			}
			for _, item := range items {
				if text, ok := item.(string); ok {
					settings[key] = append(settings[key], text)
				}
			}
		}
		return settings, nil
	}
	data, err = a.readMetadata(prusaPart)
	if len(data) == 0 {
		return nil, err
	}
	for line := range strings.Lines(string(data)) {
		if key, value, ok := strings.Cut(strings.TrimPrefix(line, "; "), " = "); ok {
			settings[key] = strings.Split(strings.TrimSpace(value), ";")
		}
	}
	return settings, nil
}
