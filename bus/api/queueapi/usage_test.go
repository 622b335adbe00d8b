package queueapi_test

import (
	"strconv"
	"testing"

	"github.com/printherd/printherd/bus/api/queueapi"
)

func TestUsageLogDropsOldestEvents(t *testing.T) {
	var log queueapi.UsageLog
	for number := range queueapi.MaxUsageEvents + 2 {
		log = log.AppendEvents(queueapi.UsageEvent{AttemptID: strconv.Itoa(number)})
	}
	actual := log.ListEventsAfter("0")
	if len(actual) != queueapi.MaxUsageEvents || actual[0].AttemptID != "2" {
		t.Errorf("expected %d events from attempt 2, actual %+v", queueapi.MaxUsageEvents, actual)
	}
}
