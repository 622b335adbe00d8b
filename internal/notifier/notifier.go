// Package notifier sends one message to an operator by ntfy, Telegram, Discord, Slack, email or a signed webhook.
//
// A message is always sent as plain text, truncated to the service's limits, with mentions disabled. No error contains
// a channel's address or secret. Redirects are not followed. Send does not retry; that is the caller's responsibility.
package notifier

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/printherd/printherd/internal/config"
)

// Message is the content of one notification.
type Message struct {
	// ID is the same for every attempt to send one message, so that a receiver can deduplicate.
	ID string `json:"id"`
	// Kind is stop, watch, approval, digest or test.
	Kind     string `json:"kind"`
	Title    string `json:"title"`
	Body     string `json:"body"`
	Link     string `json:"link,omitempty"`
	IsUrgent bool   `json:"urgent"`
	// Data is the source record of the message. It is sent only to a webhook.
	Data jsontext.Value `json:"data,omitempty"`
	// Group holds the record of each notice in a message that combines several notices. Data is then the record of the
	// first notice.
	Group []jsontext.Value `json:"group,omitempty"`
	Image *Image           `json:"picture,omitempty"`
}

// Image is a camera frame.
type Image struct {
	MIMEType string `json:"mime_type"`
	Data     []byte `json:"data"`
}

func (image *Image) getFileName() string {
	if image.MIMEType == "image/png" {
		return "snapshot.png"
	}
	return "snapshot.jpg"
}

// Error is a failure to send.
type Error struct {
	Reason string
	// RetryAfter is the backoff that the service requested, or zero.
	RetryAfter time.Duration
	// isRejected is set if the service rejected the message or the request timed out.
	isRejected bool
}

func (e *Error) Error() string { return e.Reason }

const sendTimeout = 20 * time.Second

// Channel is one configured notification destination.
type Channel struct {
	settings       config.Channel
	address        config.Secret
	secret         config.Secret
	deliverMessage func(*Channel, context.Context, Message) error
	// dial connects to a mail server.
	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// New returns a channel for settings, which must be validated. It opens no connection.
func New(settings config.Channel) (*Channel, error) {
	address, addressErr := settings.ResolveURL()
	secret, secretErr := settings.ResolveSecret()
	c := &Channel{settings: settings, address: address, secret: secret, dial: new(net.Dialer).DialContext}
	switch strings.ToLower(settings.Kind) {
	case "ntfy":
		c.deliverMessage = (*Channel).sendNtfy
	case "telegram":
		c.deliverMessage = (*Channel).sendTelegram
		c.address = cmp.Or(address, "https://api.telegram.org")
	case "discord":
		c.deliverMessage = (*Channel).sendDiscord
	case "slack":
		c.deliverMessage = (*Channel).sendSlack
	case "email":
		c.deliverMessage = (*Channel).sendEmail
	case "webhook":
		c.deliverMessage = (*Channel).sendWebhook
	default:
		return nil, fmt.Errorf(
			"kind: %q is invalid; expected ntfy, telegram, discord, slack, email or webhook",
			settings.Kind,
		)
	}
	return c, errors.Join(addressErr, secretErr)
}

// Send delivers m. If the service rejects a message with an image, Send repeats it without the image. Any error is an
// *Error.
func (c *Channel) Send(ctx context.Context, m Message) error {
	m.Title = strings.Join(strings.Fields(replaceUnprintable(m.Title)), " ")
	m.Body = replaceUnprintable(m.Body)
	sendErr := c.sendOnce(ctx, m)
	// An image may be too large for the service, or for a slow connection.
	if sendErr != nil && m.Image != nil && sendErr.isRejected {
		m.Image = nil
		sendErr = c.sendOnce(ctx, m)
	}
	if sendErr != nil {
		return sendErr
	}
	return nil
}

func (c *Channel) sendOnce(ctx context.Context, m Message) *Error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return redactError(c.deliverMessage(c, ctx, m), c.address, c.secret)
}

// redactError returns err as an Error without the secrets in address and secret, since a server may echo the request.
func redactError(err error, address, secret config.Secret) *Error {
	if err == nil {
		return nil
	}
	sendErr, ok := errors.AsType[*Error](err)
	if !ok {
		if urlErr, isURLError := errors.AsType[*url.Error](err); isURLError {
			err = urlErr.Err
		}
		sendErr = &Error{Reason: err.Error(), isRejected: errors.Is(err, context.DeadlineExceeded)}
	}
	secrets := []string{secret.Reveal(), url.QueryEscape(secret.Reveal())}
	if u, err := url.Parse(address.Reveal()); err == nil {
		password, _ := u.User.Password()
		secrets = append(
			append(secrets, password),
			strings.FieldsFunc(
				u.EscapedPath()+"/"+u.RawQuery,
				func(r rune) bool { return r == '/' || r == '&' || r == '=' },
			)...)
	}
	for i, text := range secrets {
		if text != "" && (i < 3 || len(text) >= 6) { // a shorter path segment is a common word, such as "api"
			sendErr.Reason = strings.ReplaceAll(sendErr.Reason, text, secret.String())
		}
	}
	sendErr.Reason = truncateText(strings.Join(strings.Fields(replaceUnprintable(sendErr.Reason)), " "), 300)
	return sendErr
}

func replaceUnprintable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}

// truncateText truncates text to maxBytes. The result is also within maxBytes characters, however a service counts
// them.
func truncateText(text string, maxBytes int) string {
	const ellipsis = "…"
	if len(text) <= maxBytes {
		return text
	}
	end := max(0, maxBytes-len(ellipsis))
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}

// appendLink returns text and link joined within maxBytes. It truncates only text, since the operator needs link to
// respond.
func appendLink(text, link string, maxBytes int) string {
	if link == "" {
		return truncateText(text, maxBytes)
	}
	return truncateText(text, maxBytes-len(link)-1) + "\n" + link
}
