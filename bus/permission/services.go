package permission

import (
	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/inventoryapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/metricsapi"
	"github.com/printherd/printherd/bus/api/notifyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/api/workbenchapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/token"
)

func newLibrarySet() Set {
	return Set{
		OwnedStreams: []string{
			"OBJ_" + libraryapi.FileStore,
			"KV_" + libraryapi.FileRecordsBucket,
			"KV_" + libraryapi.FileLayersBucket,
			"KV_" + libraryapi.FileThumbnailsBucket,
		},
		ReadableStreams: []string{
			"OBJ_" + libraryapi.UploadStore,
			"OBJ_" + slicerapi.SliceOutputStore,
			"OBJ_" + workbenchapi.OutputStore,
		},
		Publish:   []string{string(queueapi.ListJobsUsingFile)},
		Subscribe: []string{"library.>"},
	}
}

func newFleetSet() Set {
	return newTelemetrySet().Union(Set{
		ReadableStreams: []string{queueapi.Plates.Stream()},
		Publish: []string{
			string(token.Commands),
			string(connectorsapi.GetSnapshot),
			string(watchapi.ListActiveAlarms),
		},
	})
}

func newGatewaySet() Set {
	return newTelemetrySet().Union(Set{
		ReadableStreams: []string{queueapi.Plates.Stream()},
		Publish: []string{
			string(brokerapi.GetCatalog),
			string(brokerapi.ListReadyServices),
			string(brokerapi.DisableSelfApproval),
			string(brokerapi.AwaitRequest),
		},
		Subscribe: []string{
			string(brokerapi.CatalogChanged),
			string(bus.ProgressReports),
			string(watchapi.Alarms),
		},
	})
}

func newHistorySet() Set {
	return newTelemetrySet().Union(Set{
		ReadableStreams: []string{historyapi.HistoryStream},
		Publish: []string{
			string(queueapi.ListPlateAttempts),
			string(queueapi.GetQueueTimezone),
			string(watchapi.ListPrinterAlarms),
		},
		Subscribe: []string{string(historyapi.CountOutcomes)},
	})
}

func newNotifySet() Set {
	return Set{
		OwnedStreams: []string{"KV_" + notifyapi.OutboxBucket},
		Publish: []string{
			string(brokerapi.ListPendingRequests),
			string(watchapi.ListAlarmsSince),
			string(watchapi.GetAlarmSnapshot),
			string(watchapi.GetHealth),
			string(queueapi.SummarizeQueue),
		},
		Subscribe: []string{string(watchapi.Alarms), string(brokerapi.Approvals)},
	}
}

func newQueueSet() Set {
	return newTelemetrySet().Union(Set{
		OwnedStreams: []string{
			"KV_" + queueapi.PlateRecordsBucket,
			"KV_" + queueapi.JobsBucket,
			"KV_" + queueapi.LastObservedBucket,
			historyapi.HistoryStream,
			queueapi.Plates.Stream(),
			queueapi.UsageLogs.Stream(),
		},
		Publish: []string{
			string(brokerapi.Authorize),
			string(brokerapi.GetPolicy),
			string(token.Commands),
			string(libraryapi.DescribeFile),
			string(slicerapi.CheckSlice),
			string(watchapi.ListPrinterAlarms),
			string(watchapi.ListAlarmsSince),
			string(historyapi.HistoryRows),
			string(historyapi.CountOutcomes),
			string(queueapi.QueueChanged),
		},
		Subscribe: []string{"queue.>", string(watchapi.Alarms)},
	})
}

func newInventorySet() Set {
	return newTelemetrySet().Union(Set{
		OwnedStreams:    []string{inventoryapi.LoadedFilaments.Stream(), "KV_" + inventoryapi.OrdersBucket},
		ReadableStreams: []string{queueapi.UsageLogs.Stream()},
		Publish:         []string{string(queueapi.GetFilamentRequirements)},
	})
}

func newBrokerSet() Set {
	return Set{
		OwnedStreams: []string{"KV_" + brokerapi.RequestsBucket, "KV_" + brokerapi.AlarmApprovalsBucket},
		Publish: []string{
			string(operation.Invoke),
			string(operation.BrokerStarted),
			string(brokerapi.CatalogChanged),
			string(brokerapi.Approvals),
		},
		Subscribe: []string{
			"broker.>",
			string(operation.Calls),
			string(operation.Register),
			string(operation.Heartbeat),
		},
	}
}

func newConnectorSet() Set {
	return Set{
		OwnedStreams:    []string{"KV_" + connectorsapi.UsedTokensBucket, "KV_" + connectorsapi.PrinterRecordsBucket},
		ReadableStreams: []string{"OBJ_" + libraryapi.FileStore, inventoryapi.LoadedFilaments.Stream()},
		Publish:         []string{string(telemetry.Frames), string(brokerapi.GetPublicKey)},
		Subscribe: []string{
			string(telemetry.Resync),
			string(token.Commands),
			string(token.IsCommandInFlight),
			string(connectorsapi.GetSnapshot),
		},
	}
}

func newMetricsSet() Set {
	return newTelemetrySet().Union(Set{
		Publish: []string{
			string(bus.Gather),
			string(bus.GatherFrom),
			string(bus.ProcessDiscovery),
			string(brokerapi.ListReadyServices),
		},
		Subscribe: []string{string(metricsapi.Scrape), string(bus.ProcessAnnouncements)},
	})
}

func newSlicerSet() Set {
	return newTelemetrySet().Union(Set{
		OwnedStreams: []string{
			slicerapi.SliceStream,
			"KV_" + slicerapi.SlicesBucket,
			"KV_" + slicerapi.ProfilesBucket,
		},
		ReadableStreams: []string{"OBJ_" + libraryapi.FileStore},
		Publish: []string{
			slicerapi.FormatTaskSubject("*"),
			string(slicerapi.FindEngine),
			string(libraryapi.DescribeFile),
			string(libraryapi.ImportFile),
		},
		Subscribe: []string{"slicer.>"},
	})
}

func newWorkerSet() Set {
	return Set{
		OwnedStreams:    []string{"OBJ_" + slicerapi.SliceOutputStore},
		ReadableStreams: []string{slicerapi.SliceStream, "OBJ_" + libraryapi.FileStore},
		Publish:         []string{string(slicerapi.ReportProgress), string(slicerapi.FinishSlice)},
		Subscribe:       []string{string(slicerapi.FindEngine)},
	}
}

func newWatchSet() Set {
	return newTelemetrySet().Union(Set{
		OwnedStreams: []string{"KV_" + watchapi.WatchBucket, "KV_" + watchapi.SnapshotsBucket},
		Publish: []string{
			string(watchapi.Alarms),
			string(brokerapi.WithdrawRequest),
			string(brokerapi.ListPendingRequests),
			string(connectorsapi.GetSnapshot),
			string(libraryapi.DescribeFile),
			string(libraryapi.GetLayers),
		},
		Subscribe: []string{"watch.>", string(watchapi.Measurements), string(brokerapi.Approvals)},
	})
}

func newWebSet() Set {
	return newTelemetrySet().Union(Set{
		OwnedStreams: []string{
			"OBJ_" + libraryapi.UploadStore,
			"KV_" + webapi.SessionsBucket,
			"KV_" + webapi.ThemesBucket,
		},
		Publish: []string{
			string(brokerapi.GetCatalog),
			string(brokerapi.ListReadyServices),
			string(brokerapi.Authenticate),
			string(metricsapi.Scrape),
			string(watchapi.GetCameraFrame),
			string(brokerapi.ListPendingRequests),
			string(watchapi.ListActiveAlarms),
			string(queueapi.GetQueueStatus),
			string(queueapi.SummarizeQueue),
			string(connectorsapi.GetSnapshot),
			string(watchapi.GetAlarmSnapshot),
			string(libraryapi.GetThumbnail),
			string(libraryapi.DescribeFile),
		},
		Subscribe: []string{
			string(bus.ProgressReports),
			string(brokerapi.Approvals),
			string(watchapi.Alarms),
			string(queueapi.QueueChanged),
		},
	})
}

func newWorkbenchSet() Set {
	return Set{
		OwnedStreams:    []string{"KV_" + workbenchapi.ProjectsBucket, "OBJ_" + workbenchapi.OutputStore},
		ReadableStreams: []string{"OBJ_" + libraryapi.FileStore},
		Publish: []string{
			string(libraryapi.DescribeFile),
			string(libraryapi.ImportFile),
			string(libraryapi.GetLayers),
			string(slicerapi.ResolveSetup),
			string(slicerapi.RunAuthorizedSlice),
		},
	}
}

func newKnowledgeSet() Set { return Set{Publish: []string{string(watchapi.ListPrinterAlarms)}} }
