package e2e

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/sample"
)

// htmlInjection is a name that adds an element to a page that does not escape it.
const htmlInjection = `"><img id=injected src=x>`

func TestWallJobLifecycle(t *testing.T) {
	for size, viewport := range map[string][2]int64{"phone": {390, 844}, "desktop": {1440, 900}} {
		t.Run(size, func(t *testing.T) {
			t.Parallel()
			idlePrinter := startSimulator(t, "bay-1", "P1S", 10)
			busyPrinter := startSimulator(t, "bay-2", "", 1)
			busyPrinter.entry.Model = htmlInjection
			busyPrinter.BeginMidPrint(simulator.NewSampleJob(htmlInjection+".gcode", 1000), 10)
			f := serveFarm(t, simulatorSet{idlePrinter, busyPrinter}, "")
			f.waitForState("bay-1", printer.StateIdle)
			f.waitForState("bay-2", printer.StatePrinting)
			b := openBrowser(t, f, viewport[0], viewport[1])

			b.openPath("/queue")
			b.waitForText("h1", "Sign in")
			b.signIn()
			b.waitForText("h1", "Queue")
			b.runActions(
				chromedp.SetUploadFiles(
					chromedp.CSS("#files"),
					[]string{writeTempFile(t, "clip & 50%.gcode.3mf", sample.Print{Duration: time.Hour}.EncodeBambu())},
				),
				chromedp.SetValue(
					chromedp.CSS("[name=copies]"),
					"4",
				),
				chromedp.SetValue(chromedp.CSS("[name=parts_per_plate]"), "4"),
			)
			if size == "desktop" {
				b.evaluateScript(`(() => {
					const dataTransfer = new DataTransfer();
					dataTransfer.items.add(getElement("files").files[0]);
					chooseFiles([]);
					getElement("drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
				})()`)
			}
			b.waitForText("#drop", "clip & 50%")
			b.click("#queue-it")
			b.waitForText(".job", "clip & 50%.gcode.3mf")
			job := f.mustCall[queueapi.JobList]("job_list", wire.None{}).Jobs[0]

			// Use only the keyboard. The plate must not change before the confirmation.
			b.openPath("/")
			b.focusAndPress("#plates input", " ")
			b.focusAndPress("#plates button:not([type])", kb.Enter)
			b.waitForText("#confirm", "Have you emptied bay-1?")
			if plate := f.getPrinter("bay-1").PlateState; plate != queueapi.PlateUnknown {
				t.Fatalf("before the confirmation, the plate is %s", plate)
			}
			b.focusAndPress("#confirm-yes", kb.Enter)
			f.waitForState("bay-1", printer.StatePrinting)

			outcome, err := operation.CallByName[operation.Outcome](
				t.Context(),
				f.agent,
				"job_submit",
				queueapi.JobSubmitInput{
					FileID:   job.FileID,
					Name:     htmlInjection,
					Order:    htmlInjection,
					Priority: -1,
				},
			)
			if err != nil {
				t.Fatal(err)
			}
			b.click("#request-" + outcome.RequestID + " a")
			b.waitForText("main", "agent asks for your approval")
			b.checkPage()
			b.click("main button.primary")
			b.waitForText("h1", "Approved")
			if jobs := f.mustCall[queueapi.JobList]("job_list", wire.None{}); jobs.TotalCount != 2 {
				t.Fatalf("after the approval: %+v", jobs)
			}

			b.openPath("/rack/bay-1")
			idlePrinter.Finish()
			b.waitForText("#rack-now", "Good parts, of 4")
			idlePrinter.RemovePart()
			b.click(`[data-step="-1"]`)
			b.click(".huge")
			b.waitForText("#toasts", "The plate is clear")
			b.waitForText("#rack-now .pictured, #rack-now .next", "clip & 50%") // the scrapped part is printed again
			if goodParts := f.mustCall[queueapi.Job](
				"job_get",
				queueapi.JobRef{JobID: job.JobID},
			).GoodPartCount; goodParts != 3 {
				t.Errorf("%d good parts were counted", goodParts)
			}

			b.openPath("/")
			for layer := 1; layer <= 6; layer++ {
				f.mustRun[watchapi.ReportResult]("watch_report", watchapi.Measurement{
					PrinterID:   "bay-2",
					Signal:      "warp",
					LayerNumber: layer,
					ValueMM:     0.8,
					ToleranceMM: 0.5,
				})
			}
			b.waitForText("#attention", "the watch asks to pause")
			b.click(`.need a[href^="/approvals/"]`)
			b.waitForText("main pre", "pause on bay-2")
			b.openPath("/")
			b.click(`[data-op="alarm_ack"]`)
			b.waitForText("#attention", "acknowledged by operator")
			b.click(`[data-op="printer_pause"]`)
			b.waitForText("#tile-bay-2", "Paused")
			bustest.WaitUntil(
				t,
				"the machine is paused",
				func() bool { return busyPrinter.State().Phase == simulator.Paused },
			)

			b.click(`[data-filter="help"]`)
			if tileText := b.getText(
				".tiles",
			); !strings.Contains(tileText, "bay-2") ||
				strings.Contains(tileText, "bay-1") {
				t.Errorf("expected only bay-2 under the help filter, actual %s", tileText)
			}

			b.openPath("/jobs/" + job.JobID)
			b.runActions(chromedp.SetValue(chromedp.CSS("[name=priority]"), "7"))
			b.click("#edit-job button")
			b.waitForText("main", "priority 7")

			for path, expectedText := range map[string]string{
				"/":                  htmlInjection,
				"/tv":                htmlInjection,
				"/printers/bay-2":    "tolerance 0.5",
				"/rack/bay-2":        "Paused",
				"/queue":             htmlInjection,
				"/jobs/" + job.JobID: "3 of 4 good",
				"/plan":              htmlInjection,
				"/night":             "bay-2",
				"/history":           "3 / 4",
				"/log":               "plate_clear",
				"/labels":            htmlInjection,
				"/settings":          "Theme",
				"/printers/none":     "does not exist in this farm",
			} {
				b.openPath(path)
				b.waitForText("main", expectedText)
				b.checkPage()
			}
			if log := f.process.output.String(); strings.Contains(log, "template execution failed") {
				t.Error(log)
			}
		})
	}
}

// focusAndPress presses Tab until the element that matches selector has the focus, and then presses key.
func (b browser) focusAndPress(selector, key string) {
	b.t.Helper()
	for range 50 {
		b.runActions(chromedp.KeyEvent(kb.Tab))
		if b.evaluateScript(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			b.runActions(chromedp.KeyEvent(key))
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %s", selector)
}

func (b browser) checkPage() {
	b.t.Helper()
	for violation, script := range map[string]string{
		"rendered a name as HTML":                `document.getElementById("injected")`,
		"is wider than the screen":               `document.documentElement.scrollWidth > innerWidth`,
		"has inline content that its CSP blocks": `document.querySelector("main [style], style, script:not([src])")`,
		"has a field without a label":            `[...document.querySelectorAll("input, select")].some((field) => !field.labels.length && !field.ariaLabel)`,
	} {
		if b.evaluateScript("Boolean("+script+")") != "false" {
			b.t.Errorf("%s %s", b.evaluateScript("location.pathname"), violation)
		}
	}
}

func TestWallPreservesInputAndShowsOutage(t *testing.T) {
	t.Parallel()
	target := startSimulator(t, "bay-1", "", 1)
	target.BeginMidPrint(simulator.NewSampleJob("part.gcode", 1000), 10)
	f := serveFarm(t, simulatorSet{target}, "")
	f.waitForState("bay-1", printer.StatePrinting)
	b := openBrowser(t, f, 1440, 900)
	b.signIn()
	b.openPath("/printers/bay-1")
	b.runActions(chromedp.SendKeys(chromedp.CSS("#take-out input"), "belt"))
	f.mustRun[printer.CommandResult]("printer_pause", printer.Ref{PrinterID: "bay-1"})
	b.waitForText("#printer-now", "Paused")
	b.waitForText(".timeline", "Pause")
	if inputValue := b.evaluateScript("document.activeElement.value"); inputValue != "belt" {
		t.Errorf("after a change of state, the focused field contains %q", inputValue)
	}
	b.click("#take-out button")
	b.waitForText("#printer-controls", "Out of service: belt")
	b.click("#set-filament summary")
	b.runActions(
		chromedp.SendKeys(chromedp.CSS("[name=material]"), "PETG"),
		chromedp.SendKeys(chromedp.CSS("[name=remaining_g]"), "640"+kb.Enter),
	)
	b.waitForText(".spools", "640 g left")
	f.process.kill()
	b.waitForText("#age", "No news since")
	f.args[len(f.args)-1] = strings.TrimPrefix(f.url, "http://")
	f.start()
	target.Resume()
	b.waitForText("#printer-now", "Printing")
	b.waitForText("#age", "Live")
}

func TestOctoPrintUploadEndpoint(t *testing.T) {
	t.Parallel()
	target := startSimulator(t, "bay-1", "", 1)
	target.entry.Groups = []string{"rack-a"}
	f := serveFarm(t, simulatorSet{target}, "")
	f.waitForState("bay-1", printer.StateIdle)
	for i, tc := range []struct {
		basePath, apiKey, printField     string
		expectedStatus, expectedJobCount int
		expectedText                     string
	}{
		{"", f.operator.Token, "false", 201, 0, `"done":true`},
		{"/to/rack-a", f.operator.Token, "true", 201, 1, "job_id"},
		{"/to/rack-b", f.operator.Token, "true", 404, 1, "rack-b"},
		{"", f.agent.Token, "true", 403, 1, "/approvals/"},
		{"", f.newClient(access.RoleViewer).Token, "false", 403, 1, "viewer"},
		{"", "wrong", "true", 401, 1, "unknown"},
	} {
		sendRequest := func(method, path, contentType string, body io.Reader) (int, string) {
			request, _ := http.NewRequest(method, f.url+tc.basePath+path, body)
			request.Header = http.Header{"X-Api-Key": {tc.apiKey}, "Content-Type": {contentType}}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			text, _ := io.ReadAll(response.Body)
			return response.StatusCode, string(text)
		}
		if _, text := sendRequest(
			http.MethodGet,
			"/api/version",
			"",
			nil,
		); strings.Contains(
			text,
			`"text":"OctoPrint`,
		) != (tc.expectedStatus == 201 || tc.expectedStatus == 403) {
			t.Errorf("case %d: /api/version returned %s", i, text)
		}
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		_, _ = form.WriteField("print", tc.printField), form.WriteField("path", "../directory")
		file, _ := form.CreateFormFile("file", "hook.gcode")
		_, _ = file.Write(sample.Print{}.EncodeKlipper())
		_ = form.Close()
		status, text := sendRequest(http.MethodPost, "/api/files/local", form.FormDataContentType(), &body)
		jobs := f.mustCall[queueapi.JobList]("job_list", wire.None{}).Jobs
		if status != tc.expectedStatus || !strings.Contains(text, tc.expectedText) ||
			len(jobs) != tc.expectedJobCount ||
			(tc.expectedJobCount > 0 && fmt.Sprint(jobs[0].Printers) != "[bay-1]") {
			t.Errorf("case %d: %d %s, with the jobs %+v", i, status, text, jobs)
		}
	}
}
