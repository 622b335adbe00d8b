package sim

// OtherHeaters are the heaters that simulator.Machine does not model. Each keeps its setting until a command or a power
// cycle changes it.
type OtherHeaters struct {
	// LeftNozzleC and ChamberC are targets. A model without the heater ignores the value.
	LeftNozzleC, ChamberC int
	// IsDrying is the state of the first AMS. P1 and A1 printers ignore the command that stops drying.
	IsDrying bool
}

// SetOtherHeaters changes the settings, as an operator does on the printer's screen.
func (p *Printer) SetOtherHeaters(settings OtherHeaters) {
	p.updateOtherHeaters(func(h *OtherHeaters) { *h = settings })
}

// OtherHeaters returns the current settings.
func (p *Printer) OtherHeaters() OtherHeaters {
	bootCount := p.State().BootCount
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.otherHeatersBootCount != bootCount {
		p.otherHeaters = OtherHeaters{}
		p.otherHeatersBootCount = bootCount
	}
	return p.otherHeaters
}

func (p *Printer) updateOtherHeaters(update func(*OtherHeaters)) {
	p.OtherHeaters() // resets the heater settings after a power cycle
	p.mu.Lock()
	update(&p.otherHeaters)
	if p.model.NozzleCount < 2 {
		p.otherHeaters.LeftNozzleC = 0
	}
	if !p.model.HasHeatedChamber {
		p.otherHeaters.ChamberC = 0
	}
	p.mu.Unlock()
	p.signalSessions()
}

// applyHeaterCommand runs c, one of Bambu Studio's JSON commands for a heater.
func (p *Printer) applyHeaterCommand(c command) {
	p.RecordCommand(c.Command)
	switch {
	case c.Command == "set_bed_temp":
		p.SetBed(float64(c.BedC))
	case c.Command == "set_ctt":
		p.updateOtherHeaters(func(h *OtherHeaters) { h.ChamberC = c.ChamberC })
	case c.Command == "set_nozzle_temp" && c.ExtruderIndex == 0:
		p.SetNozzle(float64(c.NozzleC))
	case c.Command == "set_nozzle_temp":
		p.updateOtherHeaters(func(h *OtherHeaters) { h.LeftNozzleC = c.NozzleC })
	case c.Command == "ams_filament_drying" && c.UnitID == 0 && !p.model.HasSmallController:
		p.updateOtherHeaters(func(h *OtherHeaters) { h.IsDrying = c.DryingMode != 0 })
	}
}
