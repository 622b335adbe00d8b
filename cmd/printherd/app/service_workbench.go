package app

import (
	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/services/knowledge"
	"github.com/printherd/printherd/services/workbench"
)

func (f *Farm) newWorkbenchServices() map[bus.User]Service {
	return map[bus.User]Service{bus.UserWorkbench: workbench.Run, bus.UserKnowledge: knowledge.Run}
}
