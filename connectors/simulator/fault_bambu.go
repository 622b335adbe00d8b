package simulator

// The values of Fault that only a Bambu Lab printer has.
const (
	// the printer presents a different certificate with the same serial
	CertificateChanged Fault = "certificate-changed"
	DeveloperModeOff   Fault = "developer-mode-off" // reports are sent, and commands are refused
	Smoke              Fault = "smoke"              // the HMS list reports smoke, in any state; a print continues
	// the HMS list reports a damaged bed heater, in any state; a print continues
	HeaterDamaged Fault = "heater-damaged"
	// a start command is acknowledged, then the state becomes FAILED with 0502_4014 without a busy state
	RejectedStart    Fault = "rejected-start"
	CancelCodeClears Fault = "cancel-code-clears" // a cancelled print shows FAILED with no code
	FTPDown          Fault = "ftp-down"           // the FTP server responds to every connection with 421
)

func listBambuFaults() []Fault {
	return []Fault{CertificateChanged, DeveloperModeOff, Smoke, HeaterDamaged, RejectedStart, CancelCodeClears, FTPDown}
}
