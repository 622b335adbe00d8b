package config

import (
	"errors"
	"fmt"
	"net/url"
	"time"
)

// Watch configures the watch service. Every key is optional.
type Watch struct {
	// StallTimeout is the time without progress after which a print is stalled. Zero selects the default.
	StallTimeout time.Duration `yaml:"stall_after"`
	// OfflineTimeout is how long a printer may be unreachable during a print. Zero selects the default.
	OfflineTimeout time.Duration `yaml:"silent_after"`
	Obico          *Obico        `yaml:"obico"`
}

// Obico configures a self-hosted ml_api service, which scores camera frames.
type Obico struct {
	URL string `yaml:"url"`
	// FarmURL is the URL at which ml_api reaches this farm, because it fetches each frame itself.
	FarmURL   string `yaml:"farm_url"`
	Token     Secret `yaml:"token"`
	TokenFile string `yaml:"token_file"`
	TokenEnv  string `yaml:"token_env"`
}

// ResolveToken returns ml_api's token, or "" if it needs none.
func (o Obico) ResolveToken() (Secret, error) {
	return ResolveSecret("obico.token", o.Token, o.TokenFile, o.TokenEnv)
}

// Validate returns the first errors in the section, each of which begins with the invalid key.
func (w Watch) Validate() error {
	if err := errors.Join(
		validateMinDuration("stall_after", w.StallTimeout, time.Second),
		validateMinDuration("silent_after", w.OfflineTimeout, time.Second),
	); err != nil ||
		w.Obico == nil {
		return err
	}
	_, err := w.Obico.ResolveToken()
	return errors.Join(
		validateHTTPURL("obico.url", w.Obico.URL),
		validateHTTPURL("obico.farm_url", w.Obico.FarmURL),
		err,
	)
}

// ListSecretFiles returns the paths of the files that this section reads secrets from.
func (w Watch) ListSecretFiles() []string {
	if w.Obico == nil || w.Obico.TokenFile == "" {
		return nil
	}
	return []string{w.Obico.TokenFile}
}

func validateMinDuration(key string, duration, minDuration time.Duration) error {
	if duration != 0 && duration < minDuration {
		return fmt.Errorf(
			"%s: %v is below the minimum of %v; include the unit, such as 10m",
			key,
			duration,
			minDuration,
		)
	}
	return nil
}

// validateHTTPURL returns an error that names key unless address is an http or https URL. The error omits address,
// because it may be a credential.
func validateHTTPURL(key, address string) error {
	if u, err := url.Parse(address); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return fmt.Errorf("%s: expected a URL that starts with http:// or https://", key)
	}
	return nil
}
