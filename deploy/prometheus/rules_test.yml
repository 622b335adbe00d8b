# In each test the trouble begins at minute 6. It must not alert until it has lasted.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="printherd"}', values: 1x5 0x30}
    alert_rule_test:
      - {alertname: PrintherdDown, eval_time: 7m}
      - alertname: PrintherdDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: printherd}
            exp_annotations:
              summary: "printherd does not answer, so no print is watched."
              action: "Run systemctl status printherd and read its log. If it runs, check the scrape token and address."
  - interval: 1m
    input_series:
      - {series: 'printherd_service_up{service="queue", process="hub"}', values: 1x5 0x30}
      - {series: 'printherd_service_up{service="worker", process="desk"}', values: 0x36}
    alert_rule_test:
      - {alertname: PrintherdServiceDown, eval_time: 7m}
      - alertname: PrintherdServiceDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, service: queue, process: hub}
            exp_annotations:
              summary: "The service queue on hub does not answer."
              action: "Start its process again, and check its link to the bus."
  - interval: 1m
    input_series:
      - {series: 'printherd_watch_healthy', values: 1x5 0x30}
    alert_rule_test:
      - {alertname: PrintherdWatchUnwell, eval_time: 8m}
      - alertname: PrintherdWatchUnwell
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The watch cannot hear the printers or cannot store its alarms."
              action: "Run printherd call watch_status, which names the problem."
  - interval: 1m
    input_series:
      - {series: 'printherd_alarms_unacknowledged{level="STOP"}', values: 0x5 1x30}
      - {series: 'printherd_alarms_unacknowledged{level="WATCH"}', values: 1x36}
    alert_rule_test:
      - {alertname: PrintherdStopUnacknowledged, eval_time: 15m}
      - alertname: PrintherdStopUnacknowledged
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, level: STOP}
            exp_annotations:
              summary: "Nobody has acknowledged a STOP alarm for ten minutes."
              action: "Open the wall, look at the printer, and pause it or acknowledge the alarm."
  - interval: 1m
    input_series:
      - {series: 'printherd_notifications_waiting{channel="ntfy"}', values: 0x5 2x30}
    alert_rule_test:
      - {alertname: PrintherdNotificationsStuck, eval_time: 15m}
      - alertname: PrintherdNotificationsStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, channel: ntfy}
            exp_annotations:
              summary: "Notifications through ntfy are not being delivered."
              action: "Run printherd notify test, and mend the channel's address or secret."
  - interval: 1m
    input_series:
      - {series: 'printherd_bus_stores_healthy', values: 1x36}
      - {series: 'printherd_action_log_backlog', values: 0x5 3x30}
    alert_rule_test:
      - {alertname: PrintherdCannotWrite, eval_time: 7m}
      - alertname: PrintherdCannotWrite
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The stores or the action log cannot be written, so new work is refused."
              action: "Free space on the data directory's disk, or replace it. The farm goes on by itself afterwards."
  - interval: 1m
    input_series:
      - {series: 'printherd_bus_sites_connected', values: 2x5 1x30}
      - {series: 'printherd_bus_sites_configured', values: 2x36}
    alert_rule_test:
      - {alertname: PrintherdSiteCutOff, eval_time: 8m}
      - alertname: PrintherdSiteCutOff
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A site has lost its link, so its prints are not watched."
              action: "Check the site's process and network. Its prints go on, and nothing is lost."
  - interval: 1m
    input_series:
      - {series: 'printherd_disk_free_bytes', values: 5000000000x5 900000000x30}
    alert_rule_test:
      - {alertname: PrintherdDiskLow, eval_time: 15m}
      - alertname: PrintherdDiskLow
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The data directory's disk has under 1 GiB free."
              action: "Delete files that are no longer printed, or set retention in the configuration."
  - interval: 1m
    input_series:
      - {series: 'printherd_printer_state{printer="bay-1", state="offline", health="unreachable"}', values: _x6 1x8 stale}
      - {series: 'printherd_printer_state{printer="bay-1", state="offline", health="connecting"}', values: _x15 1x20}
      - {series: 'printherd_printer_state{printer="bay-2", state="idle", health="ok"}', values: 1x36}
    alert_rule_test:
      - {alertname: PrintherdPrinterOffline, eval_time: 20m}
      - alertname: PrintherdPrinterOffline
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, printer: bay-1}
            exp_annotations:
              summary: "bay-1 has been offline for 15 minutes."
              action: "Run printherd printer check bay-1."
  - interval: 1m
    input_series:
      - {series: 'printherd_printers_out_of_service', values: 0x5 1x30}
    alert_rule_test:
      - {alertname: PrintherdPrintersOutOfService, eval_time: 20m}
      - alertname: PrintherdPrintersOutOfService
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "Printers are out of service, and take no jobs."
              action: "Run printherd status for the reason, and printherd service --return ID once it is repaired."
  - interval: 1m
    input_series:
      - {series: 'printherd_queue_late_jobs', values: 0x5 1x30}
    alert_rule_test:
      - {alertname: PrintherdJobsLate, eval_time: 20m}
      - alertname: PrintherdJobsLate
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Jobs are forecast to miss their due date."
              action: "Run printherd plan --late, then raise a priority, load the filament that is lacking, or move the date."
  - interval: 1m
    input_series:
      - {series: 'printherd_slices_open', values: 1x36}
      - {series: 'printherd_service_up{service="worker", process="desk"}', values: 1x5 0x30}
    alert_rule_test:
      - {alertname: PrintherdSlicingStalled, eval_time: 15m}
      - alertname: PrintherdSlicingStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Slices wait, and no worker is running."
              action: "Start a worker, and run printherd doctor on its machine."
  - interval: 1m
    input_series:
      - {series: 'printherd_bus_errors_total{service="fleet"}', values: 0x5 1+1x30}
    alert_rule_test:
      - {alertname: PrintherdBusFaults, eval_time: 10m}
      - alertname: PrintherdBusFaults
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, service: fleet}
            exp_annotations:
              summary: "The bus refuses or drops messages of fleet."
              action: "Read the log. After an upgrade on a cluster, write the account again with printherd bus account; otherwise the machine is overloaded."
