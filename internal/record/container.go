package record

import "time"

// Container describes the container of an attach or sidecar run.
type Container struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Open lists the times in which the container ran with the engine's network.
	Open []Window `json:"open,omitempty"`
}

// Window is a time in which nothing was enforced or recorded. It is counted
// from the start of the container.
type Window struct {
	From   time.Time `json:"from"`
	Until  time.Time `json:"until"`
	Millis int64     `json:"ms"`
}
