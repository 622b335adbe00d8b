package bambu

import "github.com/printherd/printherd/bus/printer"

// listHMSRules returns the HMS codes, apart from hazards, whose kind is the same in every state.
func (c classifier) listHMSRules() []codeRule {
	rules := []codeRule{
		{
			"0C00_0300_0003_0008 0C00_0300_0003_001B",
			printer.FaultSpaghetti,
			"The camera may see spaghetti. Look at the print.",
		},
		{"0C00_0300_0003_0007", printer.FaultFirstLayer, firstLayerMessage},
		{"0300_1A00_0002_0002", printer.FaultClog, clogMessage},
		{"0300_1A00_0002_0001 0C00_0300_0002_000E 0C00_0300_0002_001C", printer.FaultClog, clumpMessage},
		{"030?_0900_0002_000[7B] 0C00_0300_0003_000D 0C00_0300_0003_0010", printer.FaultClog, airPrintMessage},
		{"0300_E500_0002_0001", printer.FaultLostSteps, lostStepsMessage},
		{
			formatNozzleHeaterPatterns("0001_000[2489F]") + "0300_2300_0001_000[34] 1A00_0?00_0001_005E",
			printer.FaultThermal,
			"A nozzle does not heat as it should. Switch the printer off, and check the hotend, its sock and its " +
				"connector.",
		},
		{"0300_0100_0001_000[28CDE]", printer.FaultThermal,
			"The bed does not heat as it should. Switch the printer off, and check the bed's cable."},
		{
			"0300_9000_0001_000[1-6] 0300_9000_0001_0010 0300_9[12]00_0001_000[28CE] 0300_9300_0001_000[78]",
			printer.FaultThermal,
			"The chamber does not heat as it should. Check its doors, its vents and the heater's fan.",
		},
		{"0300_A[12B]0?_0001_0001", printer.FaultOther, hotAirMessage},
		{"0300_A500_0001_000?", printer.FaultOther, flameMessage},
		{"0300_41??_0001_000[23] 0300_4200_0001_0001", printer.FaultOther,
			"A module's power supply may be shorted. Switch the printer off, and check its cables."},
		{"2E00_9200_0001_0004", printer.FaultOther, "The dryer's air inlet is blocked. Uncover it before drying."},
		{"AM0?_2?00_0001_008[1-6]", printer.FaultAdvisory, "The AMS could not read a spool's RFID tag."},
		{"0500_0500_0001_0007", printer.FaultAdvisory, "The printer refused a command, because Developer Mode is off."},
		{"0C00_0300_0003_000B", printer.FaultAdvisory, "The printer is scanning the first layer."},
		{"0501_0400_0003_000?", printer.FaultAdvisory, "The printer is due for cleaning or lubrication."},
	}
	if c.model.Name == "H2C" { // on other models this code is a loose data cable
		rules = append(rules, codeRule{"0300_0200_0001_000B", printer.FaultThermal,
			"The printer cannot control the right nozzle's temperature. Reseat the hotend."})
	}
	return rules
}

// listHaltCauseRules returns the HMS codes whose kind applies only while classifier.isHalted is set. Firmware also
// lists them during a retry, and for a slot that the print no longer uses.
func listHaltCauseRules() []codeRule {
	return []codeRule{
		{
			formatSlotPatterns("2", "0002_000[125]") + formatSlotPatterns("7", "0002_0007"),
			printer.FaultRunout,
			runoutMessage,
		},
		{
			formatSlotPatterns(
				"2",
				"0002_0009",
			) + formatSlotPatterns(
				"7",
				"0002_000[136]",
			) + formatSlotPatterns(
				"7",
				"0002_0011",
			) +
				"03??_0900_0002_000[1-5] 12??_2?00_0002_0006",
			printer.FaultClog,
			extrusionMessage,
		},
		{
			formatSlotPatterns("2", "0002_000[36A]") + formatSlotPatterns("2", "0002_001[0-26-9]") +
				formatSlotPatterns("7", "0002_000[245]") + formatSlotPatterns("7", "0002_0013") +
				"AM0?_0100_0002_0002 AM0?_0100_0001_0001 AM0?_1?00_0001_0001 AM0?_1?00_0002_0002 " +
				"AM??_6?00_0002_0001 12??_8?00_0002_0001 [01][78]0?_2?00_0002_002[0-7] " +
				"2A00_2?00_0002_001[3-5] AM00_4000_0002_0004 0700_8700_0002_0001 0700_8[67]00_0002_0003",
			printer.FaultJam,
			jamMessage,
		},
		{"1A00_??00_0001_005[CD] 1A00_2?00_0002_006[57] 1A00_E400_0001_0063", printer.FaultLostSteps, lostStepsMessage},
	}
}

// formatSlotPatterns returns the patterns of the HMS code that ends in suffix, and whose second group is the digit
// component and a slot. Only the rack AMS has more than four slots. Other units use the higher values for other
// components.
func formatSlotPatterns(component, suffix string) string {
	return "AM??_" + component + "[0-3]00_" + suffix + " 2A00_" + component + "[4-8]00_" + suffix + " "
}
