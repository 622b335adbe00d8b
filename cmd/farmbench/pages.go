//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"github.com/printherd/printherd/bus/api/queueapi"
)

// measureViews prints the server-side latency of the wall's pages on f and the latency of the CLI's listing commands.
func measureViews(f *farm) error {
	jar, _ := cookiejar.New(nil) // New never returns an error
	browser := &http.Client{Jar: jar}
	_, signInErr := f.fetchPage(browser, http.MethodPost, "/sign-in", url.Values{"key": {f.client.Token}}.Encode())
	jobs, jobsErr := queueapi.JobListOp.Call(f.ctx, f.client, queueapi.JobListInput{})
	if err := cmp.Or(signInErr, jobsErr); err != nil {
		return err
	}
	fmt.Println("\n| View | ms | KB |\n|---|--:|--:|")
	for _, view := range []string{
		"/",
		"/tv",
		"/printers/p0000",
		"/rack/p0000",
		"/labels",
		"/queue",
		"/jobs/" + jobs.Jobs[0].JobID,
		"/plan",
		"/history",
		"/history.csv",
		"/history.csv?since=2000-01-01",
		"/night",
		"/log",
		"/settings",
		"status",
		"queue",
	} {
		var body []byte
		latencyMS, err := measureMedianMS(3, func() (err error) {
			if strings.HasPrefix(view, "/") {
				body, err = f.fetchPage(browser, http.MethodGet, view, "")
			} else {
				body, err = f.runCLI(view)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("measure view %s: %w", view, err)
		}
		fmt.Printf("| `%s` | %.1f | %d |\n", view, latencyMS, len(body)/1000)
	}
	return nil
}

func (f *farm) fetchPage(browser *http.Client, method, path, form string) ([]byte, error) {
	request, _ := http.NewRequestWithContext(f.ctx, method, f.client.URL+path, strings.NewReader(form))
	request.Header = http.Header{"Origin": {f.client.URL}, "Content-Type": {"application/x-www-form-urlencoded"}}
	response, err := browser.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err == nil &&
		(response.StatusCode != http.StatusOK ||
			(method == http.MethodGet && response.Request.URL.RequestURI() != path)) {
		err = fmt.Errorf(
			"request for %s ended with status %s at path %s",
			path,
			response.Status,
			response.Request.URL.Path,
		)
	}
	return page, err
}
