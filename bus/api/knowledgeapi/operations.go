package knowledgeapi

import "github.com/printherd/printherd/bus/operation"

// The operations of the knowledge service that other packages call.
const (
	KnowledgeGetOp operation.ReadOp[KnowledgeRef, Knowledge] = "knowledge_get"
)
