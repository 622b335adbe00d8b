package token

import "time"

// JobAuthorization is an operator's authorization for a job to start without further approval.
type JobAuthorization struct {
	JobID string `json:"job"`
	// FileIDs identifies the sliced files, or the mesh, that the authorization covers.
	FileIDs []string `json:"files"`
	// SettingsHash is the SHA-256 of a mesh's resolved settings.
	SettingsHash string `json:"settings,omitempty"`
	CopyCount    int    `json:"copies"`
	// PrinterIDs lists the ids of the printers that the authorization covers. If PrinterIDs is empty, the authorization
	// covers every printer that is compatible with the file.
	PrinterIDs []string `json:"printers,omitempty"`
}

// SignedJobAuthorization is a JobAuthorization with the broker's signature.
type SignedJobAuthorization struct {
	Authorization JobAuthorization `json:"release"`
	AuthorizedBy  string           `json:"by"`
	AuthorizedAt  time.Time        `json:"at"`
	Signature     []byte           `json:"signature"`
}
