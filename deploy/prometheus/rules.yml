# Alerts about the farm as a whole. printherd's own notifications cover each print.
groups:
  - name: printherd
    rules:
      - alert: PrintherdDown
        expr: up{job="printherd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "printherd does not answer, so no print is watched."
          action: "Run systemctl status printherd and read its log. If it runs, check the scrape token and address."
      - alert: PrintherdServiceDown
        expr: printherd_service_up{service!="worker"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The service {{ $labels.service }} on {{ $labels.process }} does not answer."
          action: "Start its process again, and check its link to the bus."
      - alert: PrintherdWatchUnwell
        expr: printherd_watch_healthy == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The watch cannot hear the printers or cannot store its alarms."
          action: "Run printherd call watch_status, which names the problem."
      - alert: PrintherdStopUnacknowledged
        expr: printherd_alarms_unacknowledged{level="STOP"} > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Nobody has acknowledged a STOP alarm for ten minutes."
          action: "Open the wall, look at the printer, and pause it or acknowledge the alarm."
      - alert: PrintherdNotificationsStuck
        expr: printherd_notifications_waiting > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Notifications through {{ $labels.channel }} are not being delivered."
          action: "Run printherd notify test, and mend the channel's address or secret."
      - alert: PrintherdCannotWrite
        expr: printherd_bus_stores_healthy == 0 or printherd_action_log_backlog > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The stores or the action log cannot be written, so new work is refused."
          action: "Free space on the data directory's disk, or replace it. The farm goes on by itself afterwards."
      - alert: PrintherdSiteCutOff
        expr: printherd_bus_sites_connected < printherd_bus_sites_configured
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "A site has lost its link, so its prints are not watched."
          action: "Check the site's process and network. Its prints go on, and nothing is lost."
      - alert: PrintherdDiskLow
        expr: printherd_disk_free_bytes < 1024 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The data directory's disk has under 1 GiB free."
          action: "Delete files that are no longer printed, or set retention in the configuration."
      - alert: PrintherdPrinterOffline
        expr: max without (health, state) (printherd_printer_state{state="offline"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.printer }} has been offline for 15 minutes."
          action: "Run printherd printer check {{ $labels.printer }}."
      - alert: PrintherdPrintersOutOfService
        expr: printherd_printers_out_of_service > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Printers are out of service, and take no jobs."
          action: "Run printherd status for the reason, and printherd service --return ID once it is repaired."
      - alert: PrintherdJobsLate
        expr: printherd_queue_late_jobs > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Jobs are forecast to miss their due date."
          action: "Run printherd plan --late, then raise a priority, load the filament that is lacking, or move the date."
      - alert: PrintherdSlicingStalled
        expr: printherd_slices_open > 0 unless on (job, instance) printherd_service_up{service="worker"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Slices wait, and no worker is running."
          action: "Start a worker, and run printherd doctor on its machine."
      - alert: PrintherdBusFaults
        expr: increase(printherd_bus_errors_total[30m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The bus refuses or drops messages of {{ $labels.service }}."
          action: "Read the log. After an upgrade on a cluster, write the account again with printherd bus account; otherwise the machine is overloaded."
