package sim

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"time"
)

// serveCamera reads the 80-byte login over TLS on raw, and then sends one frame per second. It returns without a
// response if the access code is wrong.
func (p *Printer) serveCamera(raw net.Conn) {
	conn := tls.Server(raw, p.tlsConfig)
	var login [80]byte
	trimPadding := func(b []byte) string { return strings.TrimRight(string(b), "\x00") }
	if _, err := io.ReadFull(
		conn,
		login[:],
	); err != nil ||
		!p.isValidLogin(trimPadding(login[16:48]), trimPadding(login[48:])) {
		return
	}
	for {
		frame := p.RenderFrame()
		header, _ := binary.Append(nil, binary.LittleEndian, [4]uint32{uint32(len(frame)), 0, 1, 0})
		if _, err := conn.Write(append(header, frame...)); err != nil {
			return
		}
		select {
		case <-p.Network.Context().Done():
			return
		case <-time.After(time.Second):
		}
	}
}
