package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/internal/testenv"
)

// browser is a headless Chromium on one farm.
type browser struct {
	t    testing.TB
	ctx  context.Context
	farm *servedFarm
}

func openBrowser(t testing.TB, farm *servedFarm, width, height int64) browser {
	t.Helper()
	options := append(
		chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.RequireProgram(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.Flag(
			"disable-quic",
			true,
		),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	ctx, cancelAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancelAllocator)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(width, height)); err != nil {
		t.Fatal(err)
	}
	return browser{t, ctx, farm}
}

func (b browser) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.t.Fatalf("%v; page text:\n%s", err, b.getText("body"))
	}
}

func (b browser) openPath(path string) {
	b.t.Helper()
	b.runActions(chromedp.Navigate(b.farm.url + path))
}

func (b browser) click(selector string) {
	b.t.Helper()
	// Scroll to the center of the viewport, where no fixed bar covers the element.
	b.runActions(chromedp.WaitVisible(chromedp.CSS(selector)))
	b.evaluateScript(fmt.Sprintf("document.querySelector(%q).scrollIntoView({block: 'center'})", selector))
	b.runActions(chromedp.Click(chromedp.CSS(selector)))
}

// evaluateScript returns the value of script as a string, or "" while the page is loading.
func (b browser) evaluateScript(script string) string {
	value, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	return value
}

func (b browser) getText(selector string) string {
	return b.evaluateScript(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
}

func (b browser) waitForText(selector, text string) {
	b.t.Helper()
	isFound := false
	defer func() {
		if !isFound {
			b.t.Logf("page text:\n%s", b.getText("body"))
		}
	}()
	bustest.WaitUntil(
		b.t,
		selector+" contains "+text,
		func() bool { return strings.Contains(b.getText(selector), text) },
	)
	isFound = true
}

func (f *servedFarm) createSignInLink(role access.Role) string {
	f.t.Helper()
	link, err := f.newClient(role).CallRoute[webapi.SignInLink](
		context.Background(),
		http.MethodPost,
		webapi.SessionsPath,
	)
	if err != nil {
		f.t.Fatal(err)
	}
	return link.URL
}

func (b browser) signIn() {
	b.t.Helper()
	b.runActions(chromedp.Navigate(b.farm.createSignInLink(access.RoleOperator)))
	b.click("button.primary")
	b.waitForText("#age", "Live")
}
