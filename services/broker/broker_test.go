package broker_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/storage/apitoken"
	"github.com/printherd/printherd/internal/storage/auditlog"
	"github.com/printherd/printherd/services/broker"
)

type args = bustest.Args

type testInput struct {
	PrinterID string    `json:"printer"`
	Count     int       `json:"count,omitempty" min:"1" max:"10" default:"2"`
	Depths    []float64 `json:"depths,omitempty" min:"0" max:"50"`
}

// fixture registers operations whose plans contain one printer command, and counts their runs.
type fixture struct {
	*bustest.Farm
	runCount         atomic.Int32
	isOffline        atomic.Bool
	unblockSlowCalls chan struct{}
}

func newFixture(t *testing.T, options bustest.Options) *fixture {
	f := &fixture{Farm: bustest.Start(t, options), unblockSlowCalls: make(chan struct{})}
	newGatedOperation := func(name string, class access.Class, kind printer.CommandKind) operation.Operation {
		return operation.NewGated(operation.Spec{Name: name, Class: class},
			func(_ context.Context, _ access.Caller, in testInput) (operation.Plan, int, error) {
				if f.isOffline.Load() {
					return operation.Plan{}, 0, errcode.Errorf(errcode.Refused, "%s is offline", in.PrinterID)
				}
				return operation.Plan{
					Question: name + "?",
					Commands: []printer.Command{{PrinterID: in.PrinterID, Kind: kind}},
				}, in.Count, nil
			},
			func(_ context.Context, grant operation.Grant, _ testInput, count int) (testInput, error) {
				f.runCount.Add(1)
				return testInput{PrinterID: grant.Commands[0].Command.PrinterID, Count: count}, nil
			})
	}
	f.Run(bus.UserFleet, func(ctx context.Context, conn *bus.Conn) error {
		return operation.Serve(
			ctx,
			conn,
			newGatedOperation(
				"halt",
				access.ClassPause,
				printer.CommandPause,
			),
			newGatedOperation("heat", access.ClassStart, printer.CommandTemperature),
			newGatedOperation(
				"misclassified_heat",
				access.ClassSlice,
				printer.CommandTemperature,
			),
			newGatedOperation("misclassified_start", access.ClassStart, printer.CommandStart),
			operation.NewRead(
				operation.Spec{Name: "slow"},
				func(context.Context, access.Caller, wire.None) (wire.None, error) {
					<-f.unblockSlowCalls
					return wire.None{}, nil
				},
			),
		)
	})
	return f
}

func (f *fixture) listDecisions() (lines []string) {
	for _, entry := range slices.Backward(
		f.Viewer.MustCall[brokerapi.ActionLog]("action_log", args{"skip_reads": true}).Entries,
	) {
		lines = append(lines, strings.TrimSpace(entry.Operation+" "+string(entry.Decision)+" "+entry.DecidedBy))
	}
	return lines
}

func newApproveArgs(request operation.Outcome) args {
	return args{"request_id": request.RequestID, "approve": true}
}

func TestRequestRunsOnceAndRequiresOperatorApproval(t *testing.T) {
	f := newFixture(t, bustest.Options{})
	request := f.Agent.ExpectApprovalRequest("heat", args{"printer": "bay-1", "count": wire.RawJSON("3.0")})
	f.Agent.ExpectError(errcode.Forbidden, "approve", newApproveArgs(request))
	f.Viewer.ExpectError(errcode.Forbidden, "approve", newApproveArgs(request))
	f.NewCaller("other", access.RoleAgent).
		ExpectError(errcode.Forbidden, "approve", args{"request_id": request.RequestID, "approve": false})
	f.Broker.Restart()

	var approverGroup sync.WaitGroup
	var results sync.Map
	for range 10 {
		approverGroup.Go(func() {
			if response, err := f.Operator.TryCall("approve", newApproveArgs(request)); err == nil {
				results.Store(string(response), true)
			}
		})
	}
	approverGroup.Wait()
	if _, hasExpectedResponse := results.Load(
		`{"status":"done","result":{"printer":"bay-1","count":3}}`,
	); !hasExpectedResponse ||
		f.runCount.Load() != 1 {
		t.Fatalf(
			"expected 1 run with the expected response, actual %d runs, response matched: %v",
			f.runCount.Load(),
			hasExpectedResponse,
		)
	}
	f.Broker.Restart()
	f.Operator.ExpectError(errcode.NotFound, "approve", newApproveArgs(request))
	if actual := f.listDecisions(); actual[0] != "heat pending" || actual[1] != "approve denied policy" ||
		!slices.Contains(actual, "heat approved operator") {
		t.Errorf("log: %q", actual)
	}
	if _, _, err := auditlog.Verify(broker.LogPath(f.DataDir)); err != nil {
		t.Error(err)
	}
}

func TestOperatorTokenHasAgentRoleThroughMCP(t *testing.T) {
	f := newFixture(t, bustest.Options{})
	request := f.Agent.ExpectApprovalRequest("heat", args{"printer": "bay-1"})
	call := operation.Call{Operation: "approve", Caller: access.Caller{Name: "operator", Role: access.RoleOperator}}
	for _, user := range []bus.User{bus.UserMCP, bus.UserLocalMCP, bus.UserWatch, bus.UserQueue} {
		if _, err := bustest.SendCall[operation.Outcome](
			t.Context(),
			f.Connect(user),
			call,
			newApproveArgs(request),
		); errcode.CodeOf(
			err,
		) != errcode.Forbidden {
			t.Errorf("%s claiming to be an operator: %v", user, err)
		}
	}
}

func TestClientMayApproveUnlessElicitationStarted(t *testing.T) {
	f := newFixture(t, bustest.Options{Policy: `{"client_may_approve": true}`})
	f.Agent.MustRun[testInput](
		"approve",
		newApproveArgs(f.Agent.ExpectApprovalRequest("heat", args{"printer": "bay-1"})),
	)

	request := f.Agent.ExpectApprovalRequest("heat", args{"printer": "bay-1"})
	if _, err := brokerapi.DisableSelfApproval.Request(t.Context(), f.Connect(bus.UserMCP), brokerapi.RequestRef{
		RequestID: request.RequestID,
		Caller:    access.Caller{Name: "agent"},
	}); err != nil {
		t.Fatal(err)
	}
	f.Broker.Restart()
	f.Agent.ExpectError(errcode.Forbidden, "approve", newApproveArgs(request))
	if declinedOutcome := f.Agent.MustCall[operation.Outcome](
		"approve",
		args{"request_id": request.RequestID, "approve": false},
	); declinedOutcome.Status != operation.StatusDeclined ||
		f.runCount.Load() != 1 {
		t.Errorf("expected declined after 1 run, actual %s after %d runs", declinedOutcome.Status, f.runCount.Load())
	}
}

func TestRequestsExpireExceptWatchRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, bustest.Options{})
		watchConn := f.Connect(bus.UserWatch)
		requestStop := func() operation.Outcome {
			outcome, err := bustest.SendCall[operation.Outcome](
				t.Context(),
				watchConn,
				operation.Call{Operation: "halt", AlarmID: "a1"},
				args{"printer": "bay-1"},
			)
			if err != nil {
				t.Fatal(err)
			}
			return outcome
		}
		watchRequest := requestStop()
		request := f.Agent.ExpectApprovalRequest("heat", args{"printer": "bay-1"})
		time.Sleep(5 * time.Minute)
		f.Operator.ExpectError(errcode.Expired, "approve", newApproveArgs(request))
		if repeatedOutcome := requestStop(); repeatedOutcome.RequestID != watchRequest.RequestID {
			t.Errorf("the alarm has two requests: %s and %s", watchRequest.RequestID, repeatedOutcome.RequestID)
		}
		if _, err := brokerapi.WithdrawRequest.Request(t.Context(), watchConn, watchRequest.RequestID); err != nil {
			t.Fatal(err)
		}
		f.Operator.ExpectError(errcode.Conflict, "approve", newApproveArgs(watchRequest))
		if actual := f.listDecisions(); !slices.Contains(actual, "heat expired") ||
			!slices.Contains(actual, "halt expired") ||
			f.runCount.Load() != 0 {
			t.Errorf("%d runs, log: %q", f.runCount.Load(), actual)
		}
	})
}

func TestStaleRequestIsWithdrawnExceptStopRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, bustest.Options{})
		stopRequest := f.Agent.ExpectApprovalRequest("halt", args{"printer": "bay-1"})
		heatRequest := f.Agent.ExpectApprovalRequest("heat", args{"printer": "bay-1"})
		listPendingAfterOutage := func(outageDuration time.Duration) []brokerapi.ApprovalRequest {
			f.isOffline.Store(true)
			time.Sleep(outageDuration)
			f.isOffline.Store(false)
			time.Sleep(20 * time.Second)
			return f.Viewer.MustCall[brokerapi.ApprovalList]("approval_list", nil).Requests
		}
		for range 3 {
			if pendingRequests := listPendingAfterOutage(15 * time.Second); len(pendingRequests) != 2 {
				t.Fatalf("after a short outage: %+v", pendingRequests)
			}
		}
		if pendingRequests := listPendingAfterOutage(
			time.Minute,
		); len(pendingRequests) != 1 ||
			pendingRequests[0].RequestID != stopRequest.RequestID {
			t.Errorf("after a long outage: %+v", pendingRequests)
		}
		f.Operator.ExpectError(errcode.Conflict, "approve", newApproveArgs(heatRequest))
	})
}

func TestCommandsAreAuthorizedByCommandClass(t *testing.T) {
	f := newFixture(
		t,
		bustest.Options{Policy: `{"printers": {"bay-2": {"start": "allow"}, "bay-3": {"start": "off"}}}`},
	)
	f.Agent.ExpectApprovalRequest("misclassified_heat", args{"printer": "bay-1"})
	f.Agent.MustRun[testInput]("misclassified_heat", args{"printer": "bay-2"})
	f.Operator.ExpectError(errcode.PolicyOff, "misclassified_heat", args{"printer": "bay-3"})
	f.Operator.ExpectError(errcode.Forbidden, "misclassified_start", args{"printer": "bay-2"})
	f.Viewer.ExpectError(errcode.Forbidden, "halt", args{"printer": "bay-2"})
}

func TestSitesAndWorkersCannotRegisterOperations(t *testing.T) {
	f := newFixture(t, bustest.Options{})
	registration := operation.Registration{
		Operations: []operation.Spec{{Name: "printer_pause", Class: access.ClassPause}},
	}
	for _, user := range []bus.User{bus.UserConnectors, bus.UserWorker} {
		_, err := operation.Register.WithToken(string(user)).Request(t.Context(), f.Connect(user), registration)
		if err == nil || !strings.Contains(err.Error(), "may not register operations") {
			t.Errorf("expected the registration by %s to be rejected, actual %v", user, err)
		}
	}
	f.Operator.ExpectError(errcode.NotFound, "printer_pause", args{"printer": "bay-1"})
}

func TestLogFailureRejectsCallsExceptStops(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("this system has no /dev/full")
	}
	dataDir := t.TempDir()
	if err := os.Symlink("/dev/full", broker.LogPath(dataDir)); err != nil {
		t.Fatal(err)
	}
	f := newFixture(t, bustest.Options{DataDir: dataDir})
	f.Operator.ExpectError(errcode.Storage, "heat", args{"printer": "bay-1"})
	f.Agent.ExpectError(errcode.Storage, "heat", args{"printer": "bay-1"})
	f.Operator.MustRun[testInput]("halt", args{"printer": "bay-1"})
	f.Operator.MustRun[testInput](
		"approve",
		newApproveArgs(f.Agent.ExpectApprovalRequest("halt", args{"printer": "bay-1"})),
	)
	if f.runCount.Load() != 2 {
		t.Errorf("%d runs, expected the two stops", f.runCount.Load())
	}
}

func TestInvalidInputErrorNamesArgument(t *testing.T) {
	f := newFixture(t, bustest.Options{})
	for input, expected := range map[string]string{
		`{}`:                                "printer is required",
		`{"printer": 4}`:                    "printer must be of type string, not number",
		`{"printer": "a", "count": 7.5}`:    "count must be of type integer",
		`{"printer": "a", "count": "2"}`:    "count must be of type integer, not string",
		`{"printer": "a", "Count": 2}`:      `"Count" is not an argument (the arguments are count, depths, printer)`,
		`{"printer": "a", "depths":[1,51]}`: "depths[1] must be at most 50, not 51",
		`[1]`:                               "a single JSON object",
	} {
		if actual := f.Operator.ExpectError(
			errcode.InvalidInput,
			"heat",
			wire.RawJSON(input),
		); !strings.Contains(
			actual,
			expected,
		) {
			t.Errorf("%s: actual %q, expected it to contain %q", input, actual, expected)
		}
	}
	if actual := f.Operator.MustRun[testInput]("heat", args{"printer": "a"}); actual.Count != 2 {
		t.Errorf("count defaults to %d, expected 2", actual.Count)
	}
}

func TestTokensAuthenticateUntilRevokedAndAreRedactedInLog(t *testing.T) {
	f := newFixture(t, bustest.Options{})
	tokens, err := apitoken.Open(f.DataDir)
	if err != nil {
		t.Fatal(err)
	}
	secret, err := tokens.Create("night-shift", "agent")
	if err != nil {
		t.Fatal(err)
	}
	if caller, err := brokerapi.Authenticate.Request(
		t.Context(),
		f.Web,
		secret,
	); err != nil || caller.Name != "night-shift" ||
		caller.Role != access.RoleAgent {
		t.Errorf("authenticated as %v, %v", caller, err)
	}
	f.Agent.ExpectError(errcode.NotFound, secret, nil)
	f.Agent.ExpectError(errcode.InvalidInput, "heat", args{"printer": secret, secret: 1})
	if log, _ := os.ReadFile(
		broker.LogPath(f.DataDir),
	); strings.Contains(string(log), secret) ||
		!strings.Contains(string(log), "<token>") {
		t.Errorf("log: %s", log)
	}
	if err := tokens.Revoke("night-shift"); err != nil {
		t.Fatal(err)
	}
	if _, err := brokerapi.Authenticate.Request(
		t.Context(),
		f.Web,
		secret,
	); errcode.CodeOf(
		err,
	) != errcode.Unauthorized {
		t.Errorf("expected Unauthorized for a revoked token, actual %v", err)
	}
}

func TestStartRequiresValidAuthorizationForJobFileAndPrinter(t *testing.T) {
	farm := bustest.Start(
		t,
		bustest.Options{
			Policy: `{"printers": {"allowed": {"queue": "allow", "start": "allow"}, "disabled": {"start": "off"}}}`,
		},
	)
	farm.Run(bus.UserQueue, func(ctx context.Context, conn *bus.Conn) error {
		return operation.Serve(ctx, conn, operation.NewGated(operation.Spec{Name: "submit", Class: access.ClassQueue},
			func(context.Context, access.Caller, wire.None) (operation.Plan, wire.None, error) {
				return operation.Plan{
					Question: "?",
					JobAuthorizations: []token.JobAuthorization{
						{JobID: "j", FileIDs: []string{"f"}, PrinterIDs: []string{"bay-1", "disabled"}},
					},
				}, wire.None{}, nil
			},
			func(_ context.Context, grant operation.Grant, _, _ wire.None) (token.SignedJobAuthorization, error) {
				return grant.JobAuthorizations[0], nil
			}))
	})
	validAuthorization := farm.Operator.MustRun[token.SignedJobAuthorization]("submit", nil)
	widenedAuthorization := validAuthorization
	widenedAuthorization.Authorization.PrinterIDs = nil
	queueConn := farm.Connect(bus.UserQueue)
	for name, test := range map[string]struct {
		jobID, fileID, printerID         string
		authorization                    *token.SignedJobAuthorization
		needsAuthorization, isAuthorized bool
	}{
		"released":           {"j", "f", "bay-1", &validAuthorization, true, true},
		"policy allows":      {"j", "f", "allowed", nil, false, true},
		"privileged file":    {"j", "f", "allowed", nil, true, false},
		"unreleased":         {"j", "f", "bay-1", nil, false, false},
		"another job":        {"k", "f", "bay-1", &validAuthorization, false, false},
		"another file":       {"j", "g", "bay-1", &validAuthorization, false, false},
		"another printer":    {"j", "f", "bay-2", &validAuthorization, false, false},
		"widened afterwards": {"j", "f", "bay-2", &widenedAuthorization, false, false},
		"start is off":       {"j", "f", "disabled", &validAuthorization, false, false},
	} {
		_, err := brokerapi.Authorize.Request(t.Context(), queueConn, brokerapi.CommandTokenRequest{
			Command: printer.Command{
				Kind:      printer.CommandStart,
				PrinterID: test.printerID,
				FileID:    test.fileID,
			},
			JobID:              test.jobID,
			Authorization:      test.authorization,
			NeedsAuthorization: test.needsAuthorization,
		})
		if (err == nil) != test.isAuthorized {
			t.Errorf("%s: %v", name, err)
		}
	}
}
