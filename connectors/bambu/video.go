package bambu

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os/exec"
	"strings"
	"sync"

	"github.com/printherd/printherd/connectors"
)

// captureVideoFrame returns one frame of the RTSPS stream, decoded by ffmpeg. ffmpeg cannot verify a pinned
// certificate, so it connects to a loopback port that is relayed to the printer's TLS connection. It reads the URL from
// standard input, which keeps the access code out of the process list.
func (p *Printer) captureVideoFrame(ctx context.Context) ([]byte, error) {
	var relayGroup sync.WaitGroup
	defer relayGroup.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cameraConn, err := p.dial(ctx, p.formatAddress(p.config.CameraPort, 322), p.newTLSConfig())
	if err != nil {
		return nil, fmt.Errorf(
			"cannot connect to the video stream (check that LAN liveview is enabled on the printer): %w",
			err,
		)
	}
	p.deps.ReportStep("take a picture")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	relayGroup.Go(connectors.WrapWithRecovery(ctx, func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		defer client.Close()
		context.AfterFunc(ctx, func() { client.Close() })
		relayGroup.Go(connectors.WrapWithRecovery(ctx, func() { _, _ = io.Copy(cameraConn, client) }))
		_, _ = io.Copy(client, cameraConn) // ffmpeg's exit status indicates whether it received a frame
	}))

	streamURL := url.URL{
		Scheme: "rtsp",
		User:   url.UserPassword(loginUser, p.config.AccessCode.Reveal()),
		Host:   listener.Addr().String(),
		Path:   "/streaming/live/1",
	}
	ffmpeg := exec.CommandContext(
		ctx,
		p.ffmpegPath,
		"-loglevel",
		"quiet",
		"-f",
		"concat",
		"-safe",
		"0",
		"-protocol_whitelist",
		"pipe,rtsp,rtp,tcp",
		"-i",
		"pipe:0",
		"-frames:v",
		"1",
		"-f",
		"image2",
		"-c:v",
		"mjpeg",
		"-q:v",
		"4",
		"pipe:1",
	)
	ffmpeg.Stdin = strings.NewReader(
		fmt.Sprintf("ffconcat version 1.0\nfile '%s'\noption rtsp_transport tcp\n", streamURL.String()),
	)
	frame, err := ffmpeg.Output()
	if err != nil {
		return nil, fmt.Errorf(
			"ffmpeg could not read the camera stream (%v); check the access code, and that no other client is "+
				"connected",
			err,
		)
	}
	return frame, nil
}
