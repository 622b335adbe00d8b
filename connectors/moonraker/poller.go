package moonraker

import (
	"context"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
)

// pollProgress is the poller's state between polls.
type pollProgress struct {
	connectedAt        time.Time
	polledAt           time.Time
	historyQueriedFor  time.Time // the end time of the print that the history was last queried for
	metadataFilename   string    // the file whose metadata was last requested
	downloadedFilename string    // the file that was last downloaded
	savedCause         cancelCause
}

// poller queries the state that status updates do not provide, until the connection fails. It has a goroutine only
// during a poll: a waiting goroutine would cost each printer a second stack.
type poller struct {
	timer            *time.Timer
	isRunning, isDue bool
	progress         pollProgress // used only by the running poll
}

// startPoller schedules the first poll. s.stateMu must be held.
func (s *session) startPoller() {
	s.poller.timer = time.AfterFunc(
		0,
		connectors.WrapWithRecovery(s.ctx, func() { s.withStateLock(func(*stateTracker) { s.triggerPoll() }) }),
	)
}

// triggerPoll starts a poll now or, if one is in progress, immediately after it. s.stateMu must be held.
func (s *session) triggerPoll() {
	s.poller.isDue = true
	if !s.poller.isRunning && s.ctx.Err() == nil {
		s.poller.isRunning = true
		s.taskGroup.Go(connectors.WrapWithRecovery(s.ctx, s.runPoll))
	}
}

// runPoll runs one poll and schedules the next. It ignores query errors: sendQuery closes the session on a connection
// failure.
func (s *session) runPoll() {
	progress := &s.poller.progress
	if progress.connectedAt.IsZero() {
		s.deps.ReportStep("log in")
		_, _ = s.sendQuery(s.ctx, "server.connection.identify", params{
			"client_name": "printherd",
			"version":     "1",
			"type":        "other",
			"url":         "https://github.com/printherd/printherd",
		}, nil)
		identity := s.fetchIdentity()
		s.withStateLock(func(tracker *stateTracker) { tracker.identity = identity })
		progress.connectedAt = time.Now()
	}
	s.withStateLock(func(*stateTracker) { s.poller.isDue = false })
	delay := s.pollOnce(progress)
	s.withStateLock(func(*stateTracker) {
		s.poller.isRunning = false
		if s.poller.isDue {
			s.triggerPoll()
		} else if s.ctx.Err() == nil {
			s.poller.timer.Reset(delay)
		}
	})
}

// pollOnce runs the queries that are due according to progress, and returns the delay until the next poll.
func (s *session) pollOnce(progress *pollProgress) time.Duration {
	var tracker stateTracker
	var timeSinceUpdate time.Duration
	s.withStateLock(func(latest *stateTracker) {
		tracker = *latest
		timeSinceUpdate = time.Since(s.lastUpdateAt)
	})
	// Resubscribe immediately when Klippy announces a restart, and otherwise poll: a restart with an invalid
	// configuration sends no notification.
	if !tracker.isSubscribed {
		if delay := s.timing.klippyPollInterval/8 - time.Since(progress.polledAt); delay > 0 {
			return delay
		}
		progress.polledAt = time.Now()
		if s.trySubscribe(progress) {
			return 0
		}
		return s.timing.klippyPollInterval
	}
	if tracker.review == reviewPending {
		s.completeCancelReview()
		return 0
	}
	s.saveCancelCause(progress, &tracker)
	s.restoreStandbyNozzle()
	s.restoreIdleTimeout()
	if timeSinceUpdate >= s.timing.refreshInterval ||
		(!tracker.flagMismatchSince.IsZero() && !tracker.isFileStopped && timeSinceUpdate >= maxPauseFlagLag/2) {
		_ = s.refreshObjects(s.ctx, buildFieldSelection(tracker.features.objects))
		timeSinceUpdate = 0
	}
	nextDelay := s.timing.refreshInterval - timeSinceUpdate
	switch {
	case tracker.phase.IsBusy():
		s.loadFileLayout(progress, &tracker)
		if !tracker.flagMismatchSince.IsZero() {
			nextDelay = min(nextDelay, maxPauseFlagLag/2)
		}
	case tracker.job.Outcome == "" && !tracker.endedAt.Equal(progress.historyQueriedFor):
		if delay := s.timing.historyDelay - time.Since(tracker.endedAt); delay > 0 {
			return min(nextDelay, delay)
		}
		progress.historyQueriedFor = tracker.endedAt
		s.queryHistory()
	default:
		progress.metadataFilename = ""
		progress.downloadedFilename = ""
	}
	return nextDelay
}

// buildFieldSelection returns the query parameter that selects the used fields of each of objects.
func buildFieldSelection(objects []string) params {
	selected := params{}
	for _, name := range objects {
		selected[name] = listObjectFields(name)
	}
	return selected
}

func (s *session) refreshObjects(ctx context.Context, objects params) error {
	_, err := s.sendQuery(
		ctx,
		"printer.objects.query",
		params{"objects": objects},
		func(tracker *stateTracker, result gjson.Result) {
			tracker.merge(result.Get("status"))
		},
	)
	return err
}

func (s *session) queryHistory() {
	_, _ = s.sendQuery(
		s.ctx,
		"server.history.list",
		params{"limit": 1, "order": "desc"},
		func(tracker *stateTracker, result gjson.Result) {
			tracker.applyHistoryRow(result.Get("jobs.0"))
		},
	)
}

// trySubscribe subscribes and returns true if Klippy accepts subscriptions, and otherwise reports Klippy's state to the
// observer. An inconclusive state is first reported klippyReconnectTimeout after progress.connectedAt.
func (s *session) trySubscribe(progress *pollProgress) bool {
	serverInfo, err := s.sendQuery(s.ctx, "server.info", nil, nil)
	if err != nil {
		return false
	}
	s.deps.ReportStep("wait for Klipper")
	klippyState := lenientjson.SanitizeText(serverInfo.Get("klippy_state").Str)
	var printerInfo gjson.Result
	if klippyState != "disconnected" {
		printerInfo, _ = s.sendQuery(s.ctx, "printer.info", nil, nil)
	}
	if (klippyState == "ready" || klippyState == "shutdown") && s.subscribe(serverInfo, printerInfo) {
		return true
	}
	if klippyState == "ready" {
		klippyState = "startup" // Klippy disconnected again during the queries
	}
	// A Moonraker that has just restarted reports the same state for a Klippy that is still printing.
	isConclusive := klippyState == "error" || klippyState == "shutdown" ||
		time.Since(progress.connectedAt) >= s.timing.klippyReconnectTimeout
	if s.ctx.Err() == nil {
		s.withStateLock(func(tracker *stateTracker) {
			tracker.isReportable = tracker.isReportable || isConclusive
			if tracker.isReportable {
				s.setSession(s)
				tracker.klippyState, tracker.klippyMessage = klippyState, lenientjson.SanitizeText(
					printerInfo.Get("state_message").Str,
				)
				report, sample := tracker.buildReport(time.Now())
				s.observer(report, sample)
			}
		})
	}
	return false
}

func (s *session) subscribe(serverInfo, printerInfo gjson.Result) bool {
	objectList, err := s.sendQuery(s.ctx, "printer.objects.list", nil, nil)
	if err != nil {
		return false
	}
	var names, subscribedObjects []string
	for _, item := range objectList.Get("objects").Array() {
		names = append(names, item.Str)
		if listObjectFields(item.Str) != nil {
			subscribedObjects = append(subscribedObjects, lenientjson.SanitizeText(item.Str))
		}
	}
	configStatus, _ := s.sendQuery(s.ctx, "printer.objects.query", params{"objects": params{
		"configfile": []string{"settings"}, "toolhead": []string{"axis_minimum", "axis_maximum"},
	}}, nil)
	detectedFeatures := readFeatures(names, serverInfo, printerInfo, configStatus.Get("status"))
	_, _, cameraErr := s.findCameraURL(s.ctx)
	detectedFeatures.hasCamera = cameraErr == nil
	detectedFeatures.objects = subscribedObjects

	if _, err := s.sendQuery(
		s.ctx,
		"printer.objects.subscribe",
		params{"objects": buildFieldSelection(subscribedObjects)},
		func(tracker *stateTracker, result gjson.Result) {
			tracker.features = detectedFeatures
			tracker.applySnapshot(result.Get("status"))
		},
	); err != nil {
		return false
	}
	snapshot := s.copyTracker()
	if !snapshot.hasLiveIdleTimeout {
		timeoutS := s.inferIdleTimeout(detectedFeatures.configuredIdleTimeoutS)
		s.withStateLock(func(tracker *stateTracker) { tracker.idleTimeoutS = timeoutS })
	}
	if !snapshot.isReportable { // the supervisor needs the last outcome in the first report
		s.recoverLastJob()
	}
	if s.ctx.Err() != nil {
		return false
	}
	s.setSession(s)
	s.updateAndNotify(func(tracker *stateTracker) { tracker.isReportable = true })
	return true
}

func readFeatures(objects []string, serverInfo, printerInfo, configStatus gjson.Result) features {
	hasObject := func(name string) bool { return slices.Contains(objects, name) }
	hasMacro := func(name string) bool { return findMacroName(objects, macroPrefix+name) != "" }
	f := features{
		minExtrudeC:            170,
		configuredIdleTimeoutS: 600, // Klipper's defaults
		hasCancelMacro:         hasMacro("CANCEL_PRINT"),
		hasLoadMacro:           hasMacro("LOAD_FILAMENT"),
		hasUnloadMacro:         hasMacro("UNLOAD_FILAMENT"),
		canExcludeObjects:      hasObject("exclude_object"),
		canMapHeads:            hasObject("print_task_config"),
		hasSpoolman:            serverInfo.Get(`components.#(=="spoolman")`).Exists(),
	}
	settings := configStatus.Get("configfile.settings")
	sources := readMacroSources(settings)
	f.hasCoolingPause = sources.callsAny("PAUSE", "M104", "SET_HEATER_TEMPERATURE")
	// A RESUME macro is assumed to reheat unless its source shows otherwise.
	f.hasReheatingResume = hasMacro("RESUME") &&
		(sources["RESUME"] == "" || f.hasCoolingPause || sources.callsAny("RESUME", "M109", "TEMPERATURE_WAIT"))
	lenientjson.SetText(&f.firmwareVersion, printerInfo.Get("software_version"))
	lenientjson.SetNumber(&f.nozzleMM, settings.Get("extruder.nozzle_diameter"))
	lenientjson.SetNumber(&f.minExtrudeC, settings.Get("extruder.min_extrude_temp"))
	lenientjson.SetNumber(&f.configuredIdleTimeoutS, settings.Get("idle_timeout.timeout"))
	// Klipper shuts down at max_temp, so a target needs a margin for overshoot.
	const overshootMarginC = 5
	for section, limit := range map[string]*float64{"extruder": &f.limits.NozzleMaxC, "heater_bed": &f.limits.BedMaxC} {
		if lenientjson.SetNumber(limit, settings.Get(section+".max_temp")) {
			*limit = max(*limit-overshootMarginC, 0)
		}
	}
	for i, axis := range []string{"0", "1", "2"} {
		lenientjson.SetNumber(&f.limits.MinMM[i], configStatus.Get("toolhead.axis_minimum."+axis))
		lenientjson.SetNumber(&f.limits.MaxMM[i], configStatus.Get("toolhead.axis_maximum."+axis))
	}
	return f
}

// loadFileLayout fetches the layout of the file in tracker if this connector did not upload it. progress limits this to
// once per print: repeated requests overload Klipper's host computer. It downloads the complete file only if the file
// reports no layers to the firmware.
func (s *session) loadFileLayout(progress *pollProgress, tracker *stateTracker) {
	name, size := tracker.filename, tracker.fileSize
	if name == "" || size == 0 ||
		(tracker.layout.matches(name, size) && (tracker.layerCount > 0 || len(tracker.layout.index) > 0)) {
		return
	}
	setLayout := func(l *fileLayout) {
		s.updateAndNotify(func(tracker *stateTracker) {
			if l.matches(tracker.filename, tracker.fileSize) && (len(l.index) > 0 || tracker.layout == nil) {
				tracker.layout = l
			}
		})
	}
	switch {
	case tracker.phase == printer.StatePreparing:
	case tracker.layerCount == 0 && lenientjson.SetValue(&progress.downloadedFilename, name):
		setLayout(&fileLayout{name: name, sizeBytes: size, endOffset: size})
		s.taskGroup.Go(connectors.WrapWithRecovery(s.ctx, func() {
			l, err := s.fetchLayout(s.ctx, name)
			if err != nil {
				s.deps.Log.Warn("cannot build the file's layer index", "file", name, "error", err)
				return
			}
			s.cacheLayout(l)
			setLayout(l)
		}))
	case tracker.layerCount > 0 && lenientjson.SetValue(&progress.metadataFilename, name):
		s.taskGroup.Go(connectors.WrapWithRecovery(s.ctx, func() {
			// This request is optional, and may take a minute on a slow host, so it has no timeout that would close the
			// connection.
			metadata, err := s.callMethod(s.ctx, "server.files.metadata", params{"filename": name}, nil)
			if err != nil {
				return
			}
			l := &fileLayout{name: name, sizeBytes: size, endOffset: size}
			lenientjson.SetNumber(&l.startOffset, metadata.Get("gcode_start_byte"))
			lenientjson.SetNumber(&l.endOffset, metadata.Get("gcode_end_byte"))
			lenientjson.SetNumber(&l.estimatedSeconds, metadata.Get("estimated_time"))
			setLayout(l)
		}))
	}
}
