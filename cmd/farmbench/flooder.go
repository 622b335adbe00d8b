//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/httpclient"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/sample"
)

// flooderCommand sends requests as an agent at the maximum rate until it is interrupted.
type flooderCommand struct {
	Kind            string `arg:""`
	URL             string `arg:""`
	ConnectionCount int    `arg:""`
	Token           string `env:"PRINTHERD_TOKEN"`
}

type floodResult struct{ SucceededPerS, RejectedPerS, RejectionMS float64 }

func (c *flooderCommand) Run(b *bench) error {
	send, startTime := c.newSender(), time.Now()
	var workerGroup sync.WaitGroup
	var mu sync.Mutex
	successCount, rejectionLatenciesMS := 0, []float64{}
	for range c.ConnectionCount {
		workerGroup.Go(func() {
			for b.ctx.Err() == nil {
				sendTime := time.Now()
				err := send(b.ctx)
				mu.Lock()
				if errcode.CodeOf(err) == errcode.RateLimited {
					rejectionLatenciesMS = append(rejectionLatenciesMS, getElapsedMS(sendTime))
				} else if err == nil {
					successCount++
				}
				mu.Unlock()
			}
		})
	}
	workerGroup.Wait()
	elapsedSeconds := time.Since(startTime).Seconds()
	return json.MarshalWrite(os.Stdout, floodResult{
		float64(successCount) / elapsedSeconds,
		float64(len(rejectionLatenciesMS)) / elapsedSeconds,
		computeQuantile(append(rejectionLatenciesMS, 0), 0.5),
	})
}

func (c *flooderCommand) newSender() func(context.Context) error {
	agent := &httpclient.Client{
		URL:     c.URL,
		Token:   c.Token,
		AsAgent: true,
		HTTP:    &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: c.ConnectionCount}},
	}
	newCallSender := func(operationName string, args any) func(context.Context) error {
		encoded, _ := wire.Marshal(args)
		return func(ctx context.Context) error {
			_, err := agent.Send(ctx, operation.Call{Operation: operationName, Args: encoded})
			return err
		}
	}
	var uploadCount atomic.Int64
	gcode := sample.Print{LayerCount: 200}.EncodeKlipper()
	return map[string]func(context.Context) error{
		"none":           func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"printer_status": newCallSender("printer_status", printer.Ref{PrinterID: "p0000"}),
		"printer_list":   newCallSender("printer_list", wire.None{}),
		"requests":       newCallSender("printer_service", arguments{"printer": "p0000", "in_service": false}),
		"uploads": func(ctx context.Context) error {
			content := fmt.Appendf(slices.Clone(gcode), "; %d\n", uploadCount.Add(1))
			_, err := agent.Upload(ctx, "part.gcode", bytes.NewReader(content), int64(len(content)))
			return err
		},
	}[c.Kind]
}
