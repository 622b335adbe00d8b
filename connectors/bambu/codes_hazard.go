package bambu

import (
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/printer"
)

// formatNozzleHeaterPatterns returns the patterns of the HMS code that ends in suffix, for each of up to nine nozzle
// heaters.
func formatNozzleHeaterPatterns(suffix string) string {
	return strings.Join([]string{"0300_0200_", "0300_1E00_", "0300_B[0-6]00_", ""}, suffix+" ")
}

// listHazardRules returns the print_error and HMS codes for which the farm stops a print without approval. A heater
// that only fails to heat is FaultThermal. A faulty flame sensor, the laser's temperature and a warm chamber are not
// hazards either.
func (c classifier) listHazardRules() []codeRule {
	const unplugAdvice = " Disconnect the power now, and do not use the printer until it is repaired."
	const inspectHeaterAdvice = " Switch the printer off, and check the heater and its cable."
	const inspectSensorAdvice = " Switch the printer off, and check the sensor's connector and cable."
	return slices.Concat(c.listConditionalHazardRules(), []codeRule{
		{"0C00_0300_0001_001E", printer.FaultSmoke, "The printer has detected smoke. Disconnect the power now."},
		{
			"0300_8044",
			printer.FaultFire,
			"The printer has detected a fire in its chamber. Disconnect the power if that is safe.",
		},
		{
			"0300_C056",
			printer.FaultFire,
			"The printer has detected a small fire, and its extinguisher did not finish. Go to it now.",
		},
		{"0500_C059", printer.FaultFire, "The printer is extinguishing a fire. Go to it now."},

		{"0300_806E " + formatNozzleHeaterPatterns("0001_0005"), printer.FaultDisconnectPower,
			"A nozzle heater is out of control and may be damaged." + unplugAdvice + " Contact Bambu Lab's support."},
		{
			"0300_806F 0300_0100_0001_0005",
			printer.FaultDisconnectPower,
			"The bed heater is out of control and may be damaged." + unplugAdvice + " The AC board may need replacing.",
		},
		{"0300_8070 0300_9[12]00_0001_0005", printer.FaultDisconnectPower,
			"A chamber heater is out of control and may be damaged." + unplugAdvice},
		{
			"0300_408A 0300_BC00_0001_0002",
			printer.FaultDisconnectPower,
			"The mains (AC) board is damaged, or gives off heat or light." + unplugAdvice +
				" Contact Bambu Lab's support.",
		},
		{"AM0?_9600_0001_0001", printer.FaultDisconnectPower,
			"An AMS dryer may be in thermal runaway. Disconnect the power of the AMS now."},

		{
			formatNozzleHeaterPatterns("0001_0003"),
			printer.FaultOverheat,
			"A nozzle is above its temperature limit." + inspectHeaterAdvice,
		},
		{
			formatNozzleHeaterPatterns("0001_0001"),
			printer.FaultOverheat,
			"A nozzle heater may be shorted." + inspectHeaterAdvice,
		},
		{"0300_0100_0001_0003", printer.FaultOverheat, "The bed is above its temperature limit." + inspectHeaterAdvice},
		{"0300_0100_0001_0001", printer.FaultOverheat, "The bed heater may be shorted." + inspectHeaterAdvice},
		{
			"0300_9[12]00_0001_0003",
			printer.FaultOverheat,
			"A chamber heater is above its temperature limit." + inspectHeaterAdvice,
		},
		{"0300_9[12]00_0001_0001", printer.FaultOverheat, "A chamber heater may be shorted." + inspectHeaterAdvice},
		{
			"0300_0100_0001_000A 0300_9[12]00_0001_000A",
			printer.FaultOverheat,
			"The board that switches mains power to the bed and the chamber heater may have failed." +
				inspectHeaterAdvice,
		},
		{"0300_9000_0001_0007", printer.FaultOverheat,
			"The chamber is abnormally hot. Disconnect the power if the hotend is overheating or smoking."},

		{formatNozzleHeaterPatterns("0001_000[67]"), printer.FaultHeaterSensor,
			"A nozzle's temperature sensor is open or shorted." + inspectSensorAdvice},
		{"0300_0100_0001_000[67] 0300_A400_0001_0005", printer.FaultHeaterSensor,
			"The bed's temperature sensor has failed." + inspectSensorAdvice},
		{"0300_9[12]00_0001_000[67] 0300_9300_0001_000[1-4]", printer.FaultHeaterSensor,
			"A chamber heater's temperature sensor is open or shorted." + inspectSensorAdvice},
	})
}

// listConditionalHazardRules returns the rules that depend on the model or on the state of the dryers.
func (c classifier) listConditionalHazardRules() []codeRule {
	chamberSensor := codeRule{"0300_9300_0001_000[56] 0300_A400_0001_0008", printer.FaultOther,
		"The chamber's temperature sensor has failed. Check its connector and cable."}
	if c.model.mayHeatChamber() {
		chamberSensor.kind = printer.FaultHeaterSensor
	}
	// A faulty dryer that is switched off is not a hazard, so the print can finish.
	dryerSensor := codeRule{"AM0?_9[45]00_0001_000[12]", printer.FaultOther,
		"The temperature sensor of an AMS heater has failed. Do not dry with it, and check its connector."}
	dryerHeater := codeRule{"AM0?_8[01]00_0001_000[34]", printer.FaultOther,
		"An AMS heater is shorted or heats abnormally. Do not dry with it until it is repaired."}
	if c.isDrying {
		dryerSensor.kind, dryerHeater.kind = printer.FaultHeaterSensor, printer.FaultOverheat
	}
	rules := []codeRule{chamberSensor, dryerSensor, dryerHeater}
	const ventBlockedMessage = "The chamber heater's thermal protection has tripped, probably because its vent is " +
		"blocked."
	switch c.model.Name {
	case "X2D": // the X2D code table lists both meanings for this code
		rules = append(rules, codeRule{
			"0300_9100_0001_0007",
			printer.FaultOverheat,
			ventBlockedMessage + " Otherwise its sensor is open.",
		})
	case "P3C":
		rules = append(rules, codeRule{"0300_9100_0001_0008", printer.FaultOverheat, ventBlockedMessage})
	}
	return rules
}
