package gcode

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
)

// BinaryMagic starts a file of Prusa's binary G-code.
const BinaryMagic = "GCDE"

// ErrCorrupt means that a binary G-code file cannot be decoded.
var ErrCorrupt = errors.New("the binary G-code is corrupt or truncated")

const maxBlockBytes = 4 << 20

// blockGCode and blockThumbnail are block types of the binary format. Blocks of other types hold "key=value" lines.
const (
	blockGCode     = 1
	blockThumbnail = 5
)

// ScanBinary returns the metadata of the Prusa binary G-code in r, a format that neither Bambu nor Klipper printers
// run. Offsets in the result count bytes of the decoded text.
func ScanBinary(r io.Reader) (*Metadata, error) {
	reader := bufio.NewReader(r)
	var header [10]byte
	if _, err := io.ReadFull(reader, header[:]); err != nil || string(header[:4]) != BinaryMagic {
		return nil, fmt.Errorf(
			"%w: expected a %d-byte header that begins with %s",
			ErrCorrupt,
			len(header),
			BinaryMagic,
		)
	}
	s, decodedBytes := newScanner(), 0
	for {
		if _, err := reader.Peek(1); errors.Is(err, io.EOF) {
			s.footerOffset = s.offset // binary G-code stores the footer metadata at the start of the file
			return s.buildMetadata()
		}
		blockType, encoding, data, err := readBlock(reader, header[8] == 1)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
		}
		decodedBytes += len(data)
		if int64(decodedBytes) >= MaxBytes/2 || len(s.layers) > MaxLayers {
			return nil, fmt.Errorf("%w: decoded content exceeds 1 GB or %d layers", ErrLimit, MaxLayers)
		}
		switch blockType {
		case blockGCode:
			if encoding != 0 {
				data = decodeMeatPack(data)
			}
			s.scanLines(data)
		case blockThumbnail:
			s.metadata.addThumbnail(data)
		default:
			for line := range strings.Lines(string(data)) {
				key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
				s.recordSetting(key, []byte(value))
				if key == "Producer" {
					s.banner = value[:min(len(value), maxSettingBytes)]
				}
			}
		}
	}
}

func readBlock(file io.Reader, hasChecksum bool) (blockType, encoding uint16, data []byte, err error) {
	checksum := crc32.NewIEEE()
	hashingReader := io.TeeReader(file, checksum)
	readBytes := func(source io.Reader, n uint32) []byte {
		b := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(source, b)
		}
		return b
	}
	byteOrder := binary.LittleEndian
	header := readBytes(hashingReader, 8)
	blockType = byteOrder.Uint16(header)
	compression := byteOrder.Uint16(header[2:])
	size := byteOrder.Uint32(header[4:])
	storedSize := size
	if compression != 0 {
		storedSize = byteOrder.Uint32(readBytes(hashingReader, 4))
	}
	if max(size, storedSize) > maxBlockBytes {
		return 0, 0, nil, fmt.Errorf("block size of %d bytes exceeds 4 MB", max(size, storedSize))
	}
	encoding = byteOrder.Uint16(readBytes(hashingReader, 2))
	if blockType == blockThumbnail {
		readBytes(hashingReader, 4) // skip the thumbnail's width and height
	}
	data = readBytes(hashingReader, storedSize)
	if hasChecksum {
		expected, actual := byteOrder.Uint32(readBytes(file, 4)), checksum.Sum32()
		if err == nil && expected != actual {
			err = fmt.Errorf(
				"checksum mismatch in block of type %d: expected %08x, actual %08x",
				blockType,
				expected,
				actual,
			)
		}
	}
	switch {
	case err != nil || compression == 0:
	case compression == 1:
		var decompressor io.Reader
		decompressor, err = zlib.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = io.ReadAll(io.LimitReader(decompressor, int64(size)))
		}
	case compression <= 3:
		data = decodeHeatshrink(data, 9+int(compression), int(size))
	default:
		err = fmt.Errorf("unknown compression type %d in block of type %d; expected 0 to 3", compression, blockType)
	}
	return blockType, encoding, data, err
}

// decodeHeatshrink returns data decompressed, and stops once the output reaches size bytes. In Heatshrink, a 1 bit
// precedes a literal byte, and a 0 bit precedes a distance of windowBits bits and a length of four bits.
func decodeHeatshrink(data []byte, windowBits, size int) []byte {
	bitOffset := 0
	readBits := func(n int) (value int) {
		for ; n > 0 && bitOffset < 8*len(data); n, bitOffset = n-1, bitOffset+1 {
			value = value<<1 | int(data[bitOffset/8]>>(7-bitOffset%8)&1)
		}
		return value
	}
	var out []byte
	for len(out) < size && bitOffset < 8*len(data) {
		if readBits(1) == 1 {
			out = append(out, byte(readBits(8)))
			continue
		}
		distance := readBits(windowBits) + 1
		for length := readBits(4) + 1; length > 0; length-- {
			var b byte // the window is initialized with zeros
			if distance <= len(out) {
				b = out[len(out)-distance]
			}
			out = append(out, b)
		}
	}
	return out
}

// decodeMeatPack returns data decoded from MeatPack, which encodes the fifteen most frequent characters in four bits
// each.
func decodeMeatPack(data []byte) []byte {
	const signal, packingOn, packingOff, reset, spacesOff, spacesOn = 0xFF, 251, 250, 249, 247, 246
	alphabet, isPacked := []byte("0123456789. \nGX"), false
	out := make([]byte, 0, 2*len(data))
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == signal && i+2 < len(data) && data[i+1] == signal:
			i += 2
			switch data[i] {
			case packingOn, packingOff, reset:
				isPacked = data[i] == packingOn
			case spacesOff:
				alphabet[11] = 'E'
			case spacesOn:
				alphabet[11] = ' '
			}
		case !isPacked:
			out = append(out, c)
		default:
			for _, nibble := range [2]byte{c & 15, c >> 4} {
				if nibble < 15 {
					out = append(out, alphabet[nibble])
					if alphabet[nibble] == '\n' {
						break
					}
				} else {
					i++
					if i < len(data) {
						out = append(out, data[i])
					}
				}
			}
		}
	}
	return out
}
