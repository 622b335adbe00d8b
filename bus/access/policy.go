package access

// Class is the risk category of an operation or a printer command.
type Class string

// The values of Class. Policy.Classes has a Mode for each except ClassRead and ClassOperator.
const (
	ClassRead    Class = "read"
	ClassSlice   Class = "slice"
	ClassQueue   Class = "queue"
	ClassStart   Class = "start"
	ClassPause   Class = "pause"
	ClassCancel  Class = "cancel"
	ClassProfile Class = "profile"
	ClassBuy     Class = "buy"
	// ClassOperator is for facts that only an operator can confirm, such as a clear plate: an agent always needs
	// approval, and an operator never does.
	ClassOperator Class = "person"
)

// IsStop reports whether the calls of the class only stop a printer. Neither the policy nor a disk failure may block an
// operator's call of such a class.
func (c Class) IsStop() bool { return c == ClassPause || c == ClassCancel }

// Mode is the policy's decision for an agent's call.
type Mode string

// The values of Mode, from least to most restrictive.
const (
	ModeAllow Mode = "allow"
	ModeAsk   Mode = "ask"
	ModeOff   Mode = "off"
)

// Stricter returns the stricter of m and other.
func (m Mode) Stricter(other Mode) Mode {
	if m == ModeOff || other == ModeAllow {
		return m
	}
	return other
}

// Policy is the effective policy, with defaults applied and malformed entries dropped.
type Policy struct {
	Classes            map[Class]Mode           `json:"classes" doc:"allow, ask or off for each class."`
	Printers           map[string]PrinterPolicy `json:"printers" doc:"Per-printer entries."`
	ClientMayApprove   bool                     `json:"client_may_approve"`
	WatchMayPause      bool                     `json:"watch_may_pause"`
	WatchMayStopHazard bool                     `json:"watch_may_stop_hazard"`
}

// PrinterPolicy holds one printer's overrides of the farm-wide Policy.
type PrinterPolicy struct {
	Classes            map[Class]Mode `json:"classes"`
	WatchMayPause      *bool          `json:"watch_may_pause,omitempty"`
	WatchMayStopHazard *bool          `json:"watch_may_stop_hazard,omitempty"`
}

// Mode returns the mode of class on printerID, or the farm-wide mode if printerID is empty.
func (p Policy) Mode(class Class, printerID string) Mode {
	switch class {
	case ClassRead:
		return ModeAllow
	case ClassOperator:
		return ModeAsk
	}
	farmMode, found := p.Classes[class]
	if !found || farmMode == ModeOff {
		return ModeOff
	}
	if override, found := p.Printers[printerID].Classes[class]; found {
		return override
	}
	return farmMode
}

// CanWatchPause reports whether the watch service may pause the printer printerID without approval.
func (p Policy) CanWatchPause(printerID string) bool {
	if override := p.Printers[printerID].WatchMayPause; override != nil {
		return *override
	}
	return p.WatchMayPause
}

// CanWatchStopHazard reports whether the watch service may cancel the print on printerID and switch its heaters off
// without approval, in response to a hazard.
func (p Policy) CanWatchStopHazard(printerID string) bool {
	override := p.Printers[printerID].WatchMayStopHazard
	if override != nil {
		return *override
	}
	return p.WatchMayStopHazard
}

// CanStart reports whether the queue may start a job on the printer printerID. isAuthorized is whether an operator
// authorized the job for that printer.
func (p Policy) CanStart(printerID string, isAuthorized bool) bool {
	mode := p.Mode(ClassStart, printerID).Stricter(p.Mode(ClassQueue, printerID))
	return mode == ModeAllow || (isAuthorized && mode == ModeAsk)
}
