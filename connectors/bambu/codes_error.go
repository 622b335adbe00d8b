package bambu

import "github.com/printherd/printherd/bus/printer"

// The fault messages that the rules for print_error codes and for HMS codes share.
const (
	runoutMessage     = "The filament ran out. Load more and resume."
	jamMessage        = "The filament does not feed. Check the spool and the tubes for a tangle or a break, and resume."
	clogMessage       = "The nozzle is clogged."
	extrusionMessage  = "The extruder cannot move the filament. Check it and the nozzle for a clog."
	airPrintMessage   = "The printer moves without extruding. Check the nozzle for a clog, and the spool for a tangle."
	clumpMessage      = "Plastic has built up on the nozzle. Look at the print, and clean the nozzle."
	spaghettiMessage  = "The camera sees spaghetti. Look at the print."
	firstLayerMessage = "The scan found a flaw in the first layer."
	lostStepsMessage  = "A motor lost steps. Check for an obstruction, and for a layer shift in the print."
	hotAirMessage     = "The chamber or the electronics are too warm. Open the printer, or cool the room."
	flameMessage      = "A flame sensor is faulty. Repair it before any laser work."
)

// listErrorRules returns the print_error codes that are neither hazards nor refusals of a start.
// An AMS code's second byte is the unit. From F6 up it is an external spool, for which
// 8003, 8006 and 8007 are prompts during loading.
func (c classifier) listErrorRules() []codeRule {
	rackFeedRule := codeRule{"2A0?_8006", printer.FaultJam, jamMessage}
	if c.model.Name == "P3C" {
		rackFeedRule.kind = printer.FaultRunout
		rackFeedRule.message = runoutMessage
	}
	return []codeRule{
		rackFeedRule,
		{
			"0300_8004 0300_8015 AM??_8011 AM??_801A AMF[EF]_[8C]030 12??_8005 2A0?_8005",
			printer.FaultRunout,
			runoutMessage,
		},
		{"AM??_8010 AM??_800[45] AM0?_8006 AM??_801D AM0?_802[78] 120?_8015 07FF_800D", printer.FaultJam, jamMessage},
		{"0300_4006 0300_8016", printer.FaultClog, clogMessage},
		{"0300_800D 0300_801[AC] 03??_801E 070?_8003 120?_8003 180?_8003 AM0?_8007 AM??_800F AM??_801[369]",
			printer.FaultClog, extrusionMessage},
		{"030?_802F 0C00_8040", printer.FaultClog, airPrintMessage},
		{"0300_8014 0C00_803F 0C00_8043", printer.FaultClog, clumpMessage},
		{"0300_8003 0C00_8042 0C00_C004", printer.FaultSpaghetti, spaghettiMessage},
		{
			"0500_8099",
			printer.FaultSpaghetti,
			"The camera sees a part that has moved or fallen over. Look at the print.",
		},
		{"0300_8002 0C00_8001 0C00_C003", printer.FaultFirstLayer, firstLayerMessage},
		{"0300_4023 0300_4057 0300_4068 0300_800C 0300_8059 2A??_804[9A]", printer.FaultLostSteps, lostStepsMessage},
		{
			"0300_8008 0300_801B 0300_4014 0300_4033",
			printer.FaultThermal,
			"The printer cannot control the nozzle's temperature. Switch it off before you check the hotend's " +
				"connector.",
		},
		{"0300_8009", printer.FaultThermal, "The printer cannot control the bed's temperature."},
		{"0300_8018", printer.FaultThermal, "The printer cannot control the chamber's temperature."},

		{"0300_8007", printer.FaultOther, "The printer lost power during a print. Check the part."},
		{"0300_400D", printer.FaultOther, "The printer lost power during a print, and could not resume it."},
		{"0300_806[2-5] 0300_8084", printer.FaultOther, hotAirMessage},
		{"0300_4044", printer.FaultOther, flameMessage},
		{"0300_4005 0300_8010", printer.FaultOther, "The hotend's fan is too slow. Check it for an obstruction."},
		{"0300_800B 0800_800[12] AM??_800[12]", printer.FaultOther, "The filament cutter is stuck."},
		{"0300_800A 0C00_8005", printer.FaultOther, "Purged filament has piled up in the waste chute. Empty it."},
		{"0300_8005", printer.FaultOther, "The toolhead's cover is off. Refit it, and look at the print."},
		{"0300_800F 0300_8042 2A00_804B", printer.FaultOther, "The door or the lid is open. Close it and resume."},
		{"0300_4000 0300_4009 0300_403[02]", printer.FaultOther, "Homing failed. Check the axes for an obstruction."},
		{"0300_4002 0300_4038", printer.FaultOther, "Bed levelling failed. Clean the nozzle and the plate."},
		{"0300_8011 0500_8051", printer.FaultOther, "The build plate is not the one that the file was sliced for."},
		{"0300_8019 0500_8061", printer.FaultOther, "The printer finds no build plate."},
		{"0300_8017 0500_806E", printer.FaultOther, "The camera sees something on the plate."},
		{"0500_C011", printer.FaultAdvisory, "The card is slow. Replace it when you can."},
		{"050[01]_401[7-9A-F] 050[01]_402[0-9A-C]", printer.FaultAdvisory,
			"The printer could not reach its router or the vendor's cloud."},
	}
}

// listStartRefusalRules returns the print_error codes with which a printer rejects a job.
func listStartRefusalRules() []codeRule {
	const kind = printer.FaultStartRefused
	return []codeRule{
		{"0500_4002 0500_400A", kind, "The printer does not accept the file's path. Try start_from_sdcard."},
		{"0500_4003 0500_4014 0500_4046 0500_4051 0502_402[DEF] 0502_4030", kind,
			"The printer cannot read the file. Slice it again."},
		{
			"0502_4014",
			kind,
			"The printer finds the sliced file incomplete. Slice it again with a current Bambu Studio.",
		},
		{"0500_4037 0502_400F 0502_4010 0502_4044", kind,
			"The file does not suit this model or its firmware. Slice it again with a current Bambu Studio."},
		{"0500_4004", kind, "A start arrived while the printer was busy."},
		{"0500_400[59] 0502_400[78DE]", kind, "The printer is busy with an update, a filament change or a cold pull."},
		{"0500_4007 0500_40A8", kind, "The printer needs a firmware update before it prints."},
		{"0500_4008 0501_4034", kind, "The printer could not start the job. Restart it."},
		{"0500_4006 0500_4015", kind, "The printer's storage is full."},
		{"0500_400C 0500_4016", kind, "The card is missing or write-protected."},
		{"0500_C010", kind, "The file is missing, or the card is failing."},
		{"0500_400B 0500_403F 0500_40A6", kind, "The printer could not fetch the file."},
		{"0500_4038 05??_403C 0500_4047 0502_4016 0502_403[89]", kind, "The file was sliced for another nozzle."},
		{"0500_405[5-7] 0502_4029 0502_4035", kind, "The filament does not suit the nozzle that would print it."},
		{
			"0500_400D 0500_403D 0502_4005 0502_4018",
			kind,
			"The printer needs a calibration first. Run it on the screen.",
		},
		{"0500_4039 0500_4070", kind, "A laser or cutting module is mounted. Remove it."},
		{"0500_403A", kind, "The room is too cold for printing. It must be above 10 °C."},
		{
			"0300_4013 0502_C010",
			kind,
			"An AMS is drying on the printer's power. End the drying, or give the AMS its adapter.",
		},
		{"AM??_4001", kind, "Filament from the AMS is still loaded, and the job uses the external spool. Unload it."},
		{"AM??_801[28]", kind, "The printer rejected the choice of filament slots."},
	}
}
