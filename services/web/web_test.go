package web_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/httpclient"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/storage/apitoken"
	"github.com/printherd/printherd/services/web"
)

// fixture runs the web service and a broker. Its printers exist only as telemetry that the test publishes.
type fixture struct {
	*bustest.Farm
	baseURL        string
	service        *bustest.Service
	connectorsConn *bus.Conn
	frameSequence  atomic.Uint64
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{Farm: bustest.Start(t, bustest.Options{}), baseURL: "http://127.0.0.1:0"}
	f.connectorsConn = f.Connect(bus.UserConnectors)
	f.service = f.Run(bus.UserWeb, func(ctx context.Context, conn *bus.Conn) error {
		listener, err := net.Listen("tcp", strings.TrimPrefix(f.baseURL, "http://"))
		if err != nil {
			return err
		}
		f.baseURL = "http://" + listener.Addr().String()
		return web.Run(ctx, conn, new(telemetry.Source), web.Options{
			Listener:  listener,
			PublicURL: f.baseURL,
			MCP:       http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}),
		})
	})
	return f
}

func (f *fixture) publishStatus(printers ...printer.Status) {
	frame := telemetry.Frame{Site: "test", Seq: f.frameSequence.Add(1)}
	for _, status := range printers {
		frame.Updates = append(frame.Updates, telemetry.Update{ID: status.ID, Status: &status})
	}
	telemetry.Frames.Publish(f.connectorsConn, frame)
}

func newPrintingStatus(id, name string) printer.Status {
	return printer.Status{
		ID:              id,
		State:           printer.StatePrinting,
		ConnectionState: printer.ConnectionOK,
		Print:           printer.Print{ID: "p", Name: name},
	}
}

func (f *fixture) newAPIClient(role string) *httpclient.Client {
	token, err := os.ReadFile(apitoken.GetTokenPath(f.DataDir, role))
	if err != nil {
		f.T.Fatal(err)
	}
	return &httpclient.Client{URL: f.baseURL, Token: strings.TrimSpace(string(token)), HTTP: &http.Client{}}
}

func (f *fixture) createSignInLink(role string) string {
	link, err := f.newAPIClient(role).CallRoute[webapi.SignInLink](f.T.Context(), http.MethodPost, webapi.SessionsPath)
	if err != nil {
		f.T.Fatal(err)
	}
	return link.URL
}

// browser stores cookies and sends an Origin header.
type browser struct {
	fixture *fixture
	client  *http.Client
}

func (f *fixture) newBrowser() browser {
	jar, _ := cookiejar.New(nil)
	return browser{f, &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}}
}

func (f *fixture) newSignedInBrowser(role string) browser {
	b := f.newBrowser()
	if actual := b.signIn(f.createSignInLink(role)); actual.status != http.StatusOK {
		f.T.Fatalf("sign in: %+v", actual)
	}
	return b
}

type httpResponse struct {
	status     int
	path, body string
	header     http.Header
}

func (b browser) sendRequest(method, path, body string, headers ...string) httpResponse {
	request, _ := http.NewRequest(method, b.fixture.baseURL+path, strings.NewReader(body))
	request.Header = http.Header{
		"Origin":       {b.fixture.baseURL},
		"Accept":       {"text/html"},
		"Content-Type": {"application/x-www-form-urlencoded"},
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := b.client.Do(request)
	if err != nil {
		b.fixture.T.Error(err)
		return httpResponse{}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return httpResponse{response.StatusCode, response.Request.URL.RequestURI(), string(text), response.Header}
}

func (b browser) getPage(path string) httpResponse { return b.sendRequest(http.MethodGet, path, "") }

func (b browser) signIn(key string) httpResponse {
	return b.sendRequest(http.MethodPost, "/sign-in", url.Values{"key": {key}}.Encode())
}

func (b browser) openEventStream(view string) *bufio.Scanner {
	response, err := b.client.Get(b.fixture.baseURL + "/live?view=" + view)
	if err != nil {
		b.fixture.T.Fatal(err)
	}
	b.fixture.T.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 64<<20)
	return lines
}

func waitForLine(t *testing.T, lines *bufio.Scanner, text string) {
	t.Helper()
	for lines.Scan() {
		if strings.Contains(lines.Text(), text) {
			return
		}
	}
	t.Fatalf("the stream ended without %q: %v", text, lines.Err())
}

func TestSignInLinkIsSingleUseAndRedirectsToRequestedPage(t *testing.T) {
	f := newFixture(t)
	b := f.newBrowser()
	link := f.createSignInLink("operator")
	if actual := b.getPage(
		"/approvals/abc",
	); actual.status != http.StatusUnauthorized ||
		!strings.Contains(actual.body, "printherd login") {
		t.Fatalf("signed out: %+v", actual)
	}
	f.newBrowser().getPage(strings.TrimPrefix(link, f.baseURL)) // a link preview must not redeem it
	if actual := b.signIn(link); actual.status != http.StatusOK || actual.path != "/approvals/abc" {
		t.Fatalf("expected a redirect to the requested page, actual %d %s", actual.status, actual.path)
	}
	if actual := f.newBrowser().
		signIn(link); actual.status != http.StatusUnauthorized ||
		!strings.Contains(actual.body, "already used") {
		t.Errorf("second use of the link: expected 401, actual %+v", actual)
	}
	var signInGroup sync.WaitGroup
	var successCount atomic.Int32
	link = f.createSignInLink("operator")
	for range 8 {
		signInGroup.Go(func() {
			if f.newBrowser().signIn(link).status == http.StatusOK {
				successCount.Add(1)
			}
		})
	}
	signInGroup.Wait()
	if successCount.Load() != 1 {
		t.Errorf("expected one sign-in with one link, actual %d", successCount.Load())
	}
	for _, externalURL := range []string{"//example.org/", "https://example.org", `/\example.org`} {
		actual := f.newBrowser().
			sendRequest(
				http.MethodPost,
				"/sign-in",
				"key="+f.newAPIClient("viewer").Token,
				"Cookie",
				"printherd_next="+url.QueryEscape(externalURL),
			)
		if actual.path != "/" {
			t.Errorf("redirect target %s: expected /, actual %s", externalURL, actual.path)
		}
	}
}

func TestSessionsPersistAcrossRestartUntilRevoked(t *testing.T) {
	f := newFixture(t)
	signedOutBrowser := f.newSignedInBrowser("operator")
	operatorBrowser := f.newSignedInBrowser("operator")
	viewerBrowser := f.newSignedInBrowser("viewer")
	f.service.Restart()
	baseURL, _ := url.Parse(f.baseURL)
	savedCookies := signedOutBrowser.client.Jar.Cookies(baseURL)
	signedOutBrowser.sendRequest(http.MethodPost, "/sign-out", "")
	signedOutBrowser.client.Jar.SetCookies(baseURL, savedCookies)
	checkStatuses := func(phase string, expectedStatuses ...int) {
		t.Helper()
		for i, b := range []browser{signedOutBrowser, operatorBrowser, viewerBrowser} {
			if actual := b.getPage("/settings").status; actual != expectedStatuses[i] {
				t.Errorf("%s, browser %d: expected status %d, actual %d", phase, i, expectedStatuses[i], actual)
			}
		}
	}
	checkStatuses("after one signs out", 401, 200, 200)
	if out, err := f.newAPIClient("operator").CallRoute[webapi.SignOutResult](
		t.Context(),
		http.MethodDelete,
		webapi.SessionsPath,
	); err != nil ||
		out.RevokedCount != 1 {
		t.Errorf("signing all out: %+v, %v", out, err)
	}
	checkStatuses("after the operator signs all out", 401, 401, 200)
	stream := viewerBrowser.openEventStream("farm")
	tokens, _ := apitoken.Open(f.DataDir)
	if err := tokens.Revoke("viewer"); err != nil {
		t.Fatal(err)
	}
	checkStatuses("after the viewer's token is revoked", 401, 401, 401)
	for stream.Scan() { // the server must close the stream
	}
}

func TestCookiePermissions(t *testing.T) {
	f := newFixture(t)
	b := f.newSignedInBrowser("operator")
	for _, c := range []struct {
		method, path string
		headers      []string
		expected     int
	}{
		{"POST", "/api/v1/theme_create", nil, 200},
		{"POST", "/api/v1/theme_create", []string{"Origin", "http://elsewhere.test"}, 403},
		{"POST", "/api/v1/theme_create", []string{"Origin", "null"}, 403},
		{"POST", "/api/v1/theme_create", []string{"Origin", ""}, 403},
		{"POST", "/sign-out", []string{"Origin", "http://127.0.0.1:1"}, 403},
		{"GET", "/api/v1/theme_create", nil, 405},
		{"GET", "/", []string{"Origin", "", "Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "no-cors"}, 403},
		{"GET", "/", []string{"Origin", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate"}, 200},
		{"POST", "/mcp", nil, 401},
		{"POST", webapi.SessionsPath, nil, 401},
		{"GET", "/api/version", nil, 401},
	} {
		if actual := b.sendRequest(c.method, c.path, "{}", c.headers...); actual.status != c.expected {
			t.Errorf("%s %s %q: %d, expected %d", c.method, c.path, c.headers, actual.status, c.expected)
		}
	}
	if actual := f.newSignedInBrowser("viewer").
		sendRequest(http.MethodPost, "/api/v1/theme_create", "{}"); actual.status != http.StatusForbidden {
		t.Errorf("viewer's call: expected 403, actual %+v", actual)
	}
	agentClient := f.newAPIClient("operator")
	agentClient.AsAgent = true
	if _, err := agentClient.Do(
		t.Context(),
		http.MethodPost,
		webapi.SessionsPath,
		nil,
		0,
	); errcode.CodeOf(
		err,
	) != errcode.Forbidden {
		t.Errorf("agent's request for an operator's link: expected Forbidden, actual %v", err)
	}
	if contentSecurityPolicy := b.getPage(
		"/",
	).header.Get(
		"Content-Security-Policy",
	); !strings.Contains(contentSecurityPolicy, "default-src 'none'") ||
		strings.Contains(contentSecurityPolicy, "unsafe") {
		t.Errorf("expected a strict Content-Security-Policy, actual %q", contentSecurityPolicy)
	}
	for _, path := range []string{
		"/",
		"/live?view=farm",
		"/history.csv",
		"/printers/a/camera",
		"/files/a/thumbnail",
		"/labels",
		webapi.OverviewPath,
	} {
		if actual := f.newBrowser().getPage(path).status; actual != http.StatusUnauthorized {
			t.Errorf("%s without a session: expected 401, actual %d", path, actual)
		}
	}
}

func TestStalledBrowserDoesNotBlockOthers(t *testing.T) {
	f := newFixture(t)
	b := f.newSignedInBrowser("viewer")
	b.openEventStream("farm") // this stream is never read
	activeStream := b.openEventStream("farm")
	// About 20 MB in total, which exceeds the socket buffers.
	for round := range 10 {
		var statuses []printer.Status
		for i := range 100 {
			statuses = append(
				statuses,
				newPrintingStatus(fmt.Sprint("p", i), fmt.Sprint("round ", round, strings.Repeat(".", 10_000))),
			)
		}
		f.publishStatus(statuses...)
		waitForLine(t, activeStream, fmt.Sprint("round ", round))
	}
	f.publishStatus(newPrintingStatus("p1", "a\n\ndata: <b>\rlast"))
	waitForLine(t, activeStream, "data: data: &lt;b&gt;last")
	if entries := f.Viewer.MustCall[brokerapi.ActionLog]("action_log", wire.None{}).Entries; len(entries) > 1 {
		t.Errorf("expected no action log entries from the event stream, actual %+v", entries)
	}
	if page := b.getPage(
		"/",
	).body; !strings.Contains(page, "The watch service is not answering") ||
		strings.Contains(page, "Nothing needs you") {
		t.Error("expected the wall to report the watch service as unresponsive")
	}
}

func TestThemes(t *testing.T) {
	f := newFixture(t)
	type themeResponse struct {
		IsReadable bool   `json:"readable"`
		CSS        string `json:"css"`
		Checks     []struct {
			Ratio float64 `json:"ratio"`
		} `json:"checks"`
	}
	for _, name := range []string{"light", "dark"} {
		if actual := f.Viewer.MustCall[themeResponse]("theme_get", bustest.Args{"name": name}); !actual.IsReadable {
			t.Errorf("%s is not readable: %+v", name, actual.Checks)
		}
	}
	// WCAG boundary case: #767676 is the lightest gray that passes on white.
	for text, expected := range map[string]float64{"#000": 21, "#767676": 4.54, "#777777": 4.47} {
		actual := f.Agent.MustRun[themeResponse](
			"theme_create",
			bustest.Args{"colors": bustest.Args{"background": "#FFFFFF", "text": text}},
		)
		if actual.Checks[0].Ratio != expected || actual.IsReadable != (expected >= 4.5) {
			t.Errorf("%s on white: %+v", text, actual)
		}
	}
	for expectedMessage, args := range map[string]bustest.Args{
		"text on surface":     {"save": true, "colors": bustest.Args{"text": "#eeeeee"}},
		"bad on surface":      {"save": true, "colors": bustest.Args{"surface": "#b81f19"}},
		"colors.text":         {"colors": bustest.Args{"text": "red; } * { display: none"}},
		"is not one of":       {"colors": bustest.Args{"bad": "#ffffff"}},
		"font":                {"font": `x"; }`},
		"is a built-in theme": {"save": true, "name": "dark"},
	} {
		if message := f.Agent.ExpectError(
			errcode.InvalidInput,
			"theme_create",
			args,
		); !strings.Contains(
			message,
			expectedMessage,
		) {
			t.Errorf("%v: %s", args, message)
		}
	}
	f.Viewer.ExpectError(errcode.NotFound, "theme_get", bustest.Args{"name": "farm"})
	f.Agent.MustRun[themeResponse]("theme_create", bustest.Args{
		"name":   "shop",
		"base":   "dark",
		"save":   true,
		"colors": bustest.Args{"accent": "#FFB000"},
	})
	b := f.newSignedInBrowser("viewer")
	if page := b.sendRequest(
		http.MethodGet,
		"/settings",
		"",
		"Cookie",
		"printherd_theme=shop",
	).body; !strings.Contains(page, `href="/themes/shop"`) ||
		!strings.Contains(b.getPage("/themes/shop").body, "--accent: #ffb000") {
		t.Error("the wall does not use the saved theme")
	}
}
