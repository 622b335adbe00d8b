package config

import (
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Windows and minimal containers have no time zone database
)

var channelNamePattern = regexp.MustCompile(`^[\w-]{1,40}$`)

// Notify configures the delivery of notifications. Without a channel, no notification is sent.
type Notify struct {
	Channels []Channel `yaml:"channels"`
	// Timezone applies to QuietHours and DigestAt. The default is the machine's time zone.
	Timezone string `yaml:"timezone"`
	// QuietHours, such as "22:00-07:00", defer every notification except a STOP.
	QuietHours string `yaml:"quiet_hours"`
	// DigestAt is a time of day, or "off"; by default 07:00.
	DigestAt string `yaml:"digest_at"`
	// RepeatInterval is the interval at which an unacknowledged STOP is sent again. Zero selects the default.
	RepeatInterval time.Duration `yaml:"repeat_every"`
	Heartbeat      *Heartbeat    `yaml:"heartbeat"`
}

// Address is a URL that may itself be a credential, as a webhook's is.
type Address struct {
	URL     Secret `yaml:"url"`
	URLFile string `yaml:"url_file"`
	URLEnv  string `yaml:"url_env"`
}

// ResolveURL returns the URL, or "" if none is configured.
func (a Address) ResolveURL() (Secret, error) {
	return ResolveSecret("url", a.URL, a.URLFile, a.URLEnv)
}

// Heartbeat configures periodic requests to an external monitoring service, which raises an alert when the requests
// stop.
type Heartbeat struct {
	Address `yaml:",inline"`
	// Interval is the time between requests. Zero selects the default.
	Interval time.Duration `yaml:"every"`
}

// Channel is one destination of notifications.
type Channel struct {
	Kind string `yaml:"kind"`
	// Name distinguishes channels of one kind. The default is Kind.
	Name    string `yaml:"name"`
	Address `yaml:",inline"`
	// Secret is an access token, a bot token, a password or a signing key, depending on Kind.
	Secret     Secret `yaml:"secret"`
	SecretFile string `yaml:"secret_file"`
	SecretEnv  string `yaml:"secret_env"`

	ChatID   string   `yaml:"chat_id"`
	Username string   `yaml:"username"`
	From     string   `yaml:"from"`
	To       []string `yaml:"to"`

	// MessageKinds restricts the channel to a subset of stop, watch, approval and digest.
	MessageKinds []string `yaml:"only"`
	// EscalationDelay makes this an escalation channel, which receives only a STOP that has been unacknowledged for
	// this duration.
	EscalationDelay time.Duration `yaml:"after"`
}

// Label returns Name, or Kind in lower case if Name is empty.
func (c Channel) Label() string {
	if c.Name != "" {
		return c.Name
	}
	return strings.ToLower(c.Kind)
}

// ResolveSecret returns the channel's secret, or "" if none is configured.
func (c Channel) ResolveSecret() (Secret, error) {
	return ResolveSecret("secret", c.Secret, c.SecretFile, c.SecretEnv)
}

// AcceptsKind reports whether MessageKinds is empty or contains kind.
func (c Channel) AcceptsKind(kind string) bool {
	return len(c.MessageKinds) == 0 ||
		slices.ContainsFunc(c.MessageKinds, func(k string) bool { return strings.EqualFold(k, kind) })
}

// Schedule holds Notify's times of day, as minutes after midnight in Location.
type Schedule struct {
	Location *time.Location
	// QuietStartMinute equals QuietEndMinute if there are no quiet hours.
	QuietStartMinute, QuietEndMinute int
	// DigestMinute is negative if the digest is disabled.
	DigestMinute int
}

// IsQuietTime reports whether t is within the quiet hours.
func (s Schedule) IsQuietTime(t time.Time) bool {
	const minutesPerDay = 24 * 60
	hour, minute, _ := t.In(s.Location).Clock()
	return (hour*60+minute-s.QuietStartMinute+
		minutesPerDay)%minutesPerDay < (s.QuietEndMinute-s.QuietStartMinute+minutesPerDay)%minutesPerDay
}

// ParseSchedule returns the Schedule that Timezone, QuietHours and DigestAt specify.
func (n Notify) ParseSchedule() (Schedule, error) {
	s := Schedule{Location: time.Local, DigestMinute: 7 * 60}
	var err error
	if n.Timezone != "" {
		s.Location, err = time.LoadLocation(n.Timezone)
		if err != nil {
			return s, fmt.Errorf("timezone: %q is not a time zone; expected a name such as Europe/Berlin", n.Timezone)
		}
	}
	if n.QuietHours != "" {
		startText, endText, _ := strings.Cut(strings.NewReplacer("–", "-", " to ", "-").Replace(n.QuietHours), "-")
		s.QuietStartMinute, s.QuietEndMinute = parseMinuteOfDay(startText), parseMinuteOfDay(endText)
		if s.QuietStartMinute < 0 || s.QuietEndMinute < 0 || s.QuietStartMinute == s.QuietEndMinute {
			return s, fmt.Errorf(
				"quiet_hours: %q is invalid; expected a range of two different times, such as 22:00-07:00",
				n.QuietHours,
			)
		}
	}
	if n.DigestAt != "" {
		s.DigestMinute = parseMinuteOfDay(n.DigestAt)
		if s.DigestMinute < 0 && !strings.EqualFold(n.DigestAt, "off") {
			return s, fmt.Errorf(
				"digest_at: %q is not a time of day; expected a value such as 07:00, or off",
				n.DigestAt,
			)
		}
	}
	return s, nil
}

// parseMinuteOfDay returns the minutes after midnight, or -1 if text is not a time of day.
func parseMinuteOfDay(text string) int {
	text = strings.ToUpper(strings.ReplaceAll(text, " ", ""))
	for _, layout := range []string{"15:04", "3:04PM", "3PM"} {
		if t, err := time.Parse(layout, strings.Replace(text, "24:00", "00:00", 1)); err == nil {
			return t.Hour()*60 + t.Minute()
		}
	}
	return -1
}

// Validate returns the first error in the section. The error message begins with the invalid key.
func (n Notify) Validate() error {
	if _, err := n.ParseSchedule(); err != nil {
		return err
	}
	if err := validateMinDuration("repeat_every", n.RepeatInterval, time.Minute); err != nil {
		return err
	}
	for i, c := range n.Channels {
		err := c.validate()
		if err == nil &&
			slices.ContainsFunc(n.Channels[:i], func(other Channel) bool { return other.Label() == c.Label() }) {
			err = fmt.Errorf("name: duplicate channel name %s; channel names must be unique", c.Label())
		}
		if err != nil {
			return fmt.Errorf("channels[%d].%w", i, err)
		}
	}
	if n.Heartbeat == nil {
		return nil
	}
	address, err := n.Heartbeat.ResolveURL()
	if err != nil {
		return fmt.Errorf("heartbeat.%w", err)
	}
	return errors.Join(
		validateHTTPURL("heartbeat.url", address.Reveal()),
		validateMinDuration("heartbeat.every", n.Heartbeat.Interval, time.Second),
	)
}

func (c Channel) validate() error {
	address, err := c.ResolveURL()
	if err != nil {
		return err
	}
	secret, err := c.ResolveSecret()
	if err != nil {
		return err
	}
	kind := strings.ToLower(c.Kind)
	switch {
	case !slices.Contains([]string{"ntfy", "telegram", "discord", "slack", "email", "webhook"}, kind):
		return fmt.Errorf("kind: %q is not one of ntfy, telegram, discord, slack, email and webhook", c.Kind)
	case !channelNamePattern.MatchString(c.Label()):
		return fmt.Errorf("name: expected up to 40 letters, digits, hyphens and underscores, actual %.64q", c.Label())
	case kind == "webhook" && len(secret) < 16:
		return errors.New("secret: expected a signing key of at least 16 characters for a webhook channel")
	case kind == "telegram" && secret == "":
		return errors.New("secret: value is missing; expected the bot's token")
	case kind == "telegram" && c.ChatID == "":
		return errors.New("chat_id: value is missing; expected the id of the chat that the bot posts to")
	case c.EscalationDelay > 0 && !c.AcceptsKind("stop"):
		return errors.New(
			"only: a channel with an escalation delay (after) receives only STOP alarms, so the list must include stop",
		)
	}
	for _, messageKind := range c.MessageKinds {
		if !slices.Contains([]string{"stop", "watch", "approval", "digest"}, strings.ToLower(messageKind)) {
			return fmt.Errorf("only: %q is not one of stop, watch, approval and digest", messageKind)
		}
	}
	if err := validateMinDuration("after", c.EscalationDelay, time.Second); err != nil {
		return err
	}
	switch {
	case kind == "email":
		return c.validateEmail(address.Reveal(), secret)
	case kind == "telegram" && address == "":
		return nil
	}
	if u, err := url.Parse(
		address.Reveal(),
	); err == nil && kind == "ntfy" && u.Host != "" &&
		strings.Trim(u.Path, "/") == "" {
		return errors.New("url: the URL must end with the topic, as in https://ntfy.sh/my-topic")
	}
	return validateHTTPURL("url", address.Reveal())
}

func (c Channel) validateEmail(address string, password Secret) error {
	if u, err := url.Parse(
		address,
	); err != nil || (u.Scheme != "smtp" && u.Scheme != "smtps") || u.Hostname() == "" ||
		u.User != nil {
		return errors.New(
			"url: expected smtp://HOST:587 or smtps://HOST:465, with the credentials in username and secret",
		)
	}
	if (c.Username == "") != (password == "") {
		return errors.New("username: set both username and secret, or neither")
	}
	if _, err := mail.ParseAddress(c.From); err != nil {
		return fmt.Errorf("from: %q is not an email address (%w)", c.From, err)
	}
	if len(c.To) == 0 {
		return errors.New("to: expected at least one email address")
	}
	for _, recipient := range c.To {
		if _, err := mail.ParseAddress(recipient); err != nil {
			return fmt.Errorf("to: %q is not an email address (%w)", recipient, err)
		}
	}
	return nil
}

// ListSecretFiles returns the paths of the files that this section reads secrets from.
func (n Notify) ListSecretFiles() []string {
	var files []string
	for _, c := range n.Channels {
		files = append(files, c.URLFile, c.SecretFile)
	}
	if n.Heartbeat != nil {
		files = append(files, n.Heartbeat.URLFile)
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}
