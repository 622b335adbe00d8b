package watchapi

import "github.com/printherd/printherd/bus/operation"

// The operations of the watch service that other packages call.
const (
	WatchStatusOp operation.ReadOp[WatchStatusInput, WatchStatus] = "watch_status"
	AlarmListOp   operation.ReadOp[AlarmListInput, AlarmList]     = "alarm_list"
	AlarmAckOp    operation.GatedOp[AlarmRef, AlarmAck]           = "alarm_ack"
)
