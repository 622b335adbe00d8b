package notifier

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/printherd/printherd/internal/config"
)

const (
	testSecret = "123456:sixteen-characters"
	testLink   = "https://farm.example/printers/bay-1"
	testJPEG   = "\xff\xd8\xff\xe0 a frame"
)

// newHostileMessage returns a message with the excess length and markup that untrusted text from a printer or a file
// can have.
func newHostileMessage() Message {
	return Message{
		ID:       "alarm-1",
		Kind:     "stop",
		IsUrgent: true,
		Link:     testLink,
		Image:    &Image{"image/jpeg", []byte(testJPEG)},
		Title:    "STOP on bay-1\r\nBcc: other@example.com " + strings.Repeat("ü", 200),
		Body:     "@everyone <!channel> [x](http://a.example) \x1b[2J" + strings.Repeat("°C ", 3000),
	}
}

func sendMessage(t *testing.T, settings config.Channel, m Message) error {
	t.Helper()
	if err := (config.Notify{Channels: []config.Channel{settings}}).Validate(); err != nil {
		t.Fatal(err)
	}
	channel, err := New(settings)
	if err != nil {
		t.Fatal(err)
	}
	return channel.Send(t.Context(), m)
}

func sendToHandler(t *testing.T, kind string, m Message, handler http.HandlerFunc) error {
	server := httptest.NewServer(handler)
	defer server.Close()
	return sendMessage(t, config.Channel{
		Kind:   kind,
		URL:    config.Secret(server.URL + "/private-path"),
		Secret: testSecret,
		ChatID: "-42",
	}, m)
}

type capturedRequest struct {
	*http.Request
	body []byte
}

func captureRequest(t *testing.T, kind string, m Message) (actual capturedRequest) {
	err := sendToHandler(t, kind, m, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		actual = capturedRequest{r.Clone(t.Context()), body}
		actual.Body = io.NopCloser(bytes.NewReader(body))
	})
	if err != nil {
		t.Fatal(err)
	}
	return actual
}

func (r capturedRequest) readFormFile(t *testing.T, field string) string {
	file, _, err := r.FormFile(field)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := io.ReadAll(file)
	return string(data)
}

func expectAll(t *testing.T, checks map[string]bool, actual any) {
	t.Helper()
	for description, isSatisfied := range checks {
		if !isSatisfied {
			t.Errorf("expected %s, in %.400v", description, actual)
		}
	}
}

func isWithinLimit(text string, maxBytes int) bool {
	return text != "" && len(text) <= maxBytes && utf8.ValidString(text)
}

func TestNtfy(t *testing.T) {
	m := newHostileMessage()
	r := captureRequest(t, "ntfy", m)
	m.Image, m.IsUrgent = nil, false
	textOnlyRequest := captureRequest(t, "ntfy", m)
	expectAll(t, map[string]bool{
		"the image as the body": string(r.body) == testJPEG && r.FormValue("filename") == "snapshot.jpg" &&
			isWithinLimit(r.FormValue("message"), 4096),
		"the top priority": r.FormValue("priority") == "5" && textOnlyRequest.FormValue("priority") == "",
		"the link and the token": r.FormValue("click") == testLink &&
			r.Header.Get("Authorization") == "Bearer "+testSecret,
		"a text that fits": isWithinLimit(string(textOnlyRequest.body), 4096) &&
			!bytes.Contains(textOnlyRequest.body, []byte("\x1b")),
	}, r.URL)
}

func TestTelegram(t *testing.T) {
	m := newHostileMessage()
	r := captureRequest(t, "telegram", m)
	m.Image = nil
	textOnlyRequest := captureRequest(t, "telegram", m)
	var text struct{ Text string }
	expectAll(t, map[string]bool{
		"sendPhoto": strings.HasSuffix(r.URL.Path, "/bot"+testSecret+"/sendPhoto") &&
			r.readFormFile(t, "photo") == testJPEG &&
			r.FormValue("chat_id") == "-42",
		"a caption with its link": isWithinLimit(r.FormValue("caption"), 1024) &&
			strings.HasSuffix(r.FormValue("caption"), testLink),
		"sendMessage": strings.HasSuffix(textOnlyRequest.URL.Path, "/sendMessage") &&
			json.Unmarshal(textOnlyRequest.body, &text) == nil &&
			isWithinLimit(text.Text, 4096),
		"no markup": !bytes.Contains(append(r.body, textOnlyRequest.body...), []byte("parse_mode")),
	}, r.URL)
}

func TestDiscord(t *testing.T) {
	r := captureRequest(t, "discord", newHostileMessage())
	var payload struct{ Content string }
	expectAll(t, map[string]bool{
		"the image": r.readFormFile(t, "files[0]") == testJPEG && r.FormValue("wait") == "true",
		"content with its link": json.Unmarshal([]byte(r.FormValue("payload_json")), &payload) == nil &&
			isWithinLimit(payload.Content, 2000) &&
			strings.HasSuffix(payload.Content, testLink),
		"no mention or markup": strings.Contains(r.FormValue("payload_json"), `"allowed_mentions":{"parse":[]}`) &&
			strings.Contains(payload.Content, `\[x\]`),
	}, payload)
}

func TestSlack(t *testing.T) {
	var payload struct {
		Blocks []struct{ Text struct{ Type, Text string } }
	}
	if err := json.Unmarshal(
		captureRequest(t, "slack", newHostileMessage()).body,
		&payload,
	); err != nil ||
		len(payload.Blocks) != 3 {
		t.Fatal(payload, err)
	}
	header := payload.Blocks[0].Text
	body := payload.Blocks[1].Text
	expectAll(t, map[string]bool{
		"blocks that fit": isWithinLimit(header.Text, 150) && isWithinLimit(body.Text, 3000),
		"no markup":       body.Type == "plain_text" && !strings.Contains(body.Text, "<!"),
		"the link":        strings.HasPrefix(payload.Blocks[2].Text.Text, "<"+testLink+"|"),
	}, payload)
}

func TestWebhook(t *testing.T) {
	r := captureRequest(t, "webhook", newHostileMessage())
	timestamp, signature, _ := strings.Cut(strings.TrimPrefix(r.Header.Get(SignatureHeader), "t="), ",v1=")
	mac := hmac.New(sha256.New, []byte(testSecret))
	mac.Write(append([]byte(timestamp+"."), r.body...))
	var actual Message
	expectAll(t, map[string]bool{
		"a valid signature": signature == fmt.Sprintf("%x", mac.Sum(nil)),
		"the message": json.Unmarshal(r.body, &actual) == nil && actual.ID == "alarm-1" &&
			string(actual.Image.Data) == testJPEG,
	}, r.Header)
}

func TestRejectedImageFallsBackToText(t *testing.T) {
	err := sendToHandler(t, "ntfy", newHostileMessage(), func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("filename") != "" {
			http.Error(w, `{"code":40014,"error":"attachments not allowed"}`, http.StatusBadRequest)
		}
	})
	if err != nil {
		t.Error(err)
	}
}

func TestRetryAfter(t *testing.T) {
	for responseBody, header := range map[string]string{
		`{"retry_after":7}`:                           "",
		`{"ok":false,"parameters":{"retry_after":7}}`: "",
		"rate_limited":                                "7",
	} {
		err := sendToHandler(t, "slack", newHostileMessage(), func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			http.Error(w, responseBody, http.StatusTooManyRequests)
		})
		if failure, ok := errors.AsType[*Error](err); !ok || failure.RetryAfter != 7*time.Second {
			t.Errorf("%s: %#v", responseBody, err)
		}
	}
}

func TestErrorsContainNoSecret(t *testing.T) {
	for _, kind := range []string{"ntfy", "telegram", "discord", "slack", "webhook"} {
		for name, handler := range map[string]http.HandlerFunc{
			"an echo": func(w http.ResponseWriter, r *http.Request) {
				request, _ := httputil.DumpRequest(r, false)
				http.Error(w, string(request), http.StatusNotFound)
			},
			"a dropped connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
			"a redirect": func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/elsewhere" {
					http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
				}
			},
		} {
			err := sendToHandler(t, kind, Message{Title: "t", Body: "b"}, handler)
			if err == nil || strings.Contains(err.Error(), "sixteen") || strings.Contains(err.Error(), "private-path") {
				t.Errorf("%s, %s: %v", kind, name, err)
			}
		}
	}
}
