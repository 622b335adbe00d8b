package broker

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
)

func encodeAuthorizationMessage(signedAuthorization token.SignedJobAuthorization) ([]byte, error) {
	signedAuthorization.Signature = nil
	encoded, err := wire.Marshal(signedAuthorization)
	return append([]byte("printherd release\n"), encoded...), err
}

func (b *broker) signAuthorization(
	authorization token.JobAuthorization,
	authorizedBy string,
	now time.Time,
) (token.SignedJobAuthorization, error) {
	signedAuthorization := token.SignedJobAuthorization{
		Authorization: authorization,
		AuthorizedBy:  authorizedBy,
		AuthorizedAt:  now.UTC(),
	}
	message, err := encodeAuthorizationMessage(signedAuthorization)
	signedAuthorization.Signature = ed25519.Sign(b.signingKey, message)
	return signedAuthorization, err
}

// hasValidAuthorization reports whether the job authorization in tokenRequest has a valid signature, and covers the
// request's job, file and printer.
func (b *broker) hasValidAuthorization(tokenRequest brokerapi.CommandTokenRequest) bool {
	if tokenRequest.Authorization == nil {
		return false
	}
	authorization := tokenRequest.Authorization.Authorization
	message, err := encodeAuthorizationMessage(*tokenRequest.Authorization)
	return err == nil &&
		ed25519.Verify(
			ed25519.PublicKey(b.signingKey[ed25519.SeedSize:]),
			message,
			tokenRequest.Authorization.Signature,
		) &&
		authorization.JobID == tokenRequest.JobID &&
		slices.Contains(authorization.FileIDs, cmp.Or(tokenRequest.SourceFileID, tokenRequest.Command.FileID)) &&
		(len(authorization.PrinterIDs) == 0 ||
			slices.Contains(authorization.PrinterIDs, tokenRequest.Command.PrinterID))
}

// authorizeCommand returns to the queue the signed command for tokenRequest, one step of a job, and logs it as a
// separate entry.
func (b *broker) authorizeCommand(
	_ context.Context,
	tokenRequest brokerapi.CommandTokenRequest,
) (token.SignedCommand, error) {
	command := tokenRequest.Command
	encoded, err := wire.Marshal(command)
	if err != nil {
		return token.SignedCommand{}, err
	}
	auditEntry := brokerapi.AuditEntry{
		Operation: "dispatch_" + string(command.Kind),
		Class:     access.ClassStart,
		Caller:    string(bus.UserQueue),
		Role:      access.RoleService,
		DecidedBy: policyActor,
		PrinterID: command.PrinterID,
		InputHash: computeInputHash(encoded),
		Summary:   string(command.Kind) + " on " + command.PrinterID,
	}
	if tokenRequest.JobID != "" {
		auditEntry.Summary += fmt.Sprintf(
			" for job %s, attempt %s, file %.12s %s",
			tokenRequest.JobID,
			command.AttemptID,
			command.FileID,
			command.Title,
		)
	}
	isAuthorized := b.hasValidAuthorization(tokenRequest)
	var isPermitted bool
	switch command.Kind {
	case printer.CommandUpload, printer.CommandStart:
		isPermitted = b.Policy.CanStart(command.PrinterID, isAuthorized) &&
			(isAuthorized || !tokenRequest.NeedsAuthorization)
	case printer.CommandEject:
		// The G-code is trusted: it is from the owner's configuration.
		isPermitted = b.Policy.Mode(access.ClassStart, command.PrinterID) != access.ModeOff
	case printer.CommandDiscard:
		isPermitted = true
	}
	if !isPermitted {
		return token.SignedCommand{}, b.log.recordError(
			auditEntry,
			errcode.Errorf(
				errcode.Forbidden,
				"%s is not authorized by the policy or by an operator's job authorization",
				auditEntry.Summary,
			),
		)
	}
	decision := brokerapi.DecisionAllowed
	if isAuthorized {
		decision = brokerapi.DecisionApproved
		auditEntry.DecidedBy = tokenRequest.Authorization.AuthorizedBy
	}
	if err := b.log.commitEntry(auditEntry, decision, false); err != nil {
		return token.SignedCommand{}, err
	}
	return token.Sign(b.signingKey, command, access.RoleService, time.Now())
}
