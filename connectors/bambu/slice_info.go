package bambu

import (
	"archive/zip"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/printherd/printherd/connectors/lenientjson"
)

// archiveMetadata is the parsed slice_info.config of the last upload. The printer's reports include neither a plate's
// objects nor its required filaments.
type archiveMetadata struct {
	name   string
	Plates []plateInfo `xml:"plate"`
}

type plateInfo struct {
	Settings  []plateSetting `xml:"metadata"`
	Objects   []plateObject  `xml:"object"`
	Filaments []struct {
		ID int `xml:"id,attr"`
	} `xml:"filament"`
}

type plateSetting struct {
	Key   string `xml:"key,attr"`
	Value string `xml:"value,attr"`
}

type plateObject struct {
	ID   int    `xml:"identify_id,attr" json:"id"`
	Name string `xml:"name,attr" json:"name"`
}

// formatLabel returns the name with the ID, which distinguishes copies of one model.
func (o plateObject) formatLabel() string {
	return fmt.Sprintf("%s #%d", lenientjson.SanitizeText(o.Name), o.ID)
}

func (m archiveMetadata) findPlate(name string, plateNumber int) plateInfo {
	for _, p := range m.Plates {
		if m.name == name && slices.Contains(p.Settings, plateSetting{"index", strconv.Itoa(plateNumber)}) {
			return p
		}
	}
	return plateInfo{}
}

// listSkippableObjects returns nil unless the slicer labelled the objects in the G-code.
func (p plateInfo) listSkippableObjects() []plateObject {
	if !slices.Contains(p.Settings, plateSetting{"label_object_enabled", "true"}) {
		return nil
	}
	return p.Objects
}

func (p plateInfo) getFirstFilamentID() int {
	if len(p.Filaments) == 0 {
		return 1
	}
	return p.Filaments[0].ID
}

// tailBuffer retains at least the last minTailBytes of a streamed archive. That range contains the ZIP central
// directory, and slicers write slice_info.config there.
type tailBuffer struct {
	data       []byte
	totalBytes int64
}

const minTailBytes = 256 << 10

func (t *tailBuffer) Write(p []byte) (int, error) {
	if len(t.data) > 2*minTailBytes {
		t.data = t.data[:copy(t.data, t.data[len(t.data)-minTailBytes:])]
	}
	t.data = append(t.data, p...)
	t.totalBytes += int64(len(p))
	return len(p), nil
}

func (t *tailBuffer) ReadAt(p []byte, offset int64) (int, error) {
	offset -= t.totalBytes - int64(len(t.data))
	if offset < 0 || offset > int64(len(t.data)) {
		return 0, fmt.Errorf("relative offset %d is outside the %d buffered bytes of the archive", offset, len(t.data))
	}
	if n := copy(p, t.data[offset:]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

// parseMetadata returns the metadata of the buffered archive called name, or the zero value if the buffer does not
// contain a readable slice_info.config. The objects of such an archive cannot be skipped.
func (t *tailBuffer) parseMetadata(name string) archiveMetadata {
	archive, err := zip.NewReader(t, t.totalBytes)
	if err != nil {
		return archiveMetadata{}
	}
	entry, err := archive.Open("Metadata/slice_info.config")
	if err != nil {
		return archiveMetadata{}
	}
	defer entry.Close()
	decoder := xml.NewDecoder(io.LimitReader(entry, 4<<20))
	decoder.Strict = false // slicers have left "&" in object names unescaped
	metadata := archiveMetadata{name: name}
	if decoder.Decode(&metadata) != nil {
		return archiveMetadata{}
	}
	return metadata
}
