package watch

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/internal/config"
)

func TestObicoScoresFramesAndErrorsMarkCameraUnwatched(t *testing.T) {
	const spaghettiResponse = `{"detections": [["failure", 0.9, [10, 10, 5, 5]], ["failure", 0.8, [20, 20, 5, 5]]]}`
	var s *service
	var statusCode atomic.Int32
	var responseBody, secret atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		secret.Store(strings.TrimPrefix(request.FormValue("img"), "http://farm.test"+watchapi.CameraFramePath))
		image, err := s.getFrame(request.Context(), secret.Load().(string))
		if err != nil || string(image.Data) != frameData || request.URL.Path != "/p/" ||
			request.Header.Get("Authorization") != "Bearer token" {
			t.Errorf("%v: %v", request, err)
		}
		w.WriteHeader(int(statusCode.Load()))
		fmt.Fprint(w, responseBody.Load())
	}))
	defer server.Close()

	// The test calls scoreAllPrinters instead of the 10 s ticker, since real sockets cannot run on a fake clock.
	f := newFixture(t, "", 1, config.Watch{})
	f.service.Stop()
	conn := f.Connect(bus.UserWatch)
	var err error
	s, err = openService(
		t.Context(),
		conn,
		new(telemetry.Source),
		bustest.AcquireLease(t, conn),
		config.Watch{Obico: &config.Obico{
			URL:     server.URL,
			FarmURL: "http://farm.test/",
			Token:   "token",
		}},
	)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := new(telemetry.Source).WatchPrinters(t.Context(), conn, s.handleTelemetry); err != nil {
		t.Fatal(err)
	}
	scoreFrames := func(frameCount, code int, body string) (check watchapi.Check) {
		statusCode.Store(int32(code))
		responseBody.Store(body)
		for range frameCount {
			s.scoreAllPrinters(t.Context())
		}
		status, _ := s.getStatus(t.Context(), access.Caller{}, watchapi.WatchStatusInput{PrinterID: "p0"})
		for _, print := range status.Prints {
			check = print.Checks[len(print.Checks)-2]
		}
		return check
	}
	bustest.WaitUntil(
		t,
		"a frame is scored",
		func() bool { return scoreFrames(1, http.StatusOK, `{"detections": []}`).IsWatched },
	)
	for body, code := range map[string]int{
		`{"detections": []}`:            http.StatusBadRequest,
		`{}`:                            http.StatusOK,
		`<html>`:                        http.StatusOK,
		`{"detections": [["failure"]]}`: http.StatusOK,
	} {
		if check := scoreFrames(1, code, body); check.IsWatched || !strings.HasPrefix(check.Evidence, "blind") {
			t.Errorf("after %d %s: %+v", code, body, check)
		}
	}
	if check := scoreFrames(200, http.StatusOK, `{"detections": []}`); check.Level != watchapi.LevelOK {
		t.Errorf("on a clean print: %+v", check)
	}
	if check := scoreFrames(8, http.StatusOK, spaghettiResponse); check.Level != watchapi.LevelStop {
		t.Errorf("on spaghetti: %+v", check)
	}
	if _, err := s.getFrame(t.Context(), secret.Load().(string)); errcode.CodeOf(err) != errcode.NotFound {
		t.Errorf("used frame URL: error is %v, expected not_found", err)
	}
}
