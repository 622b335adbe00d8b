package main

import "fmt"

func listDashboards() []dashboardSpec {
	return []dashboardSpec{
		newFarmDashboard(),
		newNightWatchDashboard(),
		newQueuesDashboard(),
		newPrinterDashboard(),
		newSystemDashboard(),
	}
}

// filterBySelection returns a query that restricts series to the printers that the $group and $printer variables
// select.
func filterBySelection(series string) string {
	return "(" + series + ` and on (printer) printherd_printer_group{group=~"$group", printer=~"$printer"})`
}

func countInState(state string) string {
	return fmt.Sprintf(
		"count%s or 0 * sum(printherd_printers)",
		filterBySelection(`printherd_printer_state{state=~"`+state+`"}`),
	)
}

func sumIncrease(counter string) string { return "sum(increase(" + counter + "[$__range]))" }

func newHourlyQuery(counter, label string) query {
	return query{fmt.Sprintf("sum by (%s) (increase(%s[1h]))", label, counter), "{{" + label + "}}"}
}

func newRateQuery(counter, legend string) query {
	return query{"sum(rate(" + counter + "[$__rate_interval]))", legend}
}

func newSumByQuery(label, gauge string) query {
	return query{fmt.Sprintf("sum by (%s) (%s)", label, gauge), "{{" + label + "}}"}
}

// newQuantileQueries returns the median and the 90th percentile of histogram over one hour, because a farm has few
// events per minute.
func newQuantileQueries(histogram string) []query {
	const format = "histogram_quantile(%g, sum by (le) (rate(%s_bucket[1h])))"
	return []query{
		{fmt.Sprintf(format, 0.5, histogram), "median"},
		{fmt.Sprintf(format, 0.9, histogram), "90th percentile"},
	}
}

const unfilteredDescription = "The whole farm, whatever group or printer is chosen."

func newFarmDashboard() dashboardSpec {
	return dashboardSpec{
		name:        "farm",
		title:       "Farm",
		description: "What is printing, and what the farm has made.",
		timeRange:   "24h",
		panels: []panel{
			newStatPanel("Printing", "none", countInState("printing|preparing")),
			newStatPanel("Idle", "none", countInState("idle")),
			newAlertCountPanel("Paused or in error", "orange", countInState("paused|error")),
			newAlertCountPanel("Offline", "red", countInState("offline")),
			newStatPanel(
				"Good parts",
				"none",
				sumIncrease(`printherd_parts_total{result="good"}`),
			).Decimals(0).
				Description(unfilteredDescription),
			newStatPanel(
				"Yield",
				"percentunit",
				sumIncrease(`printherd_parts_total{result="good"}`)+" / "+sumIncrease("printherd_parts_total"),
			).Description(unfilteredDescription),
			newStackedPanel(
				"Printers by state",
				query{"count by (state) " + filterBySelection("printherd_printer_state"), "{{state}}"},
			),
			newTimeSeriesPanel(
				"Share of printers printing",
				"percentunit",
				query{
					"(" + countInState(
						"printing|preparing",
					) + ") / count" + filterBySelection(
						"printherd_printer_state",
					),
					"printing",
				},
			).Max(1),
			newBarGaugePanel(
				"Next to finish",
				"dtdurations",
				query{
					"sort(bottomk(15, " + filterBySelection("printherd_printer_remaining_seconds") + "))",
					"{{printer}}",
				},
			),
			newStackedPanel("Plates", newSumByQuery("state", "printherd_plates")).Description(unfilteredDescription),
			newTimeSeriesPanel(
				"Prints closed in an hour",
				"none",
				newHourlyQuery("printherd_attempts_total", "outcome"),
			).Description(unfilteredDescription),
			newTimeSeriesPanel(
				"Filament used in an hour",
				"massg",
				newHourlyQuery("printherd_filament_used_grams_total", "result"),
			).Description(unfilteredDescription),
		},
	}
}

func newNightWatchDashboard() dashboardSpec {
	const heaterError = `abs(printherd_printer_temperature_celsius - (printherd_printer_target_celsius > 0))`
	return dashboardSpec{
		name:        "night-watch",
		title:       "Night watch",
		description: "Alarms, and whether they would reach a person.",
		timeRange:   "12h",
		panels: []panel{
			newAlertCountPanel("STOP alarms", "red", `sum(printherd_alarms_active{level="STOP"})`),
			newAlertCountPanel("WATCH alarms", "orange", `sum(printherd_alarms_active{level="WATCH"})`),
			newAlertCountPanel("Not acknowledged", "red", "sum(printherd_alarms_unacknowledged)"),
			newAlertCountPanel("Waiting for approval", "orange", "sum(printherd_approvals_pending)"),
			newAlertCountPanel("Watch unwell", "red", "1 - min(printherd_watch_healthy)"),
			newAlertCountPanel(
				"Notifications waiting",
				"red",
				"sum(printherd_notifications_waiting)",
			).NoValue("no channel"),
			newStackedPanel("Standing alarms", newSumByQuery("level", "printherd_alarms_active")),
			newBarGaugePanel(
				"Alarms raised since the farm started",
				"none",
				query{"sort_desc(sum by (level, code) (printherd_alarms_raised_total))", "{{level}} {{code}}"},
			).NoValue("none"),
			newBarGaugePanel("Mean time to acknowledge since the farm started", "dtdurations", query{
				"sum by (level) (printherd_alarm_acknowledge_seconds_sum) / sum by (level) " +
					"(printherd_alarm_acknowledge_seconds_count)",
				"{{level}}",
			}).NoValue("none"),
			newTimeSeriesPanel(
				"Notifications in an hour",
				"none",
				query{
					"sum by (channel, result) (increase(printherd_notifications_total[1h]))",
					"{{channel}} {{result}}",
				},
			),
			newTimeSeriesPanel(
				"Heaters furthest from their target",
				"celsius",
				query{"topk(10, " + filterBySelection(heaterError) + ")", "{{printer}} {{heater}}"},
			),
			newTimeSeriesPanel(
				"Printers longest unheard",
				"s",
				query{"topk(10, " + filterBySelection("printherd_printer_report_age_seconds") + ")", "{{printer}}"},
			),
		},
	}
}

func newQueuesDashboard() dashboardSpec {
	return dashboardSpec{
		name:        "queues",
		title:       "Queues",
		description: "What waits, and for what. " + unfilteredDescription,
		timeRange:   "24h",
		panels: []panel{
			newStatPanel("Open jobs", "none", "sum(printherd_queue_jobs)"),
			newStatPanel("Oldest waiting", "dtdurations", "max(printherd_queue_oldest_age_seconds)"),
			newAlertCountPanel("Forecast late", "red", "sum(printherd_queue_late_jobs)"),
			newAlertCountPanel("Out of service", "orange", "sum(printherd_printers_out_of_service)"),
			newStatPanel("Slices open", "none", "sum(printherd_slices_open)"),
			newStatPanel(
				"Mean plate wait",
				"dtdurations",
				sumIncrease("printherd_plate_wait_seconds_sum")+" / "+sumIncrease("printherd_plate_wait_seconds_count"),
			),
			newStackedPanel("Open jobs by state", newSumByQuery("state", "printherd_queue_jobs")),
			newStackedPanel("What jobs wait for", newSumByQuery("reason", "printherd_queue_waiting_jobs")),
			newTimeSeriesPanel(
				"From a print's end to a clear plate",
				"dtdurations",
				newQuantileQueries("printherd_plate_wait_seconds")...),
			newTimeSeriesPanel("Approvals in an hour", "none", newHourlyQuery("printherd_approvals_total", "decision")),
			newTimeSeriesPanel("Slices in an hour", "none", newHourlyQuery("printherd_slices_total", "result")),
			newTimeSeriesPanel("Time to slice", "s", newQuantileQueries("printherd_slice_duration_seconds")...),
			newTimeSeriesPanel(
				"Upload rate",
				"Bps",
				query{"sum by (process) (rate(printherd_upload_bytes_total[$__rate_interval]))", "{{process}}"},
			),
			newTimeSeriesPanel("Time to upload", "s", newQuantileQueries("printherd_upload_duration_seconds")...),
		},
	}
}

func newPrinterDashboard() dashboardSpec {
	selectSeries := func(name string) string { return "printherd_printer_" + name + `{printer="$printer"}` }
	newHeaterQueries := func(name string) []query {
		labels := `_celsius{printer="$printer", heater="` + name + `"}`
		return []query{
			{"printherd_printer_temperature" + labels, "temperature"},
			{"printherd_printer_target" + labels, "target"},
		}
	}
	return dashboardSpec{
		name:            "printer",
		title:           "Printer",
		description:     "One printer.",
		isSinglePrinter: true,
		timeRange:       "6h",
		panels: []panel{
			newLabelPanel("Model", selectSeries("info"), "{{kind}} {{model}}"),
			newLabelPanel("State", selectSeries("state"), "{{state}}"),
			newLabelPanel("Connection", selectSeries("state"), "{{health}}"),
			newStatPanel("Progress", "percentunit", selectSeries("progress_ratio")).NoValue("no print"),
			newStatPanel("Remaining", "dtdurations", selectSeries("remaining_seconds")).NoValue("no print"),
			newStatPanel(
				"Last heard",
				"s",
				selectSeries("report_age_seconds"),
			).Thresholds(newThresholds("green", newThreshold(60, "red"))),
			newTimeSeriesPanel("Nozzle", "celsius", newHeaterQueries("nozzle")...),
			newTimeSeriesPanel("Bed", "celsius", newHeaterQueries("bed")...),
			newTimeSeriesPanel("Layer", "none", query{selectSeries("layer"), "layer"}),
			newStackedPanel("State", newSumByQuery("state", selectSeries("state"))).Max(1),
		},
	}
}

func newSystemDashboard() dashboardSpec {
	return dashboardSpec{
		name:        "system",
		title:       "System",
		description: "printherd itself. " + unfilteredDescription,
		timeRange:   "6h",
		panels: []panel{
			newAlertCountPanel("Processes down", "red", "sum(1 - printherd_service_up)"),
			newStatPanel(
				"Disk free",
				"bytes",
				"min(printherd_disk_free_bytes)",
			).Thresholds(newThresholds("red", newThreshold(1<<30, "green"))),
			newStatPanel("Stored", "bytes", "sum(printherd_bus_store_bytes)").NoValue("in the cluster"),
			newAlertCountPanel(
				"Stores failing",
				"red",
				"1 - min(printherd_bus_stores_healthy)",
			).NoValue("in the cluster"),
			newAlertCountPanel(
				"Sites cut off",
				"red",
				"sum(printherd_bus_sites_configured - printherd_bus_sites_connected)",
			).NoValue("in the cluster"),
			newAlertCountPanel("Log lines unwritten", "red", "sum(printherd_action_log_backlog)"),
			newStackedPanel("Processes answering", newSumByQuery("service", "printherd_service_up")),
			newTimeSeriesPanel(
				"Bus messages a second",
				"none",
				newRateQuery("printherd_bus_messages_total", "received"),
			),
			newTimeSeriesPanel("Bus faults in an hour", "none",
				query{"sum(increase(printherd_bus_errors_total[1h]))", "refused or dropped"},
				query{"sum(increase(printherd_bus_reconnects_total[1h]))", "reconnections"},
				query{"sum(increase(printherd_bus_slow_consumers_total[1h]))", "slow readers"}),
			newTimeSeriesPanel("Calls in an hour", "none", newHourlyQuery("printherd_calls_total", "decision")),
			newTimeSeriesPanel(
				"Printer commands in an hour",
				"none",
				query{"sum by (kind, result) (increase(printherd_printer_commands_total[1h]))", "{{kind}} {{result}}"},
			),
			newTimeSeriesPanel(
				"Time of a scrape",
				"s",
				query{filterByFarmTarget("scrape_duration_seconds"), "{{instance}}"},
			),
			newTimeSeriesPanel(
				"Processor",
				"percentunit",
				query{filterByFarmTarget("rate(process_cpu_seconds_total[$__rate_interval])"), "{{instance}}"},
			).Description("Of one core, in the process that runs the metrics service."),
			newTimeSeriesPanel(
				"Memory",
				"bytes",
				query{filterByFarmTarget("process_resident_memory_bytes"), "{{instance}}"},
			).Description("Of the process that runs the metrics service."),
		},
	}
}

// filterByFarmTarget returns a query that restricts series, which every scrape target exports, to the printherd
// targets, regardless of the job label.
func filterByFarmTarget(series string) string {
	return series + " and on (job, instance) printherd_printers"
}
