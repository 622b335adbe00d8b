package notifier

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strconv"
	"time"

	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/noredirect"
)

// Ping sends a GET request to address, the URL of an external heartbeat monitor, and returns an error unless the status
// is 2xx.
func Ping(ctx context.Context, address config.Secret) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if sendErr := redactError(
		sendRequest(ctx, http.MethodGet, address.Reveal(), http.Header{}, nil),
		address,
		"",
	); sendErr != nil {
		return sendErr
	}
	return nil
}

func sendRequest(ctx context.Context, method, address string, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = header
	request.Header.Set("User-Agent", "printherd")
	// Messages are sent hours apart, so an idle connection would be stale before its reuse.
	client := noredirect.NewClient(&http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true})
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	responseBody, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
	retryDelay := parseRetryAfter(response.Header, responseBody)
	return &Error{
		Reason:     fmt.Sprintf("server returned status %d: %s", response.StatusCode, responseBody),
		RetryAfter: retryDelay,
		isRejected: retryDelay == 0,
	}
}

// parseRetryAfter returns the delay from Retry-After in header, or from the equivalent field in a Discord or Telegram
// responseBody.
func parseRetryAfter(header http.Header, responseBody []byte) time.Duration {
	var parsed struct {
		RetryAfter float64 `json:"retry_after"`
		Parameters struct {
			RetryAfter float64 `json:"retry_after"`
		} `json:"parameters"`
	}
	_ = json.Unmarshal(responseBody, &parsed) // any other body leaves the fields zero
	seconds, _ := strconv.Atoi(header.Get("Retry-After"))
	return time.Duration(
		min(max(float64(seconds), parsed.RetryAfter, parsed.Parameters.RetryAfter, 0), 3600) * float64(time.Second),
	)
}

func postJSON(ctx context.Context, address string, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return sendRequest(ctx, http.MethodPost, address, http.Header{"Content-Type": {"application/json"}}, body)
}

func postImage(ctx context.Context, address string, fields map[string]string, imageField string, image *Image) error {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for name, value := range fields {
		if err := form.WriteField(name, value); err != nil {
			return err
		}
	}
	part, err := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition(imageField, image.getFileName())},
		"Content-Type":        {http.DetectContentType(image.Data)},
	})
	if err != nil {
		return err
	}
	if _, err := part.Write(image.Data); err != nil {
		return err
	}
	if err := form.Close(); err != nil {
		return err
	}
	return sendRequest(
		ctx,
		http.MethodPost,
		address,
		http.Header{"Content-Type": {form.FormDataContentType()}},
		body.Bytes(),
	)
}
