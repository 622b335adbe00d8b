package bambu_test

import (
	"bufio"
	"bytes"
	"crypto/md5"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"image/jpeg"
	"io"
	"net/textproto"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/testenv"
)

// serveRTSP runs a minimal camera server on conn: digest authentication with accessCode, and the stream h264
// interleaved on the same connection.
func serveRTSP(conn io.ReadWriter, accessCode string, h264 []byte) {
	requestReader := textproto.NewReader(bufio.NewReader(conn))
	computeDigest := func(parts ...string) string { return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":")))) }
	for {
		line, _ := requestReader.ReadLine()
		header, err := requestReader.ReadMIMEHeader()
		if err != nil {
			return
		}
		method, _, _ := strings.Cut(line, " ")
		login := regexp.MustCompile(`uri="([^"]*)".*response="([^"]*)"`).FindStringSubmatch(header.Get("Authorization"))
		if login == nil ||
			login[2] != computeDigest(
				computeDigest("bblp", "camera", accessCode),
				"n",
				computeDigest(method, login[1]),
			) {
			fmt.Fprintf(
				conn,
				"RTSP/1.0 401 Unauthorized\r\nCSeq: %s\r\nWWW-Authenticate: Digest realm=\"camera\", "+
					"nonce=\"n\"\r\n\r\n",
				header.Get("CSeq"),
			)
			continue
		}
		body := map[string]string{"DESCRIBE": "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track1\r\n"}[method]
		fmt.Fprintf(
			conn,
			"RTSP/1.0 200 OK\r\nCSeq: %s\r\nSession: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"+
				"Content-Base: rtsps://192.0.2.11/streaming/live/1/\r\nContent-Length: %d\r\n\r\n%s",
			header.Get("CSeq"),
			len(body),
			body,
		)
		if method != "PLAY" {
			continue
		}
		for i, unit := range bytes.Split(h264, []byte{0, 0, 1})[1:] {
			unit = bytes.TrimRight(unit, "\x00")
			packet, _ := binary.Append(nil, binary.BigEndian, struct {
				Interleave, Length, Kind, Sequence uint16
				Time, Source                       uint32
			}{'$' << 8, uint16(12 + len(unit)), 0x80<<8 | 96, uint16(i), uint32(i) * 3000, 1})
			_, _ = conn.Write(append(packet, unit...))
		}
	}
}

func TestVideoCameraThroughFFmpeg(t *testing.T) {
	h264, err := exec.Command(
		testenv.RequireProgram(t, "ffmpeg"),
		"-f",
		"lavfi",
		"-i",
		"testsrc=size=160x90:duration=4",
		"-c:v",
		"libx264",
		"-preset",
		"ultrafast",
		"-pix_fmt",
		"yuv420p",
		"-f",
		"h264",
		"pipe:1",
	).
		Output()
	f, certificatePath, keyPath := newInteropFixture(t)
	f.RequireNoError(err)
	keyPair, err := tls.LoadX509KeyPair(certificatePath, keyPath)
	f.RequireNoError(err)
	listener, err := tls.Listen("tcp", getAddress(f), &tls.Config{Certificates: []tls.Certificate{keyPair}})
	f.RequireNoError(err)
	var cameraGroup sync.WaitGroup
	defer cameraGroup.Wait()
	defer listener.Close()
	cameraGroup.Go(func() {
		for _, accessCode := range []string{"24681357", "changed!"} {
			if conn, err := listener.Accept(); err == nil {
				serveRTSP(conn, accessCode, h264)
				conn.Close()
			}
		}
	})

	image, err := f.Printer.(connectors.Camera).TakeSnapshot(t.Context())
	f.RequireNoError(err)
	if imageConfig, err := jpeg.DecodeConfig(bytes.NewReader(image.Data)); err != nil || imageConfig.Width != 160 {
		t.Fatal(imageConfig, err)
	}
	_, err = f.Printer.(connectors.Camera).TakeSnapshot(t.Context())
	f.RequireErrorCode(errcode.Unavailable, err)
	if strings.Contains(err.Error(), "24681357") {
		t.Fatal(err)
	}
}
