package token

import (
	"context"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

// IsCommandInFlight responds with whether a printer's connector is still executing the command whose token is in the
// request.
const IsCommandInFlight bus.Endpoint[string, bool] = "inhand.*"

const inFlightPollInterval = 2 * time.Second

// SendMonitored is Send for a command that may take hours. A request or its response is lost without an error when a
// connector, a connection or a node fails, so SendMonitored polls IsCommandInFlight, and fails with errcode.Timeout if
// the connector does not have the command.
func (s SignedCommand) SendMonitored(ctx context.Context, conn *bus.Conn) (printer.CommandResult, error) {
	ctx, cancelSend := context.WithCancel(ctx)
	var monitorGroup sync.WaitGroup
	defer monitorGroup.Wait()
	defer cancelSend()
	monitorGroup.Go(func() {
		defer cancelSend()
		// Require two negative replies: the first can arrive just before the command's own response.
		for negativeReplyCount := 0; negativeReplyCount < 2; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(inFlightPollInterval):
			}
			pollCtx, cancel := context.WithTimeout(ctx, inFlightPollInterval)
			isInFlight, err := IsCommandInFlight.WithToken(s.Command.PrinterID).Request(pollCtx, conn, s.Token)
			cancel()
			if isInFlight {
				negativeReplyCount = 0
			} else if errcode.CodeOf(err) != errcode.Timeout {
				negativeReplyCount++
			}
		}
	})
	return s.Send(ctx, conn)
}

// Commands delivers a command to a printer's connector. The wildcard is the printer id.
const Commands bus.Endpoint[SignedCommand, printer.CommandResult] = "command.*"

// Send sends the command once on conn, and returns its result. After errcode.Timeout or errcode.OutcomeUnknown, the
// command may have taken effect.
func (s SignedCommand) Send(ctx context.Context, conn *bus.Conn) (printer.CommandResult, error) {
	return Commands.WithToken(s.Command.PrinterID).Request(ctx, conn, s)
}
