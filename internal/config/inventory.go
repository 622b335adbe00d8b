package config

import (
	"errors"
	"fmt"
)

// Inventory configures spools and orders.
type Inventory struct {
	// SpoolmanURL is the URL of the farm's Spoolman server, without /api/v1.
	SpoolmanURL string `yaml:"spoolman_url"`
	// OrderWebhook receives each approved filament_order.
	OrderWebhook Address `yaml:"order_webhook"`
}

// Validate returns the first error in the section. The error message begins with the invalid key.
func (i Inventory) Validate() error {
	if _, ok := ParseHTTPURL(i.SpoolmanURL); i.SpoolmanURL != "" && !ok {
		return errors.New("spoolman_url: expected Spoolman's URL without a password, such as http://192.0.2.20:7912")
	}
	webhook, err := i.OrderWebhook.ResolveURL()
	if err != nil {
		return fmt.Errorf("order_webhook: %w", err)
	}
	if _, ok := ParseHTTPURL(webhook.Reveal()); webhook != "" && !ok {
		return errors.New("order_webhook: url must begin with http:// or https://")
	}
	return nil
}

// ListSecretFiles returns the paths of the files that this section reads secrets from.
func (i Inventory) ListSecretFiles() []string {
	if i.OrderWebhook.URLFile == "" {
		return nil
	}
	return []string{i.OrderWebhook.URLFile}
}
