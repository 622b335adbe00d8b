package bambu

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors"
)

const maxFrameBytes = 8 << 20

// TakeSnapshot returns one camera frame. Calls are serialized, because most firmware supports one viewer.
func (p *Printer) TakeSnapshot(ctx context.Context) (wire.Image, error) {
	if !p.hasCamera() {
		return wire.Image{}, errcode.Errorf(
			errcode.Unsupported,
			"The camera of %s provides only a video stream. Install ffmpeg and restart printherd to get snapshots "+
				"from it.",
			p.id,
		)
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	captureFrame := p.captureVideoFrame
	if p.model.HasSmallController {
		captureFrame = p.captureJPEGFrame
	}
	var frame []byte
	var err error
	select {
	case p.cameraSemaphore <- struct{}{}:
		frame, err = captureFrame(ctx)
		<-p.cameraSemaphore
	case <-ctx.Done():
	}
	if err == nil && !bytes.HasPrefix(frame, []byte{0xFF, 0xD8}) {
		err = fmt.Errorf("the %d-byte response is not a JPEG image", len(frame))
	}
	if err != nil {
		return wire.Image{}, errcode.Errorf(
			errcode.Unavailable,
			"The camera of %s returned no image: %v",
			p.id,
			connectors.PreferContextCause(ctx, err),
		)
	}
	return wire.Image{MIMEType: "image/jpeg", Data: frame}, nil
}

func (p *Printer) captureJPEGFrame(ctx context.Context) ([]byte, error) {
	conn, err := p.dial(ctx, p.formatAddress(p.config.CameraPort, 6000), p.newTLSConfig())
	if err != nil {
		return nil, err
	}
	defer conn.NetConn().Close()
	p.deps.ReportStep("take a picture")
	var login [80]byte
	binary.LittleEndian.PutUint32(login[0:], 0x40)
	binary.LittleEndian.PutUint32(login[4:], 0x3000)
	copy(login[16:48], loginUser)
	copy(login[48:], p.config.AccessCode.Reveal())
	if _, err := conn.Write(login[:]); err != nil {
		return nil, err
	}
	var header [16]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, fmt.Errorf(
			"the camera closed the connection (%w); check the access code, and that no other client is connected", err,
		)
	}
	size := binary.LittleEndian.Uint32(header[:])
	if size > maxFrameBytes {
		return nil, fmt.Errorf("frame size of %d bytes exceeds the limit of %d bytes", size, maxFrameBytes)
	}
	frame := make([]byte, size)
	_, err = io.ReadFull(conn, frame)
	return frame, err
}
