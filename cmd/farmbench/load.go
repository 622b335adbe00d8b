//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"time"

	"github.com/printherd/printherd/connectors/bambu"
	bambusim "github.com/printherd/printherd/connectors/bambu/sim"
	"github.com/printherd/printherd/connectors/moonraker"
	klippersim "github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
)

// loadSource is a running set of simulated printers.
type loadSource struct {
	entries      []config.Printer
	countReports func() int64
	stop         func()
	// networks and machines are empty for an external source.
	networks []*simulator.Network
	machines []*simulator.Machine
}

// startSimulators returns a load source of built-in simulators: bambuCount for Bambu and moonrakerCount for Moonraker.
// The Bambu simulators are X1Cs, which send a full report each second. If useDistinctAddresses is true, each has its
// own loopback address and the standard MQTT port, and accepts no uploads.
func startSimulators(bambuCount, moonrakerCount int, useDistinctAddresses bool) (l loadSource, err error) {
	l.stop = func() {
		for _, network := range l.networks {
			network.Close()
		}
	}
	l.countReports = func() (reportCount int64) {
		for _, network := range l.networks {
			reportCount += network.ReportCount.Load()
		}
		return reportCount
	}
	spools := []simulator.Filament{
		{Material: "PLA", Color: "#00AE42"},
		{Slot: 1, Material: "PLA", Color: "#FFFFFF"},
		{Slot: 2, Material: "PLA", Color: "#000000"},
		{Slot: 3, Material: "PETG", Color: "#000000"},
	}
	for i := range bambuCount + moonrakerCount {
		id := fmt.Sprintf("p%04d", i)
		if i < bambuCount {
			options := bambusim.Options{ID: id, Model: "X1C", Speed: 1, Filaments: spools, Seed: i}
			if useDistinctAddresses {
				options.Host = fmt.Sprintf("127.1.%d.%d", i/250, i%250+1)
			}
			p, err := bambusim.New(options)
			if err != nil {
				return l, err
			}
			l.entries = append(l.entries, p.Config())
			l.machines = append(l.machines, p.Machine)
			l.networks = append(l.networks, p.Network)
			continue
		}
		p, err := klippersim.New(klippersim.Options{ID: id, Speed: 1, Filaments: spools[i%4 : i%4+1], Seed: i})
		if err != nil {
			return l, err
		}
		l.entries = append(l.entries, p.Config())
		l.machines = append(l.machines, p.Machine)
		l.networks = append(l.networks, p.Network)
	}
	return l, nil
}

// newLongJob returns a job with one layer every 20 s.
func newLongJob() *simulator.Job {
	job := simulator.ParseJob(
		"long.gcode",
		sample.Print{LayerCount: 600, Duration: 600 * 20 * time.Second}.EncodeKlipper(),
	)
	job.ReportsLayers = true
	return job
}

// beginPrinting sets every simulator to a partly completed long print.
func (l loadSource) beginPrinting() {
	job := newLongJob()
	for i, machine := range l.machines {
		machine.BeginMidPrint(job, 1+i%100)
		// Stagger the start times: real printers do not change layers simultaneously.
		time.Sleep(min(time.Millisecond, 5*time.Second/time.Duration(len(l.machines))))
	}
}

// startExternalSource runs command with bambuCount and moonrakerCount as flags, and returns it as the load source;
// docs/performance.md describes its interface.
func (b *bench) startExternalSource(command []string, bambuCount, moonrakerCount int) (l loadSource, err error) {
	source := exec.CommandContext(
		b.ctx,
		command[0],
		append(command[1:], "-bambu", strconv.Itoa(bambuCount), "-moonraker", strconv.Itoa(moonrakerCount))...)
	l.stop = func() {}
	output, err := source.StdoutPipe()
	if err != nil {
		return l, err
	}
	sourceProcess := &process{command: source}
	if err := sourceProcess.start(); err != nil {
		return l, err
	}
	l.stop = sourceProcess.stop
	var printers []struct {
		Kind, Address, Serial string
		AccessCode            config.Secret `json:"access_code"`
	}
	if err := json.NewDecoder(output).Decode(&printers); err != nil {
		return l, fmt.Errorf("--source: decode the printer list from %s: %w", command[0], err)
	}
	for i, printer := range printers {
		entry := config.Printer{
			ID:         fmt.Sprintf("p%04d", i),
			Kind:       moonraker.Kind,
			Connection: &moonraker.Config{URL: "http://" + printer.Address},
		}
		if host, _, _ := net.SplitHostPort(printer.Address); printer.Kind == bambu.Kind {
			entry = config.Printer{
				ID:         entry.ID,
				Kind:       printer.Kind,
				Connection: &bambu.Config{Host: host, Serial: printer.Serial, AccessCode: printer.AccessCode},
			}
		}
		l.entries = append(l.entries, entry)
	}
	l.countReports = func() int64 {
		var stats map[string]struct{ Reports int64 }
		_ = sendJSONRequest(b.ctx, http.MethodGet, "http://127.0.0.1:7000/stats", nil, &stats)
		return stats["bambu"].Reports + stats["moonraker"].Reports
	}
	return l, nil
}
