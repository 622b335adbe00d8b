package threemf

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// tagScanner iterates over the elements of a model part. A large model has millions of similar elements, on which
// encoding/xml takes ten times as long as all other processing. It expands no entity and reads no DTD.
type tagScanner struct {
	r *bufio.Reader
	// name is the current element's name without its namespace prefix; for an end tag it starts with a slash.
	name []byte
	// isSelfClosing is set for a self-closing element.
	isSelfClosing bool
	attrs         []byte
	buf           []byte
}

var errTagTooLong = errors.New("element length exceeds 16 MB")

func newTagScanner(r io.Reader) *tagScanner { return &tagScanner{r: bufio.NewReaderSize(r, 64<<10)} }

// nextTag advances to the next start or end tag, and returns io.EOF after the last.
func (t *tagScanner) nextTag() error {
	for {
		if _, err := t.r.ReadSlice('<'); errors.Is(err, bufio.ErrBufferFull) {
			continue
		} else if err != nil {
			return err
		}
		tag, err := t.readTag()
		if err != nil {
			return err
		}
		if len(tag) == 0 || tag[0] == '?' || tag[0] == '!' {
			continue
		}
		tag, t.isSelfClosing = bytes.CutSuffix(tag, []byte("/"))
		end := 0
		for end < len(tag) && tag[end] > ' ' {
			end++
		}
		t.name, t.attrs = tag[:end], tag[end:]
		if colonIndex := bytes.IndexByte(t.name, ':'); colonIndex >= 0 {
			if t.name[0] == '/' {
				t.name[colonIndex] = '/'
				colonIndex--
			}
			t.name = t.name[colonIndex+1:]
		}
		return nil
	}
}

// readTag returns the bytes between the "<" just read and its ">".
func (t *tagScanner) readTag() ([]byte, error) {
	t.buf = t.buf[:0]
	var quote byte
	for {
		chunk, err := t.r.ReadSlice('>')
		if errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		t.buf = append(t.buf, chunk...)
		if len(t.buf) > maxMetadataBytes {
			return nil, errTagTooLong
		}
		terminator := ">"
		switch {
		case bytes.HasPrefix(t.buf, []byte("!--")):
			terminator = "-->"
		case bytes.HasPrefix(t.buf, []byte("![CDATA[")):
			terminator = "]]>"
		default:
			for _, c := range chunk {
				if c == quote {
					quote = 0
				} else if quote == 0 && (c == '"' || c == '\'') {
					quote = c
				}
			}
		}
		if quote == 0 && bytes.HasSuffix(t.buf, []byte(terminator)) {
			return t.buf[:len(t.buf)-1], nil
		}
	}
}

// nextAttribute returns the current element's next attribute, without its prefix, or a nil name after the last.
func (t *tagScanner) nextAttribute() (name, value []byte) {
	b, start := t.attrs, 0
	t.attrs = nil
	i := 0
	for ; i < len(b) && b[i] != '='; i++ {
		if b[i] == ':' {
			start = i + 1
		}
	}
	name = bytes.TrimSpace(b[start:i])
	for i < len(b) && b[i] != '"' && b[i] != '\'' {
		i++
	}
	if i == len(b) {
		return nil, nil
	}
	length := bytes.IndexByte(b[i+1:], b[i])
	if length < 0 {
		return nil, nil
	}
	t.attrs = b[i+length+2:]
	return name, b[i+1 : i+1+length]
}

// readAttributes returns all attributes as a map. It allocates, so it is used only for infrequent elements.
func (t *tagScanner) readAttributes() map[string]string {
	attrs := map[string]string{}
	for name, value := t.nextAttribute(); name != nil; name, value = t.nextAttribute() {
		attrs[string(name)] = string(value)
	}
	return attrs
}

// peekText returns the start of the text that follows the current tag.
func (t *tagScanner) peekText() string {
	lookahead, _ := t.r.Peek(256) // a short read near the end of the part is sufficient
	text, _, _ := bytes.Cut(lookahead, []byte("<"))
	return string(bytes.TrimSpace(text))
}
