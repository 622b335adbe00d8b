package wire

// None is the empty request or response of a bus.Endpoint, and the empty input of an operation.
type None struct{}

// Image is an encoded image in an operation's result. If a top-level field named image holds an optional *Image, MCP
// clients receive image content instead of JSON.
type Image struct {
	MIMEType string `json:"mime_type"`
	Data     []byte `json:"data"`
}
