package watch

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/detection/detector"
	"github.com/printherd/printherd/internal/noredirect"
)

const (
	scoreTimeout = 30 * time.Second
	scoreTTL     = time.Minute
	// maxFramesInFlight limits the frames that are captured or scored concurrently. ml_api scores one frame at a time,
	// while the others are fetched from their cameras.
	maxFramesInFlight = 4
)

// frameScorer is a client of Obico's ml_api, which accepts no upload: it fetches each frame from a URL.
type frameScorer struct {
	client          *http.Client
	apiURL, farmURL string
	token           config.Secret

	mu     sync.Mutex
	frames map[string]wire.Image // keyed by the secret in the frame's URL
}

func newFrameScorer(settings config.Obico) (*frameScorer, error) {
	token, err := settings.ResolveToken()
	return &frameScorer{
		client:  noredirect.NewClient(&http.Transport{}),
		apiURL:  strings.TrimRight(settings.URL, "/"),
		farmURL: strings.TrimRight(settings.FarmURL, "/"),
		token:   token,
		frames:  map[string]wire.Image{},
	}, err
}

func (s *service) getFrame(_ context.Context, secret string) (wire.Image, error) {
	if s.scorer != nil {
		s.scorer.mu.Lock()
		defer s.scorer.mu.Unlock()
		if image, found := s.scorer.frames[secret]; found {
			return image, nil
		}
	}
	return wire.Image{}, errcode.Errorf(errcode.NotFound, "camera frame URL has expired")
}

// scoreFrame returns the sum of the confidences of the failures that the model detects in image.
func (sc *frameScorer) scoreFrame(ctx context.Context, image wire.Image) (float64, error) {
	secret := rand.Text()
	sc.mu.Lock()
	sc.frames[secret] = image
	sc.mu.Unlock()
	defer func() {
		sc.mu.Lock()
		defer sc.mu.Unlock()
		delete(sc.frames, secret)
	}()

	request, err := http.NewRequestWithContext(
		ctx,
		http.MethodGet,
		sc.apiURL+"/p/?img="+url.QueryEscape(sc.farmURL+watchapi.CameraFramePath+secret),
		nil,
	)
	if err != nil {
		return 0, errors.New("obico.url is not a valid URL; expected the http or https URL of ml_api")
	}
	if sc.token != "" {
		request.Header.Set("Authorization", "Bearer "+sc.token.Reveal())
	}
	response, err := sc.client.Do(request)
	if err != nil {
		return 0, fmt.Errorf("ml_api request failed: %w", errors.Unwrap(err)) // unwrapped, to omit the secret URL
	}
	defer response.Body.Close()
	// An error response also contains an empty detection list, which must not be read as a healthy print.
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf(
			"ml_api returned status %d; check obico.token, and that ml_api can connect to obico.farm_url",
			response.StatusCode,
		)
	}
	return sumConfidences(io.LimitReader(response.Body, 1<<20))
}

func sumConfidences(body io.Reader) (sum float64, err error) {
	errMalformed := errors.New(
		"ml_api response is not a list of detections with confidences from 0 to 1; check obico.url",
	)
	var response struct {
		Detections [][2]json.RawMessage `json:"detections"` // a label and a confidence; the box is not needed
	}
	if json.NewDecoder(body).Decode(&response) != nil || response.Detections == nil {
		return 0, errMalformed
	}
	for _, detection := range response.Detections {
		var confidence float64
		if json.Unmarshal(detection[1], &confidence) != nil || confidence < 0 || confidence > 1 {
			return 0, errMalformed
		}
		sum += confidence
	}
	return sum, nil
}

func (s *service) runScoringLoop(ctx context.Context) {
	defer s.scorer.client.CloseIdleConnections()
	s.scoreAllPrinters(ctx)
	concurrent.RunPeriodically(ctx, detector.CameraFrameIntervalS*time.Second, func() { s.scoreAllPrinters(ctx) })
}

func (s *service) scoreAllPrinters(ctx context.Context) {
	type frameSource struct{ printerID, printID string }
	sources := map[*watchedPrinter]frameSource{}
	s.mu.Lock()
	for _, p := range s.printers {
		if p.liveState.HasCamera && p.getPhase() == detector.Printing {
			sources[p] = frameSource{p.PrinterID, p.Print.ID}
		}
	}
	s.mu.Unlock()
	var scoreGroup errgroup.Group
	scoreGroup.SetLimit(maxFramesInFlight)
	for p, source := range sources {
		scoreGroup.Go(func() error { s.scorePrinter(ctx, p, source.printerID, source.printID); return nil })
	}
	_ = scoreGroup.Wait()
}

func (s *service) scorePrinter(ctx context.Context, p *watchedPrinter, printerID, printID string) {
	ctx, cancel := context.WithTimeout(ctx, scoreTimeout)
	defer cancel()
	var score float64
	image, err := connectorsapi.GetSnapshot.WithToken(printerID).Request(ctx, s.conn, wire.None{})
	if err == nil {
		score, err = s.scorer.scoreFrame(ctx, image)
	}
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case p.Print.ID != printID || !p.Print.IsActive:
	case err != nil:
		s.metrics.failedFrameCounter.Inc()
		p.cameraError = truncateEvidence("blind: " + err.Error())
	default:
		p.cameraError, p.scoredAt = "", now
		p.Camera.Add(score)
		p.Print.Score.addPoint(p.liveState.Sample.LayerNumber, p.Camera.SmoothedScore)
		s.evaluateAlarms(p, now)
	}
}
