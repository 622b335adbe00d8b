package moonraker

import (
	"testing"

	"github.com/printherd/printherd/bus/errcode"
)

// After errcode.Refused the queue reassigns the copy to another printer, so that code must guarantee that the command
// had no effect.
func TestStartIsRefusedOnlyIfDefinitelyNotExecuted(t *testing.T) {
	for rpcErr, expected := range map[rpcError]errcode.Code{
		{400, "SD busy"}:                   errcode.Refused,
		{503, "Klippy Host not connected"}: errcode.Refused,
		{-32601, "Method not found"}:       errcode.Refused,
		{503, "Klippy Disconnected"}:       errcode.OutcomeUnknown,
		{500, "the request timed out"}:     errcode.OutcomeUnknown,
		{-32603, "Internal error"}:         errcode.OutcomeUnknown,
	} {
		if err := classifyCommandError("a", "printer.print.start", &rpcErr); errcode.CodeOf(err) != expected {
			t.Errorf("%+v: actual %v, expected %s", rpcErr, err, expected)
		}
	}
}
