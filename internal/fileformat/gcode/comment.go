package gcode

import (
	"bytes"
	"encoding/base64"
	"strings"
)

const (
	maxSettings       = 4096
	maxSettingBytes   = 1024
	maxThumbnailBytes = 1 << 20
)

// commentState holds the data parsed from the slicer's comments.
type commentState struct {
	banner string
	// configSettings holds "key = value" lines from the slicer's settings block. They take precedence over
	// otherSettings, which a user's start code may also contain.
	configSettings, otherSettings map[string]string
	header                        map[string]string // "key: value" lines, by lower-case key
	isInConfigBlock               bool
	isInExecutableBlock           bool   // between EXECUTABLE_BLOCK_START and _END
	footerOffset                  int64  // the offset of the last line that indicates a footer
	lastLayerLabel                string // the number in the last numbered layer marker
	hasUnnumberedMarkers          bool   // the file has unnumbered layer markers, so numbered ones are user additions

	isInThumbnail   bool
	thumbnailBase64 []byte // the base64 data read so far
}

// scanComment processes text, a comment line without its semicolon.
func (s *scanner) scanComment(text []byte) {
	if s.isInThumbnail && s.scanThumbnailLine(text) {
		return
	}
	key, value, hasColon := bytes.Cut(text, []byte(":"))
	switch string(key) {
	case "WIDTH", "HEIGHT", "LINE_WIDTH", "LAYER_HEIGHT", "WIPE_START", "WIPE_END", "MESH", "":
	case "TYPE", "FEATURE":
		s.isInCustomCode = s.hasLayerMarkers && string(bytes.TrimSpace(value)) == "Custom"
	case "LAYER_CHANGE", "CHANGE_LAYER":
		if s.lastLayerLabel == "" {
			s.startLayer()
			s.hasUnnumberedMarkers = true
		}
	case "LAYER":
		s.startNumberedLayer(value)
	case "Z", "Z_HEIGHT":
		s.setLayerZ(value)
	case "TIME_ELAPSED", "PRINTING_TIME":
		s.recordElapsedMark(parseLeadingNumber(string(value)))
	case "CONFIG_BLOCK_START", "CONFIG_BLOCK_END":
		s.isInConfigBlock = string(key) == "CONFIG_BLOCK_START"
	case "EXECUTABLE_BLOCK_START", "EXECUTABLE_BLOCK_END":
		s.isInExecutableBlock = string(key) == "EXECUTABLE_BLOCK_START"
		if len(s.configSettings) > 0 { // without settings so far, the settings block is still to be read
			s.footerOffset = s.offset
		}
	case "End of Gcode":
		s.footerOffset = s.offset
	default:
		s.scanOtherComment(text, key, value, hasColon)
	}
}

func (s *scanner) scanOtherComment(text, key, value []byte, hasColon bool) {
	if remainder, ok := bytes.CutPrefix(text, []byte("layer ")); ok {
		// Simplify3D: "layer 12, Z = 2.400"
		if n, z, ok := bytes.Cut(remainder, []byte(", Z = ")); ok {
			s.startNumberedLayer(n)
			s.setLayerZ(z)
			return
		}
	}
	if name, settingValue, ok := bytes.Cut(text, []byte(" =")); ok && len(name) <= len(key) {
		s.recordSetting(string(name), bytes.TrimSpace(settingValue))
		return
	}
	if string(text) == SimulatorMarker[2:] {
		s.metadata.IsSimulatorOnly = true
		return
	}
	if s.recordPauseMarker(text) {
		return
	}
	if isThumbnailDelimiter(text, "begin") {
		s.isInThumbnail = true
		s.thumbnailBase64 = s.thumbnailBase64[:0]
		return
	}
	if s.banner == "" && s.lineNumber < 5000 && len(text) < maxSettingBytes {
		s.banner = parseBanner(string(text))
	}
	if !hasColon {
		if s.hasLayerMarkers {
			return
		}
		// Simplify3D lists its settings as "key,value".
		key, value, hasColon = bytes.Cut(text, []byte(","))
		if !hasColon {
			return
		}
	}
	s.recordHeaderLine(key, value)
}

func (s *scanner) recordSetting(name string, value []byte) {
	if strings.HasSuffix(name, "_config") && (string(value) == "begin" || string(value) == "end") {
		s.isInConfigBlock = string(value) == "begin"
		return
	}
	if name == "nozzle_diameter" {
		// the Slic3r family ends a file with its settings, which always include nozzle_diameter
		s.footerOffset = s.offset
	}
	target := s.otherSettings
	if s.isInConfigBlock {
		target = s.configSettings
	}
	if len(name)+len(value) <= maxSettingBytes && len(target) < maxSettings {
		target[name] = string(value)
	}
}

// recordHeaderLine keeps the first value of each key: later ones repeat for each object or layer.
func (s *scanner) recordHeaderLine(key, value []byte) {
	if len(key)+len(value) > maxSettingBytes {
		return
	}
	if s.hasLayerMarkers {
		switch name := string(key); {
		case name == "Print Time" || name == "Build time":
			s.footerOffset = s.offset
		case strings.HasPrefix(name, "Material") || strings.HasPrefix(name, "Filament ") || name == "Plastic weight":
		default:
			return
		}
	}
	name := strings.ToLower(string(bytes.TrimSpace(key)))
	if _, exists := s.header[name]; !exists && len(s.header) < maxSettings {
		s.header[name] = string(bytes.TrimSpace(value))
	}
}

// isThumbnailDelimiter reports whether text is a thumbnail marker with the keyword delimiter, such as "thumbnail begin
// 64x64 3012", "thumbnail_QOI end" or "png begin 96*96".
func isThumbnailDelimiter(text []byte, delimiter string) bool {
	kind, remainder, _ := bytes.Cut(text, []byte(" "))
	return bytes.HasPrefix(remainder, []byte(delimiter)) &&
		(bytes.HasPrefix(kind, []byte("thumbnail")) || string(kind) == "png" || string(kind) == "jpg")
}

// scanThumbnailLine reports whether text belonged to the open thumbnail.
func (s *scanner) scanThumbnailLine(text []byte) bool {
	if isThumbnailDelimiter(text, "end") {
		s.isInThumbnail = false
		if imageData, err := base64.StdEncoding.AppendDecode(nil, s.thumbnailBase64); err == nil {
			s.metadata.addThumbnail(imageData)
		}
		return true
	}
	if bytes.ContainsAny(text, " :_") {
		s.isInThumbnail = false
		return false
	}
	if len(s.thumbnailBase64) <= base64.StdEncoding.EncodedLen(maxThumbnailBytes) {
		s.thumbnailBase64 = append(s.thumbnailBase64, text...)
	}
	return true
}

func (m *Metadata) addThumbnail(imageData []byte) {
	m.ThumbnailCount++
	isViewable := bytes.HasPrefix(imageData, []byte("\x89PNG")) || bytes.HasPrefix(imageData, []byte("\xff\xd8\xff"))
	if isViewable && len(imageData) > len(m.Thumbnail) && len(imageData) <= maxThumbnailBytes {
		m.Thumbnail = imageData
	}
}
