package errcode

import (
	"errors"
	"fmt"
)

// Code is the stable, machine-readable part of an Error. A service may add its own codes; HTTP maps those to 422.
type Code string

// The values of Code that every service shares.
const (
	InvalidInput Code = "invalid_input"
	Unauthorized Code = "unauthorized"
	Forbidden    Code = "forbidden"
	PolicyOff    Code = "policy_off"
	Denied       Code = "denied"
	Expired      Code = "expired"
	NotFound     Code = "not_found"
	Conflict     Code = "conflict"
	TooLarge     Code = "too_large"
	RateLimited  Code = "rate_limited"
	Unsupported  Code = "unsupported"
	Unavailable  Code = "unavailable"
	Timeout      Code = "timeout"
	Storage      Code = "storage_failed"
	Internal     Code = "internal"

	// BadToken means that a command's token was missing, forged, expired, already used or signed for another call.
	BadToken Code = "bad_token"
	// Refused means that a command certainly had no effect on the printer.
	Refused Code = "printer_refused"
	// NotStarted means that neither the failed request nor any earlier request started the attempt.
	NotStarted Code = "not_started"
	// OutcomeUnknown means that a command may have reached the printer. The command must not be sent again.
	OutcomeUnknown Code = "outcome_unknown"
)

// Error is a failure that may be returned to a caller. Its message names the cause and the next step.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`

	// cause is not encoded, so errors.Is finds it only in the process that created the Error.
	cause error
}

// Unwrap returns the error that was passed to Errorf for a %w verb, or nil.
func (e *Error) Unwrap() error { return e.cause }

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error with code and a message built from format and args, as by fmt.Errorf.
func Errorf(code Code, format string, args ...any) error {
	formatted := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: formatted.Error(), cause: errors.Unwrap(formatted)}
}

// AsError returns err in the form that is sent over the bus, with the complete wrapped message.
func AsError(err error) *Error {
	return &Error{Code: CodeOf(err), Message: err.Error()}
}

// CodeOf returns the code of the Error in err's chain: Internal if there is none, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return Internal
}

// Failure is the body of a failed call, in HTTP and in MCP.
type Failure struct {
	Error *Error `json:"error"`
}
