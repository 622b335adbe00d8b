package broker

import (
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/operation"
)

func TestEvaluatePolicy(t *testing.T) {
	agent := authorizationContext{Role: access.RoleAgent}
	operator := authorizationContext{Role: access.RoleOperator}
	watch := authorizationContext{Role: access.RoleWatch}
	agentReportedWatch := authorizationContext{Role: access.RoleWatch, IsAgentReported: true}
	for _, test := range []struct {
		policy   string
		auth     authorizationContext
		class    access.Class
		expected access.Mode
	}{
		{`{}`, agent, access.ClassSlice, access.ModeAllow},
		{`{}`, agent, access.ClassPause, access.ModeAsk},
		{`{}`, operator, access.ClassBuy, access.ModeOff},
		{`{}`, operator, access.ClassStart, access.ModeAllow},
		{`{}`, agent, access.ClassOperator, access.ModeAsk},
		{`{"classes": {"start": "allow"}}`, agent, access.ClassStart, access.ModeAsk},
		{`{"classes": {"Slice": "OFF"}}`, agent, access.ClassSlice, access.ModeOff},
		{`{"printers": {"p": {"start": "allow"}}}`, agent, access.ClassStart, access.ModeAllow},
		{`{"printers": {"q": {"start": "allow"}}}`, agent, access.ClassStart, access.ModeAsk},
		{`{"printers": {"p": {"slice": "ask"}}}`, agent, access.ClassSlice, access.ModeAsk},
		{
			`{"classes": {"start": "off"}, "printers": {"p": {"start": "allow"}}}`,
			operator,
			access.ClassStart,
			access.ModeOff,
		},
		{`{"classes": {"cancel": "off"}}`, operator, access.ClassCancel, access.ModeAllow},
		{`{"classes": {"cancel": "off"}}`, agent, access.ClassCancel, access.ModeOff},
		{`{"classes": {"pause": "allow"}}`, watch, access.ClassPause, access.ModeAsk},
		{`{"classes": {"pause": "off"}}`, watch, access.ClassPause, access.ModeAsk},
		{`{"watch_may_pause": true}`, watch, access.ClassPause, access.ModeAllow},
		{`{"watch_may_pause": true}`, watch, access.ClassCancel, access.ModeOff},
		{`{"watch_may_pause": true}`, agent, access.ClassPause, access.ModeAsk},
		{`{"watch_may_pause": true}`, agentReportedWatch, access.ClassPause, access.ModeAsk},
		{`{"classes": {"pause": "allow"}}`, agentReportedWatch, access.ClassPause, access.ModeAllow},
		{
			`{"watch_may_pause": true, "printers": {"p": {"watch_may_pause": false}}}`,
			watch,
			access.ClassPause,
			access.ModeAsk,
		},
		{"\ufeff" + `{"printers": {"p": {"watch_may_pause": true}}}`, watch, access.ClassPause, access.ModeAllow},
	} {
		policy, _, err := ParsePolicy([]byte(test.policy))
		if actual := evaluatePolicy(
			policy,
			test.auth,
			test.class,
			operation.Plan{PrinterIDs: []string{"p"}},
		).mode; err != nil ||
			actual != test.expected {
			t.Errorf(
				"%s, %+v, %s: actual %s, %v; expected %s",
				test.policy,
				test.auth,
				test.class,
				actual,
				err,
				test.expected,
			)
		}
	}
}

func TestMalformedEntriesUseDefaultsAndAreReported(t *testing.T) {
	policy, warnings, err := ParsePolicy(
		[]byte(
			`{"classes": {"queue": "alow", "begin": "off"}, "printers": {"p": 3}, "client_may_approve": "true", "extra": 1}`,
		),
	)
	if err != nil || policy.Classes[access.ClassQueue] != access.ModeAsk || policy.ClientMayApprove {
		t.Fatalf("%+v, %v", policy, err)
	}
	for _, path := range []string{"classes.queue", "classes.begin", "printers.p", "client_may_approve", "extra"} {
		if !strings.Contains(strings.Join(warnings, "\n"), path) {
			t.Errorf("no warning names %s: %q", path, warnings)
		}
	}
	for text, expected := range map[string]string{
		"":                       "line 1",
		"null":                   "object",
		"{\n\"classes\": {},\n}": "line 3",
		`{"classes": {"buy": "off", "buy": "ask"}}`: "duplicate",
	} {
		if _, _, err := ParsePolicy([]byte(text)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: actual %v, expected it to contain %q", text, err, expected)
		}
	}
}
