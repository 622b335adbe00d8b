package moonraker

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/printherd/printherd/bus/printer"
)

var sensorRangePattern = regexp.MustCompile(`Sensor '([^']+)' temperature (\S+) not in range [-\d.]+:([-\d.]+)`)

// shortedSensorC is the reading from which a thermistor counts as shorted; it is above any real temperature.
const shortedSensorC = 500

// classifyShutdown returns the hazard that Klippy's shutdown message reports, or "" if there is none.
func classifyShutdown(message string) printer.FaultKind {
	if strings.Contains(message, "Thermocouple reader fault") {
		return printer.FaultHeaterSensor
	}
	if !strings.Contains(message, "ADC out of range") {
		return ""
	}
	sensorMatches := sensorRangePattern.FindAllStringSubmatch(message, -1)
	for _, match := range sensorMatches {
		name := match[1]
		celsius, _ := strconv.ParseFloat(match[2], 64) // Klipper prints "?" for a value that it cannot convert
		maxC, _ := strconv.ParseFloat(match[3], 64)
		switch {
		case (isHeater(name) || isChamber(name)) && celsius >= maxC && celsius < shortedSensorC:
			return printer.FaultOverheat
		case isHeater(name):
			return printer.FaultHeaterSensor
		}
	}
	// Creality's fork names only the sensors that are open or shorted.
	hasHeaterName := strings.Contains(message, " extruder_temp:") || strings.Contains(message, " heater_bed_temp:")
	hasOtherSensorName := len(sensorMatches) > 0 ||
		strings.Contains(message, " mcu_temp:") || strings.Contains(message, " chamber_temp:")
	if hasOtherSensorName && !hasHeaterName {
		return ""
	}
	return printer.FaultHeaterSensor // older versions do not identify the sensor, which may belong to a heater
}
