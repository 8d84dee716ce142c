package record

// Container describes the container of an attach or sidecar run.
type Container struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
}
