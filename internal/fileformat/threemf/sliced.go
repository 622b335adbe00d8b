package threemf

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/fileformat/gcode"
)

// MaxPlates bounds the plates of one file. Bambu Studio allows 36.
const MaxPlates = 100

// ErrNoPlate means that the archive contains no G-code for the requested plate.
var ErrNoPlate = errors.New("the 3MF has no G-code for the requested plate")

// Checksum is the result of comparing a plate's G-code with its stored MD5.
type Checksum string

// The values of Checksum.
const (
	ChecksumValid    Checksum = "right"
	ChecksumMismatch Checksum = "wrong"
	ChecksumAbsent   Checksum = "absent"
)

// Plate is one sliced plate. Its Metadata comes from the G-code, completed from slice_info.config; offsets count bytes
// of the expanded G-code.
type Plate struct {
	*gcode.Metadata
	// Number counts from 1; a file's plates need not start at 1 or be consecutive.
	Number int
	// Entry is the G-code's name in the archive, which a start command passes as its "param".
	Entry string
	// PrinterModelID is Bambu's code for the model, such as C12. OrcaSlicer may leave it empty.
	PrinterModelID string
	// TrayInfo maps each slot to Bambu's filament preset code, such as GFA00.
	TrayInfo map[int]string
	MD5      Checksum
}

// ListSlicedPlates returns the numbers of the plates that hold G-code, in order.
// It is empty for a model or an unsliced project.
func (a *Archive) ListSlicedPlates() []int {
	var plates []int
	for key := range a.entries {
		digits := strings.TrimSuffix(strings.TrimPrefix(key, "metadata/plate_"), ".gcode")
		if n, err := strconv.Atoi(digits); err == nil && n > 0 && key == normalizePartName(FormatPlateEntry(n)) {
			plates = append(plates, n)
		}
	}
	slices.Sort(plates)
	return plates
}

// FormatPlateEntry returns the name of the entry that holds the G-code of the plate with number.
func FormatPlateEntry(number int) string { return fmt.Sprintf("Metadata/plate_%d.gcode", number) }

// OpenGCode returns a stream of the G-code of the plate with number, or ErrNoPlate if there is none.
func (a *Archive) OpenGCode(number int) (io.ReadCloser, error) {
	if a.entries[normalizePartName(FormatPlateEntry(number))] == nil {
		return nil, fmt.Errorf("%w: plate %d", ErrNoPlate, number)
	}
	return a.openEntry(FormatPlateEntry(number))
}

// ReadPlates returns every sliced plate, or ErrLimit if there are more than MaxPlates.
func (a *Archive) ReadPlates() ([]Plate, error) {
	numbers := a.ListSlicedPlates()
	if len(numbers) > MaxPlates {
		return nil, fmt.Errorf("%w: plate count %d exceeds %d", ErrLimit, len(numbers), MaxPlates)
	}
	var info struct {
		Plates []plateInfo `xml:"plate"`
	}
	if err := a.decodeXML("Metadata/slice_info.config", &info); err != nil {
		return nil, err
	}
	plates := make([]Plate, len(numbers))
	for i, number := range numbers {
		plate, err := a.scanPlate(number)
		if err != nil {
			return nil, err
		}
		for _, p := range info.Plates {
			if p.Metadata.getValue("index") == strconv.Itoa(number) {
				p.fillMissingValues(&plate)
			}
		}
		plates[i] = plate
	}
	return plates, nil
}

func (a *Archive) scanPlate(number int) (Plate, error) {
	r, err := a.OpenGCode(number)
	if err != nil {
		return Plate{}, err
	}
	defer r.Close()
	plate := Plate{
		Number: number,
		Entry:  a.entries[normalizePartName(FormatPlateEntry(number))].Name,
		MD5:    ChecksumAbsent,
	}
	hasher := md5.New()
	plate.Metadata, err = gcode.Scan(io.TeeReader(r, hasher))
	if errors.Is(err, gcode.ErrLimit) {
		return Plate{}, fmt.Errorf("plate %d: %w", number, err)
	} else if err != nil {
		return Plate{}, newCorruptPartError(plate.Entry, err)
	}
	storedChecksum, err := a.readMetadata(plate.Entry + ".md5")
	if err != nil {
		return Plate{}, err
	}
	if storedChecksum != nil {
		plate.MD5 = ChecksumMismatch
		if strings.EqualFold(string(bytes.TrimSpace(storedChecksum)), hex.EncodeToString(hasher.Sum(nil))) {
			plate.MD5 = ChecksumValid
		}
	}
	thumbnail, err := a.readThumbnail(fmt.Sprintf("Metadata/plate_%d.png", number))
	if thumbnail != nil {
		plate.Thumbnail = thumbnail
		plate.ThumbnailCount++
	}
	return plate, err
}

// readThumbnail returns the entry called name if it is a PNG of at most 1 MB, and otherwise nil.
func (a *Archive) readThumbnail(name string) ([]byte, error) {
	if f := a.entries[normalizePartName(name)]; f == nil || f.UncompressedSize64 > 1<<20 {
		return nil, nil
	}
	data, err := a.readMetadata(name)
	if !bytes.HasPrefix(data, []byte("\x89PNG")) {
		data = nil
	}
	return data, err
}

// decodeXML decodes the small optional part called name into v.
func (a *Archive) decodeXML(name string, v any) error {
	data, err := a.readMetadata(name)
	if err != nil || len(bytes.TrimSpace(data)) == 0 {
		return err
	}
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.Strict = false // some slicers write an unescaped "&" in object names
	if err := decoder.Decode(v); err != nil {
		return newCorruptPartError(name, err)
	}
	return nil
}

// metadataList is a sequence of <metadata key="" value=""/> elements.
type metadataList []struct {
	Key   string `xml:"key,attr"`
	Value string `xml:"value,attr"`
}

func (l metadataList) getValue(key string) string {
	for _, pair := range l {
		if pair.Key == key {
			return pair.Value
		}
	}
	return ""
}

// plateInfo is a plate in slice_info.config.
type plateInfo struct {
	Metadata  metadataList `xml:"metadata"`
	Filaments []struct {
		ID       string `xml:"id,attr"`
		Type     string `xml:"type,attr"`
		Color    string `xml:"color,attr"`
		Grams    string `xml:"used_g,attr"`
		Meters   string `xml:"used_m,attr"`
		TrayInfo string `xml:"tray_info_idx,attr"`
	} `xml:"filament"`
}

// fillMissingValues sets the values of plate that the G-code did not specify. The G-code takes precedence, because the
// printer runs it.
func (p plateInfo) fillMissingValues(plate *Plate) {
	plate.PrinterModelID = p.Metadata.getValue("printer_model_id")
	plate.PrinterModel = cmp.Or(plate.PrinterModel, FindBambuModel(plate.PrinterModelID))
	nozzleText, _, _ := strings.Cut(p.Metadata.getValue("nozzle_diameters"), ",")
	plate.NozzleMM = cmp.Or(plate.NozzleMM, parseAmount(nozzleText))
	plate.EstimatedSeconds = cmp.Or(plate.EstimatedSeconds, int(parseAmount(p.Metadata.getValue("prediction"))))
	// The G-code's header lists each slot's weight rounded, so their sum is less exact.
	plate.FilamentG = cmp.Or(parseAmount(p.Metadata.getValue("weight")), plate.FilamentG)
	plate.TrayInfo = map[int]string{}
	for _, filamentInfo := range p.Filaments {
		slot, err := strconv.Atoi(filamentInfo.ID)
		if err != nil || slot < 1 || slot > 64 {
			continue
		}
		i, found := slices.BinarySearchFunc(
			plate.Filaments,
			slot,
			func(f gcode.Filament, slot int) int { return f.Slot - slot },
		)
		if !found {
			plate.Filaments = slices.Insert(plate.Filaments, i, gcode.Filament{Slot: slot})
		}
		f := &plate.Filaments[i]
		f.Material, f.Color = cmp.Or(
			f.Material,
			filamentInfo.Type,
		), cmp.Or(
			f.Color,
			gcode.NormalizeColor(filamentInfo.Color),
		)
		f.Grams, f.MM = cmp.Or(
			f.Grams,
			parseAmount(filamentInfo.Grams),
		), cmp.Or(
			f.MM,
			parseAmount(filamentInfo.Meters)*1000,
		)
		plate.TrayInfo[slot] = filamentInfo.TrayInfo
	}
}

// parseAmount returns the positive number in text, which Bambu Studio may have written with the locale's decimal comma,
// or 0 if text is not one.
func parseAmount(text string) float64 {
	value, err := strconv.ParseFloat(strings.Replace(strings.TrimSpace(text), ",", ".", 1), 64)
	if err != nil || !(value > 0 && value < 1e9) {
		return 0
	}
	return value
}

// listBambuModels returns pairs of the printer_model_id of slice_info.config and the printer_model of the G-code.
func listBambuModels() [][2]string {
	return [][2]string{
		{"BL-P001", "X1 Carbon"},
		{"BL-P002", "X1"},
		{"C13", "X1E"},
		{"C11", "P1P"},
		{"C12", "P1S"},
		{"N2S", "A1"},
		{"N1", "A1 mini"},
		{"N9", "A2L"},
		{"N7", "P2S"},
		{"O1S", "H2S"},
		{"O1D", "H2D"},
		{"O1E", "H2D Pro"},
		{"O2D", "H2D Pro"},
		{"O1C", "H2C"},
		{"O1C2", "H2C"},
		{"N6", "X2D"},
		{"N10", "H3C"},
		{"N11", "P3C"},
	}
}

// FindBambuModelID returns the code, such as C12, of a model such as "Bambu Lab P1S", or "" if it is unknown.
func FindBambuModelID(model string) string {
	for _, pair := range listBambuModels() {
		if model == "Bambu Lab "+pair[1] {
			return pair[0]
		}
	}
	return ""
}

// FindBambuModel returns the model name for id, or "" if id is unknown. It is the inverse of FindBambuModelID.
func FindBambuModel(id string) string {
	for _, pair := range listBambuModels() {
		if id == pair[0] {
			return "Bambu Lab " + pair[1]
		}
	}
	return ""
}
