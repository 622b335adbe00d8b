package slicerapi

import (
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// The operations of the slicer service that other packages call.
const (
	SliceOp           operation.GatedOp[SliceInput, Slice]       = "slice"
	SliceGetOp        operation.ReadOp[SliceGetInput, Slice]     = "slice_get"
	ProfileGetOp      operation.ReadOp[ProfileRef, wire.RawJSON] = "profile_get"
	SettingsExplainOp operation.ReadOp[SettingRef, wire.RawJSON] = "settings_explain"
)
