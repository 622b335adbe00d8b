// Package httpclient calls a farm's operations through its HTTP API.
package httpclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// Client calls the HTTP API of one farm with one bearer token.
type Client struct {
	URL   string
	Token string
	// AsAgent drops an operator token's permission to act and approve, as /mcp does.
	AsAgent bool
	HTTP    *http.Client
}

// HeaderAsAgent is the name of the HTTP header that transmits Client.AsAgent.
const HeaderAsAgent = "Printherd-As-Agent"

// FetchCatalog returns the catalog of the farm's operations.
func (c *Client) FetchCatalog(ctx context.Context) (catalog operation.Catalog, err error) {
	responseBody, err := c.Do(ctx, http.MethodGet, "/api/v1", nil, 0)
	if err != nil {
		return catalog, err
	}
	return catalog, wire.Unmarshal(responseBody, &catalog)
}

// SendWithProgress calls Send. The HTTP API reports no progress, so the callback is never called.
func (c *Client) SendWithProgress(
	ctx context.Context,
	call operation.Call,
	_ func(bus.Progress),
) (wire.RawJSON, error) {
	return c.Send(ctx, call)
}

// Send runs call as the token's owner, and returns the response body.
func (c *Client) Send(ctx context.Context, call operation.Call) (wire.RawJSON, error) {
	return c.Do(
		ctx,
		http.MethodPost,
		"/api/v1/"+url.PathEscape(call.Operation),
		bytes.NewReader(call.Args),
		int64(len(call.Args)),
	)
}

// Upload adds content, of size bytes, to the library under name, and returns the response of file_add.
func (c *Client) Upload(ctx context.Context, name string, content io.Reader, size int64) (wire.RawJSON, error) {
	return c.Do(ctx, http.MethodPut, "/api/v1/files/"+url.PathEscape(name), content, size)
}

// Do sends one HTTP request with method and a body of size bytes to path, and returns the response body or the error
// that the farm responded with.
func (c *Client) Do(ctx context.Context, method, path string, body io.Reader, size int64) (wire.RawJSON, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.URL, "/")+path, body)
	if err != nil {
		return nil, fmt.Errorf("--url: %w", err)
	}
	request.ContentLength = size
	request.Header.Set("Authorization", "Bearer "+c.Token)
	if c.AsAgent {
		request.Header.Set(HeaderAsAgent, "true")
	}
	response, err := c.HTTP.Do(request)
	if _, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err); isUntrusted {
		return nil, errcode.Errorf(
			errcode.Unavailable,
			"the certificate of %s is not trusted (%v); pass --ca-file, or a --url whose host name matches the "+
				"certificate",
			c.URL,
			err,
		)
	} else if err != nil {
		return nil, errcode.Errorf(
			errcode.Unavailable,
			"no farm responds at %s (%v); start the farm with `printherd serve`, or pass --url",
			c.URL,
			err,
		)
	}
	defer response.Body.Close()
	responseBody, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, errcode.Errorf(
			errcode.Timeout,
			"the response from %s was truncated (%v); check whether the call took effect before repeating it", c.URL,
			err,
		)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return bytes.TrimSpace(responseBody), nil
	}
	var failure errcode.Failure
	if wire.Unmarshal(responseBody, &failure) != nil || failure.Error == nil {
		return nil, errcode.Errorf(
			errcode.Unavailable,
			"%s responded with %s and no printherd error body; check that --url is a printherd farm",
			c.URL,
			response.Status,
		)
	}
	return nil, failure.Error
}

// CallRoute requests path with method, and returns the decoded response. path is one of the web service's own routes,
// such as webapi.OverviewPath.
func (c *Client) CallRoute[Out any](ctx context.Context, method, path string) (out Out, err error) {
	responseBody, err := c.Do(ctx, method, path, nil, 0)
	if err != nil {
		return out, err
	}
	return out, wire.Unmarshal(responseBody, &out)
}
