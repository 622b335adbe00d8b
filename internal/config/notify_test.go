package config

import (
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"
)

func TestNotifyErrorsNameKeyAndOmitSecrets(t *testing.T) {
	for text, expectedKey := range map[string]string{
		`{quiet_hours: 10pm to 7 AM, digest_at: 6:45, timezone: Europe/Berlin, channels: [{kind: Telegram, secret: s3cr3t, chat_id: -100}]}`: "",
		`{quiet_hours: nights}`:                                      "quiet_hours",
		`{digest_at: "25:00"}`:                                       "digest_at",
		`{timezone: Berlin}`:                                         "timezone",
		`{repeat_every: 5s}`:                                         "repeat_every",
		`{heartbeat: {url: s3cr3t}}`:                                 "heartbeat.url",
		`{channels: [{kind: pager}]}`:                                "channels[0].kind",
		`{channels: [{kind: slack, url: s3cr3t/s3cr3t}]}`:            "channels[0].url",
		`{channels: [{kind: ntfy, url: "https://s3cr3t.example/"}]}`: "channels[0].url",
		`{channels: [{kind: webhook, url: "https://a.example", secret: s3cr3t}]}`:               "channels[0].secret",
		`{channels: [{kind: slack, url: "https://a.example", only: [stops]}]}`:                  "channels[0].only",
		`{channels: [{kind: email, url: "smtp://me:s3cr3t@a.example"}]}`:                        "channels[0].url",
		`{channels: [{kind: email, url: "smtp://a.example", from: a@a.example, to: [nobody]}]}`: "channels[0].to",
		`{channels: [&a {kind: slack, url: "https://a.example"}, *a]}`:                          "channels[1].name",
	} {
		var n Notify
		if err := yaml.Load([]byte(text), &n, yaml.WithKnownFields()); err != nil {
			t.Fatal(text, err)
		}
		if err := n.Validate(); (err == nil) != (expectedKey == "") ||
			(err != nil && (!strings.HasPrefix(err.Error(), expectedKey+": ") ||
				strings.Contains(err.Error(), "s3cr3t"))) {
			t.Errorf("%s: %v, expected an error about %q", text, err, expectedKey)
		}
	}
}

func TestQuietHours(t *testing.T) {
	for hours, expected := range map[string]string{
		"":            "........................",
		"22:00-07:00": "qqqqqqq...............qq",
		"1pm–3pm":     ".............qq.........",
		"20:00-24:00": "....................qqqq",
	} {
		schedule, err := Notify{QuietHours: hours, Timezone: "Asia/Tokyo"}.ParseSchedule()
		actual := ""
		for hour := range 24 {
			actual += map[bool]string{true: "q", false: "."}[schedule.IsQuietTime(time.Date(2030, 1, 1, hour-9, 0, 0, 0, time.UTC))]
		}
		if err != nil || actual != expected {
			t.Errorf("%q: %s, %v; expected %s", hours, actual, err, expected)
		}
	}
}
