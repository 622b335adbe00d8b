package notifier

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

var discordMarkupPattern = regexp.MustCompile("(?m)[\\\\*_~`|<>\\[\\]]|^[#-]")

// buildURL returns the channel's address with the non-empty parameters added to its query.
func (c *Channel) buildURL(parameters map[string]string) (string, error) {
	u, err := url.Parse(c.address.Reveal())
	if err != nil {
		return "", err
	}
	query := u.Query()
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	u.RawQuery = query.Encode()
	return u.String(), nil
}

// sendNtfy sends m to ntfy. An image is sent as the request body, with the text in query parameters. ntfy converts a
// message over 4,096 bytes to an attachment.
func (c *Channel) sendNtfy(ctx context.Context, m Message) error {
	parameters := map[string]string{"title": truncateText(m.Title, 250), "click": m.Link}
	if m.IsUrgent {
		parameters["priority"], parameters["tags"] = "5", "rotating_light"
	}
	body := []byte(truncateText(m.Body, 4000))
	if m.Image != nil {
		// The text limit is lower with an image, because a reverse proxy may allow only 8 KB for the encoded URL.
		parameters["message"], parameters["filename"], body = truncateText(
			m.Body,
			2000,
		), m.Image.getFileName(), m.Image.Data
	}
	address, err := c.buildURL(parameters)
	if err != nil {
		return err
	}
	header := http.Header{}
	if c.secret != "" {
		header.Set("Authorization", "Bearer "+c.secret.Reveal())
	}
	return sendRequest(ctx, http.MethodPut, address, header, body)
}

// sendTelegram sends m within Telegram's limits of 4,096 characters per message and 1,024 per photo caption. Without
// parse_mode both are plain text.
func (c *Channel) sendTelegram(ctx context.Context, m Message) error {
	botURL := strings.TrimRight(c.address.Reveal(), "/") + "/bot" + c.secret.Reveal()
	text := m.Title + "\n" + m.Body
	if m.Image != nil {
		return postImage(ctx, botURL+"/sendPhoto", map[string]string{
			"chat_id": c.settings.ChatID,
			"caption": appendLink(text, m.Link, 1024),
		}, "photo", m.Image)
	}
	return postJSON(ctx, botURL+"/sendMessage", map[string]any{
		"chat_id": c.settings.ChatID, "text": appendLink(text, m.Link, 4096),
		"link_preview_options": map[string]bool{"is_disabled": true},
	})
}

// sendDiscord sends m within Discord's limit of 2,000 characters of Markdown. Without the wait parameter, Discord
// reports success for a message that it did not save.
func (c *Channel) sendDiscord(ctx context.Context, m Message) error {
	const suppressEmbeds = 1 << 2
	address, err := c.buildURL(map[string]string{"wait": "true"})
	if err != nil {
		return err
	}
	text := "**" + discordMarkupPattern.ReplaceAllString(
		truncateText(m.Title, 250),
		`\$0`,
	) + "**\n" + discordMarkupPattern.ReplaceAllString(
		m.Body,
		`\$0`,
	)
	payload, err := json.Marshal(map[string]any{
		"content": appendLink(text, m.Link, 2000), "flags": suppressEmbeds,
		"allowed_mentions": map[string][]string{"parse": {}},
	})
	if err != nil {
		return err
	}
	if m.Image != nil {
		return postImage(ctx, address, map[string]string{"payload_json": string(payload)}, "files[0]", m.Image)
	}
	return postJSON(ctx, address, json.RawMessage(payload))
}

// sendSlack sends m within Slack's limits of 150 characters per header and 3,000 per section. An incoming webhook
// cannot upload an image.
func (c *Channel) sendSlack(ctx context.Context, m Message) error {
	type textObject struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	type block struct {
		Type string     `json:"type"`
		Text textObject `json:"text"`
	}
	escapeText := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace
	blocks := []block{
		{"header", textObject{"plain_text", truncateText(escapeText(m.Title), 150)}},
		{"section", textObject{"plain_text", truncateText(escapeText(m.Body), 3000)}},
	}
	if m.Link != "" {
		blocks = append(blocks, block{"section", textObject{"mrkdwn", "<" + escapeText(m.Link) + "|Open printherd>"}})
	}
	return postJSON(ctx, c.address.Reveal(), map[string]any{
		"text":   truncateText(escapeText(m.Title), 3000),
		"blocks": blocks,
	})
}

// SignatureHeader carries "t=UNIX,v1=HEX" on a webhook, where HEX is the
// HMAC-SHA256, under the channel's secret, of UNIX, a dot and the body.
const SignatureHeader = "Printherd-Signature"

func (c *Channel) sendWebhook(ctx context.Context, m Message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	now := time.Now().Unix()
	mac := hmac.New(sha256.New, []byte(c.secret.Reveal()))
	fmt.Fprintf(mac, "%d.%s", now, body)
	return sendRequest(ctx, http.MethodPost, c.address.Reveal(), http.Header{
		"Content-Type":  {"application/json"},
		SignatureHeader: {fmt.Sprintf("t=%d,v1=%x", now, mac.Sum(nil))},
	}, body)
}
