package queueapi

import "time"

// NightPlan is the result of night_plan.
type NightPlan struct {
	LeaveAt       time.Time      `json:"leave_at" doc:"The end of the staffed hours; now, if none are configured."`
	ReturnAt      time.Time      `json:"back_at"`
	Starts        []NightStart   `json:"starts" doc:"The last print that each printer can begin before then."`
	Swaps         []SpoolSwap    `json:"swaps" doc:"For printers that would be idle; most work first."`
	UnfitPrinters []UnfitPrinter `json:"unfit"`
}

// NightStart is the last print that a printer can start during the staffed hours.
type NightStart struct {
	PlannedRun
	NeedsPlateClear bool `json:"clear_first" doc:"Its plate must be cleared before then."`
}

// SpoolSwap is a filament change that would make an idle printer eligible for a job.
type SpoolSwap struct {
	PrinterID      string  `json:"printer"`
	FilamentToLoad string  `json:"load"`
	JobCount       int     `json:"jobs"`
	PrintHours     float64 `json:"hours" doc:"The waiting work that needs this filament."`
}

// UnfitPrinter is a printer that should not print unattended, with the reason.
type UnfitPrinter struct {
	PrinterID string `json:"printer"`
	Reason    string `json:"reason"`
}
