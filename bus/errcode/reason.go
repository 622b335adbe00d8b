package errcode

// Reason is a machine-readable explanation. Code is a constant of an enumeration, and determines which
// fields of Params are set. Programs compare Code; one function for each enumeration renders the text.
type Reason[Code ~string, Params any] struct {
	Code   Code   `json:"code"`
	Params Params `json:"params,omitzero"`
}
