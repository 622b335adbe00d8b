package app

import (
	"slices"
	"testing"

	"github.com/printherd/printherd/bus"
)

func TestSelectingBrokerAlsoSelectsHistory(t *testing.T) {
	services := new(Farm).newServices()
	for name, expected := range map[string][]bus.User{
		"broker": {bus.UserBroker, bus.UserHistory},
		"queue":  {bus.UserQueue},
	} {
		actual, err := selectServices(services, []string{name})
		if err != nil || !slices.Equal(actual, expected) {
			t.Errorf("--only %s: expected %v, actual %v and error %v", name, expected, actual, err)
		}
	}
}
