//go:build linux

package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/simulator"
)

// transport is an interface through which operations are called: HTTP, MCP or the CLI.
type transport struct {
	name string
	call func(operation string, args any) (wire.RawJSON, error)
}

func (f *farm) listTransports() []transport {
	return []transport{
		{"HTTP", f.sendCall},
		{"MCP", f.sendToolCall},
		{"CLI", func(operation string, args any) (wire.RawJSON, error) {
			encoded, _ := wire.Marshal(args)
			return f.runCLI("call", operation, string(encoded))
		}},
	}
}

func (f *farm) runCLI(args ...string) ([]byte, error) {
	command := exec.CommandContext(f.ctx, f.Binary, append(args, "--url", f.client.URL)...)
	command.Env = append(os.Environ(), "PRINTHERD_TOKEN="+f.client.Token)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("run the printherd CLI: %w; output: %.300s", err, output)
	}
	return output, err
}

// timings holds the latencies by operation and transport, and the last error of each failed step.
type timings struct {
	latenciesMS map[string]map[string][]float64
	errorByStep map[string]error
}

// round is one pass over the operations through one transport.
type round struct {
	*farm
	timings
	transport transport
	index     int
	printerID string
	machine   *simulator.Machine
}

// measureCall times a call of operationName with args, and returns its result. If the operation requires approval, as
// an agent's call may, it is timed until the approval request, and the operator's approval is timed separately.
func (r *round) measureCall(operationName string, args arguments) gjson.Result {
	startTime := time.Now()
	body, err := r.transport.call(operationName, args)
	if err != nil {
		r.errorByStep[operationName] = err
		return gjson.Result{}
	}
	if r.latenciesMS[operationName] == nil {
		r.latenciesMS[operationName] = map[string][]float64{}
	}
	r.latenciesMS[operationName][r.transport.name] = append(
		r.latenciesMS[operationName][r.transport.name],
		getElapsedMS(startTime),
	)
	response := gjson.ParseBytes(body)
	if r.transport.name == "MCP" {
		response = response.Get("result.structuredContent")
	}
	if response.Get("status").Str == string(operation.StatusApprovalRequired) {
		operatorRound := *r
		operatorRound.transport = r.listTransports()[0]
		return operatorRound.measureCall("approve", arguments{
			"request_id": response.Get("request_id").Str,
			"approve":    true,
		})
	}
	return unwrapResult(response)
}

func unwrapResult(response gjson.Result) gjson.Result {
	if response.Get("status").Str == string(operation.StatusDone) {
		return response.Get("result")
	}
	return response
}

// callUntimed calls operation with args, and returns its result. It ignores errors: a failure surfaces in the timed
// call that uses the result.
func (r *round) callUntimed(operation string, args arguments) gjson.Result {
	body, _ := r.sendCall(operation, args)
	return unwrapResult(gjson.ParseBytes(body))
}

func (r *round) newPrinterArgs(namesAndValues ...any) arguments {
	args := arguments{"printer": r.printerID}
	for pair := range slices.Chunk(namesAndValues, 2) {
		args[fmt.Sprint(pair[0])] = pair[1]
	}
	return args
}

func (r *round) waitForState(expectedState string) {
	if err := r.waitUntil(20*time.Second, 20*time.Millisecond, func() error {
		if status := r.callUntimed(
			"printer_status",
			r.newPrinterArgs(),
		); status.Get("state").Str != expectedState ||
			status.Get("pending").Exists() {
			return fmt.Errorf(
				"printer %s: expected state %s with no pending command, actual state %s",
				r.printerID,
				expectedState,
				status.Get("state").Str,
			)
		}
		return nil
	}); err != nil {
		r.errorByStep["waiting until "+expectedState] = err
	}
}

// measureOperations prints the median latency of three rounds against f and its printers through each transport, and
// lists the operations that were not timed.
func measureOperations(f *farm, printers loadSource) error {
	catalog, err := f.client.FetchCatalog(f.ctx)
	if err != nil {
		return err
	}
	lastIndex := len(printers.entries) - 1
	r := round{
		farm:      f,
		timings:   timings{map[string]map[string][]float64{}, map[string]error{}},
		printerID: printers.entries[lastIndex].ID,
		machine:   printers.machines[lastIndex],
	}
	r.machine.SetSpeed(5)
	for r.index = range 3 * len(f.listTransports()) {
		r.transport = f.listTransports()[r.index%len(f.listTransports())]
		r.runScript()
		for _, spec := range catalog.Operations {
			if spec.Class == access.ClassRead &&
				len(r.latenciesMS[spec.Name][r.transport.name]) <= r.index/len(f.listTransports()) &&
				!gjson.GetBytes(spec.Input, "required").Exists() {
				r.measureCall(spec.Name, nil)
			}
		}
	}
	fmt.Println("| Operation | HTTP ms | MCP ms | CLI ms |\n|---|--:|--:|--:|")
	var untimedNames []string
	for _, spec := range catalog.Operations {
		if r.latenciesMS[spec.Name] == nil {
			untimedNames = append(untimedNames, spec.Name)
			continue
		}
		fmt.Printf("| `%s` |", spec.Name)
		for _, callTransport := range f.listTransports() {
			if samples := r.latenciesMS[spec.Name][callTransport.name]; len(samples) > 0 {
				fmt.Printf(" %.1f", computeQuantile(samples, 0.5))
			}
			fmt.Print(" |")
		}
		fmt.Println()
	}
	fmt.Printf("\nNot timed, as the script never gives cause for them: %v\n", untimedNames)
	for _, step := range slices.Sorted(maps.Keys(r.errorByStep)) {
		fmt.Printf("Failed at least once: %s: %v\n", step, r.errorByStep[step])
	}
	return nil
}
