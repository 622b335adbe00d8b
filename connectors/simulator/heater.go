package simulator

import "math"

const ambientC = 24

// HeaterReading is one heater's state, as its sensor reports it.
type HeaterReading struct {
	Celsius, TargetC float64
	Power            float64 // 0 to 1
}

type heater struct {
	celsius, targetC float64
	gainCPerS        float64 // °C a second at full power
	rippleC          float64 // the amplitude of a healthy controller's oscillation, in °C
}

func (h *heater) advance(seconds, powerFactor float64) {
	const coolingSeconds = 120
	if h.celsius < h.targetC {
		h.celsius = min(h.targetC, h.celsius+h.gainCPerS*powerFactor*seconds)
		return
	}
	h.celsius = max(h.targetC, ambientC+(h.celsius-ambientC)*math.Exp(-seconds/coolingSeconds))
}

// advanceAtFullPower heats for the duration seconds regardless of the target, as a shorted MOSFET does.
func (h *heater) advanceAtFullPower(seconds float64) {
	const equilibriumC = 280
	h.celsius = min(equilibriumC, h.celsius+h.gainCPerS*seconds)
}

func (h *heater) isAtTarget() bool { return h.celsius >= h.targetC-1 }

func (h *heater) read(clockS float64) HeaterReading {
	oscillation := 0.6*math.Sin(clockS/2.3) + 0.4*math.Sin(clockS*1.7)
	r := HeaterReading{Celsius: h.celsius + h.rippleC*oscillation, TargetC: h.targetC}
	switch {
	case h.targetC == 0:
		r.Celsius = h.celsius + 0.05*oscillation
	case !h.isAtTarget():
		r.Power = 1
	case h.celsius <= h.targetC+1:
		r.Power = 0.4 - 0.04*oscillation
	}
	return r
}

// computeNozzleOffset returns the deviation that the active thermal faults add to the nozzle's temperature.
func (m *Machine) computeNozzleOffset() (celsius float64) {
	if m.hasFault(ImpossibleReading) {
		return -100 - m.nozzle.celsius
	}
	if m.nozzle.targetC == 0 {
		return 0
	}
	if startTime, isActive := m.faults[NozzleTemperatureDrop]; isActive {
		celsius -= min(40, (m.clockS-startTime)*10/60)
	}
	if startTime, isActive := m.faults[Overheat]; isActive {
		celsius += min(40, m.clockS-startTime)
	}
	if m.hasFault(ErraticReading) {
		celsius += 4 * math.Sin(m.clockS*1.3)
	}
	return celsius
}
