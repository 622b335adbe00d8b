//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/printherd/printherd/connectors/bambu"
)

var receivedAtPattern = regexp.MustCompile(`"receivedAt":\d+`)

// fdmMonster controls an installed FDM Monster 2.1.
type fdmMonster struct {
	*bench
	nodePath, installDir string
	// apiURL is the base URL of its REST API; start sets it.
	apiURL string
}

const fdmMonsterEntryPoint = "node_modules/@fdm-monster/server/dist/index.js"

func (m *fdmMonster) start(dir string) (*process, error) {
	port, err := findFreePort()
	if err != nil {
		return nil, err
	}
	m.apiURL = fmt.Sprintf("http://127.0.0.1:%d/api/v2", port)
	p, err := m.startProcess(dir, []string{
		"NODE_ENV=production",
		fmt.Sprint("SERVER_PORT=", port),
		"MEDIA_PATH=" + filepath.Join(dir, "media"),
		"DATABASE_PATH=" + filepath.Join(dir, "database"),
	},
		m.nodePath, filepath.Join(m.installDir, fdmMonsterEntryPoint))
	if err != nil {
		return nil, err
	}
	if err := m.waitUntil(time.Minute, 250*time.Millisecond, func() error {
		return cmp.Or(p.checkAlive(), sendJSONRequest(m.ctx, http.MethodGet, m.apiURL+"/auth/login-required", nil, nil))
	}); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

func (m *fdmMonster) registerPrinters(printers loadSource) error {
	type object = map[string]any
	err := cmp.Or(
		m.waitUntil(20*time.Second, time.Second, func() error {
			return sendJSONRequest(m.ctx, http.MethodPost, m.apiURL+"/first-time-setup/complete", object{
				"loginRequired": false,
				"registration":  false,
				"rootUsername":  "bench",
				"rootPassword":  "bench-password",
			}, nil)
		}),
		sendJSONRequest(
			m.ctx,
			http.MethodPut,
			m.apiURL+"/settings/experimental-moonraker-support",
			object{"enabled": true},
			nil,
		),
		sendJSONRequest(
			m.ctx,
			http.MethodPut,
			m.apiURL+"/settings/experimental-bambu-support",
			object{"enabled": true},
			nil,
		),
	)
	for _, printer := range printers.entries {
		entry := object{
			"name":        printer.ID,
			"enabled":     true,
			"apiKey":      "",
			"printerURL":  printer.Address(),
			"printerType": 1,
		}
		if printer.Kind == bambu.Kind {
			entry["printerURL"], entry["printerType"], entry["username"], entry["password"] = "http://"+
				printer.Address(), 3, printer.VerifiedSerial(), bambu.GetConfig(
				printer,
			).AccessCode.Reveal()
		}
		if err == nil {
			err = sendJSONRequest(m.ctx, http.MethodPost, m.apiURL+"/printer?forceSave=true", entry, nil)
		}
	}
	return err
}

// fetchReceiveTimes returns the time of the last report of each of printerCount printers. It requests their states
// sequentially, as the REST API requires.
func (m *fdmMonster) fetchReceiveTimes(printerCount int) ([]string, error) {
	timestamps := make([]string, printerCount)
	for i := range timestamps {
		var state json.RawMessage
		if err := sendJSONRequest(
			m.ctx,
			http.MethodGet,
			fmt.Sprintf("%s/printer/%d/socket", m.apiURL, i+1),
			nil,
			&state,
		); err != nil {
			return nil, err
		}
		if _, current, isFound := bytes.Cut(state, []byte(`"current":{`)); isFound {
			timestamps[i] = string(receivedAtPattern.Find(current))
		}
	}
	return timestamps, nil
}

func (m *fdmMonster) checkAllPrintersReporting(printerCount int) error {
	initialTimestamps, beforeErr := m.fetchReceiveTimes(printerCount)
	sleepErr := m.sleep(3 * time.Second)
	finalTimestamps, afterErr := m.fetchReceiveTimes(printerCount)
	if err := cmp.Or(beforeErr, sleepErr, afterErr); err != nil {
		return err
	}
	for i := range finalTimestamps {
		if finalTimestamps[i] == initialTimestamps[i] {
			return fmt.Errorf("receivedAt of printer %d of %d did not change", i+1, printerCount)
		}
	}
	return nil
}

func (m *fdmMonster) measurePeer(printers loadSource) (resourceUsage, float64, error) {
	dir, err := os.MkdirTemp(m.scratchDir, "monster-")
	if err != nil {
		return resourceUsage{}, 0, err
	}
	p, err := m.start(dir)
	if err != nil {
		return resourceUsage{}, 0, err
	}
	err = m.registerPrinters(printers)
	// Restart FDM Monster, so that the memory used for registration is not measured.
	p.stop()
	if err == nil {
		p, err = m.start(dir)
	}
	if err != nil {
		return resourceUsage{}, 0, err
	}
	defer p.stop()
	printerCount := len(printers.entries)
	if err := m.waitUntil(
		90*time.Second,
		time.Second,
		func() error { return m.checkAllPrintersReporting(printerCount) },
	); err != nil {
		return resourceUsage{}, 0, err
	}
	warmupErr := m.sleep(5 * time.Second)
	usage, usageErr := m.measureUsage(p, printers)
	latencyMS, latencyErr := measureMedianMS(3, func() error {
		for i := range printerCount {
			if err := sendJSONRequest(
				m.ctx,
				http.MethodGet,
				fmt.Sprintf("%s/printer/%d/socket", m.apiURL, i+1),
				nil,
				nil,
			); err != nil {
				return err
			}
		}
		return nil
	})
	return usage, latencyMS, cmp.Or(warmupErr, usageErr, latencyErr, m.checkAllPrintersReporting(printerCount))
}

// sendJSONRequest sends body as JSON to url with method, and decodes the response into result unless result is nil.
func sendJSONRequest(ctx context.Context, method, url string, body, result any) error {
	var encoded []byte
	if body != nil {
		encoded, _ = json.Marshal(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	responseBody, err := io.ReadAll(response.Body)
	switch {
	case err == nil && response.StatusCode >= http.StatusBadRequest:
		return fmt.Errorf("%s %s: %s %.200s", method, url, response.Status, responseBody)
	case err == nil && result != nil && len(responseBody) > 0:
		return json.Unmarshal(responseBody, result)
	}
	return err
}
