package moonraker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

const maxFrameBytes = 5 << 20

// TakeSnapshot returns an image from the first webcam. The webcam server is a separate program, and does not receive
// the API key.
func (p *Printer) TakeSnapshot(ctx context.Context) (wire.Image, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	s, err := p.getSession()
	if err != nil {
		return wire.Image{}, err
	}
	address, imageOrientation, err := s.findCameraURL(ctx)
	if err != nil {
		return wire.Image{}, errcode.Errorf(
			errcode.Unsupported,
			"%s has no usable camera: %v. Set camera_url in the printer's configuration.",
			p.id,
			err,
		)
	}
	p.deps.ReportStep("take a picture")
	image, err := p.fetchImage(ctx, address)
	if err == nil {
		image, err = imageOrientation.transformImage(image)
	}
	if err != nil {
		return wire.Image{}, errcode.Errorf(
			errcode.Unavailable,
			"The camera of %s returned no image: %v. Check the camera, or set camera_url.",
			p.id,
			err,
		)
	}
	return image, nil
}

func (s *session) findCameraURL(ctx context.Context) (string, orientation, error) {
	if s.config.CameraURL != "" {
		return s.config.CameraURL, orientation{}, nil
	}
	response, _ := s.sendQuery(ctx, "server.webcams.list", nil, nil) // old versions lack this method
	for _, webcam := range response.Get("webcams").Array() {
		if address := webcam.Get("snapshot_url").Str; address != "" && webcam.Get("enabled").Raw != "false" {
			resolved, err := resolveCameraURL(s.baseURL, address)
			return resolved, readOrientation(webcam), err
		}
	}
	return "", orientation{}, errors.New("server.webcams.list returned no webcam with a snapshot URL")
}

// resolveCameraURL returns address, which the printer reported, resolved against base, or an error for a URL on another
// host.
func resolveCameraURL(base *url.URL, address string) (string, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return "", errors.New("the webcam's snapshot_url is not a valid URL")
	}
	resolved := base.ResolveReference(parsed)
	port := resolved.Port()
	switch host := strings.ToLower(parsed.Hostname()); {
	case resolved.Scheme != "http" && resolved.Scheme != "https":
		return "", fmt.Errorf("the webcam's snapshot_url has the scheme %.16q, expected http or https", resolved.Scheme)
	case host == "" && len(port) == 4 && strings.HasPrefix(port, "71"):
		port = "" // a relative address belongs to the web interface, not to Moonraker's own port
	case host != "" && host != base.Hostname() && host != "localhost" && host != "127.0.0.1":
		return "", fmt.Errorf("the webcam's snapshot_url has the host %.64q, expected %s", host, base.Hostname())
	}
	resolved.User, resolved.Host = nil, strings.TrimSuffix(net.JoinHostPort(base.Hostname(), port), ":")
	return resolved.String(), nil
}

func (p *Printer) fetchImage(ctx context.Context, address string) (wire.Image, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return wire.Image{}, errors.New("the snapshot URL is malformed; expected an http or https URL")
	}
	response, err := p.sendHTTPRequest(request)
	if err != nil {
		return wire.Image{}, errors.Unwrap(err) // omits the URL, whose query may contain a token
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxFrameBytes+1))
	switch contentType := http.DetectContentType(data); {
	case err != nil:
		return wire.Image{}, err
	case len(data) > maxFrameBytes:
		return wire.Image{}, fmt.Errorf(
			"the camera's response exceeds %d MB, and may be a stream instead of a snapshot",
			maxFrameBytes>>20,
		)
	case response.StatusCode != http.StatusOK || (contentType != "image/jpeg" && contentType != "image/png"):
		return wire.Image{}, fmt.Errorf(
			"expected HTTP 200 with a JPEG or PNG image, actual HTTP %d with content type %s",
			response.StatusCode,
			contentType,
		)
	default:
		return wire.Image{MIMEType: contentType, Data: data}, nil
	}
}
