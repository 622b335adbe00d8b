package queueapi_test

import (
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
)

func TestIdleReasonRendersAfterDecoding(t *testing.T) {
	pauseWait := queueapi.PauseWait{Code: queueapi.PausesUnstaffed, Params: queueapi.PauseWaitParams{
		Pauses:      []printer.ScheduledPause{{LayerNumber: 3}},
		NextStartAt: time.Date(2027, 3, 5, 8, 0, 0, 0, time.FixedZone("", 2*3600)),
	}}
	for _, test := range []struct {
		reason          queueapi.IdleReason
		prefix, summary string
	}{
		{queueapi.IdleReason{}, "", ""},
		{queueapi.IdleReason{Code: queueapi.IdleNoJob}, "is free: ", "no job is waiting for it"},
		{
			queueapi.IdleReason{Code: queueapi.IdleStarting, Params: queueapi.IdleParams{JobName: "lid"}},
			"is ",
			`starting "lid"`,
		},
		{queueapi.IdleReason{Code: queueapi.IdleError}, "", "has an error."},
		{
			queueapi.IdleReason{
				Code:   queueapi.IdlePauseUnstaffed,
				Params: queueapi.IdleParams{JobName: "lid", PauseWait: pauseWait},
			},
			"is free: ", `"lid" waits, since it pauses at layer 3, which must fall in staffed hours; ` +
				"its next possible start is Fri 5 Mar 08:00",
		},
	} {
		data, err := wire.Marshal(test.reason)
		if err != nil {
			t.Fatal(err)
		}
		var decoded queueapi.IdleReason
		if err := wire.Unmarshal(data, &decoded); err != nil {
			t.Fatal(err)
		}
		if actual := queueapi.DescribeIdleReason(decoded); actual != test.prefix+test.summary {
			t.Errorf("expected the sentence %q, actual %q", test.prefix+test.summary, actual)
		}
		if actual := queueapi.SummarizeIdleReason(decoded); actual != test.summary {
			t.Errorf("expected the summary %q, actual %q", test.summary, actual)
		}
	}
}
