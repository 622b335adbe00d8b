package moonraker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/fileformat/gcode"
)

// Upload stores file and downloads it to verify it. Moonraker's checksum covers only the stream: with two uploads in
// one second, it has stored the other upload's bytes and returned success.
func (p *Printer) Upload(ctx context.Context, file connectors.File) error {
	p.uploadMu.Lock()
	defer p.uploadMu.Unlock()
	name := file.Name + fileExtension
	sentDigest := newGCodeDigest()
	err := sleep(ctx, p.shared.reserveUploadSlot(p.baseURL.Hostname(), p.timing.uploadInterval))
	if err == nil {
		err = p.postFile(ctx, name, file, sentDigest)
	}
	if err == nil {
		err = p.verifyUpload(ctx, name, sentDigest)
		if err != nil {
			cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.timing.queryTimeout)
			defer cancel()
			err = errors.Join(err, p.Remove(cleanupCtx, file.Name))
		}
	}
	if err != nil {
		return errcode.Errorf(errcode.Refused, "The upload to %s failed for file %q: %v", p.id, name, err)
	}
	return nil
}

// reserveUploadSlot reserves the next upload time for host, and returns the delay until then. The following slot is
// interval later.
func (s *sharedResources) reserveUploadSlot(host string, interval time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	delay := max(time.Until(s.nextUploadAt[host]), 0)
	s.nextUploadAt[host] = time.Now().Add(delay + interval)
	return delay
}

func (p *Printer) postFile(ctx context.Context, name string, file connectors.File, sentDigest *gcodeDigest) error {
	ctx, wrapReader, stop := p.timing.transferTimeouts.WatchProgress(ctx)
	defer stop()
	// The multipart body is assembled around the file's content, so that Content-Length is known: some proxies reject a
	// chunked body.
	var formBuffer bytes.Buffer
	form := multipart.NewWriter(&formBuffer)
	err := errors.Join(form.WriteField("root", "gcodes"), form.WriteField("checksum", file.SHA256))
	_, fileErr := form.CreateFormFile("file", name)
	headerLength := formBuffer.Len()
	if err := errors.Join(err, fileErr, form.Close()); err != nil {
		return err
	}
	body := &requestBody{
		Reader: wrapReader(
			io.MultiReader(
				bytes.NewReader(formBuffer.Bytes()[:headerLength]),
				io.TeeReader(file.Content, sentDigest),
				bytes.NewReader(formBuffer.Bytes()[headerLength:]),
			),
		),
		closed: make(chan struct{}),
	}
	request, err := http.NewRequestWithContext(
		ctx,
		http.MethodPost,
		p.baseURL.JoinPath("server/files/upload").String(),
		body,
	)
	if err != nil {
		return err
	}
	request.Header, request.ContentLength = p.newAuthHeader(), int64(formBuffer.Len())+file.SizeBytes
	request.Header.Set("Content-Type", form.FormDataContentType())
	response, err := p.sendHTTPRequest(request)
	if err != nil {
		err = connectors.PreferContextCause(ctx, err)
	} else {
		response.Body.Close()
	}
	stop()
	<-body.closed
	if err != nil {
		return err
	}
	switch response.StatusCode {
	// a proxy times out while the complete file is being parsed
	case http.StatusOK, http.StatusCreated, http.StatusGatewayTimeout:
		return nil
	case http.StatusUnauthorized:
		return newLoginRefusedError()
	case http.StatusUnprocessableEntity:
		return fmt.Errorf("file %q was corrupted in transit (HTTP 422); check the printer's network", name)
	case http.StatusRequestEntityTooLarge:
		return fmt.Errorf(
			"file size of %d bytes exceeds the size limit of Moonraker or its proxy (HTTP 413); raise "+
				"max_upload_size, or use port 7125",
			file.SizeBytes,
		)
	}
	return fmt.Errorf(
		"the upload response was HTTP %d, expected 201; check the free space on the printer's host, and moonraker.log",
		response.StatusCode,
	)
}

// requestBody signals when the HTTP transport closes the body, which can happen after the response arrives.
type requestBody struct {
	io.Reader
	once   sync.Once
	closed chan struct{}
}

func (b *requestBody) Close() error {
	b.once.Do(func() { close(b.closed) })
	return nil
}

// downloadFile streams the stored file called name to consume.
func (p *Printer) downloadFile(ctx context.Context, name string, consume func(io.Reader) error) error {
	ctx, wrapReader, stop := p.timing.transferTimeouts.WatchProgress(ctx)
	defer stop()
	var address strings.Builder
	address.WriteString(p.baseURL.JoinPath("server/files/gcodes").String())
	for segment := range strings.SplitSeq(name, "/") {
		if segment == ".." {
			return fmt.Errorf("file path %.128q is outside the G-code directory", name)
		}
		address.WriteString("/" + url.PathEscape(segment))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	request.Header = p.newAuthHeader()
	response, err := p.sendHTTPRequest(request)
	if err != nil {
		return connectors.PreferContextCause(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("file %.128q could not be downloaded (HTTP %d)", name, response.StatusCode)
	}
	if err := consume(wrapReader(io.LimitReader(response.Body, gcode.MaxBytes+1))); err != nil {
		return connectors.PreferContextCause(ctx, err)
	}
	return nil
}

// verifyUpload compares the stored file called name with sentDigest. It also indexes the stored file, which object
// processing may have rewritten.
func (p *Printer) verifyUpload(ctx context.Context, name string, sentDigest *gcodeDigest) error {
	return p.downloadFile(ctx, name, func(file io.Reader) error {
		storedDigest := newGCodeDigest()
		file = io.TeeReader(file, storedDigest)
		metadata, scanErr := gcode.Scan(file)
		if _, err := io.Copy(io.Discard, file); err != nil {
			return err
		}
		if !storedDigest.isEqual(sentDigest) {
			return fmt.Errorf(
				"digest of stored file %q differs from the uploaded file's; another client may have written the "+
					"same path concurrently",
				name,
			)
		}
		if scanErr == nil {
			p.cacheLayout(newFileLayout(name, metadata))
		}
		return nil
	})
}

func (p *Printer) fetchLayout(ctx context.Context, name string) (layout *fileLayout, err error) {
	select {
	case p.shared.downloadSemaphore <- struct{}{}:
		defer func() { <-p.shared.downloadSemaphore }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	err = p.downloadFile(ctx, name, func(file io.Reader) error {
		metadata, err := gcode.Scan(file)
		if err == nil {
			layout = newFileLayout(name, metadata)
		}
		return err
	})
	return layout, err
}

// Remove deletes the uploaded file called name.
func (p *Printer) Remove(ctx context.Context, name string) error {
	s, err := p.getSession()
	if err != nil {
		return err
	}
	_, err = s.sendQuery(ctx, "server.files.delete_file", params{"path": "gcodes/" + name + fileExtension}, nil)
	if rpcErr, ok := errors.AsType[*rpcError](
		err,
	); ok &&
		(rpcErr.code == 404 || strings.Contains(rpcErr.message, "Invalid file path")) {
		return nil
	}
	return err
}
