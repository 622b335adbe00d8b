package workbenchapi

// ProjectsBucket and OutputStore are the workbench's key-value store and object store.
const (
	ProjectsBucket = "projects"
	// OutputStore holds a generated mesh or sliced file until the library has imported it.
	OutputStore = "workbench_output"
)
