package queue

import "github.com/printherd/printherd/bus/errcode"

// isSafetyBlocked reports whether the printer has an active STOP alarm or reports a hazard.
func (p *printerState) isSafetyBlocked() bool {
	_, hasHazardFault := p.FindHazardFault()
	return p.stopAlarm != nil || hasHazardFault
}

// checkReturnToService returns an error while a hazard of p is, or may be, active.
func (q *queue) checkReturnToService(p *printerState) error {
	fault, hasHazardFault := p.FindHazardFault()
	switch alarm := p.stopAlarm; {
	case alarm != nil && alarm.IsHazard && alarm.AckedAt.IsZero():
		return errcode.Errorf(
			errcode.Conflict,
			"in_service: %s has an active hazard alarm (%s); inspect the printer, use alarm_ack with alarm_id %s, "+
				"and retry after the alarm has cleared",
			p.ID,
			alarm.Message,
			alarm.ID,
		)
	case alarm != nil && alarm.IsHazard:
		return errcode.Errorf(
			errcode.Conflict,
			"in_service: %s has an active hazard alarm (%s); retry after the fault and the alarm have cleared",
			p.ID,
			alarm.Message,
		)
	case hasHazardFault:
		return errcode.Errorf(
			errcode.Conflict,
			"in_service: %s still reports a hazard (%s); retry after the fault has cleared",
			p.ID,
			fault.Message,
		)
	case p.record.Hazard != "" && !q.alarms.isSynced:
		return errcode.Errorf(
			errcode.Unavailable,
			"in_service: the watch service has not reported whether the hazard alarm of %s has cleared; check that "+
				"the watch service is running, then retry",
			p.ID,
		)
	}
	return nil
}
