package knowledgeapi

// KnowledgeRef is the input of knowledge_get.
type KnowledgeRef struct {
	Kind string `json:"kind" enum:"filament,printer,failure,alarm,guide,doc,skill,settings"`
	ID   string `json:"id,omitempty" maxlen:"100" doc:"An id or a name, such as PETG."`
}

// Knowledge is the result of knowledge_get: one entry, or the list of the entries of a kind.
type Knowledge struct {
	ID       string         `json:"id,omitempty"`
	MIMEType string         `json:"mime_type,omitempty"`
	Text     string         `json:"text,omitempty"`
	Entries  []EntrySummary `json:"entries,omitempty"`
}

// EntrySummary identifies an entry in a list.
type EntrySummary struct {
	Kind    string `json:"kind"`
	ID      string `json:"id"`
	Title   string `json:"title"`
	Excerpt string `json:"excerpt,omitempty"`
}
