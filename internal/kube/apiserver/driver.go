package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/postern/postern/internal/kube"
)

const driversPath = "/apis/storage.k8s.io/v1/csidrivers"

// WatchDriver reports whether Postern's CSIDriver exists, now and at each change,
// until the server ends the watch. A watch goes on after the right to it is
// gone, so it sees the end of an uninstall that began with the service account.
func (c *Client) WatchDriver(ctx context.Context, exists func(bool)) error {
	// The watch starts by telling of an object that exists, but is silent about one that does not.
	_, err := get[struct{}](ctx, c, driversPath+"/"+kube.Driver)
	if err != nil && !errors.Is(err, errNotFound) {
		return err
	}
	exists(err == nil)
	// With no version, the server waits for its cache to catch up with etcd, and may end the watch after three seconds.
	events, err := c.open(ctx, driversPath+"?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D"+kube.Driver)
	if err != nil {
		return err
	}
	defer events.Close()
	for decoder := json.NewDecoder(events); ; {
		var event struct {
			Type   string
			Object struct{ Message string }
		}
		err := decoder.Decode(&event)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch event.Type {
		case "ADDED":
			exists(true)
		case "DELETED":
			exists(false)
		case "ERROR":
			return fmt.Errorf("watch the CSIDriver: %s", event.Object.Message)
		}
	}
}
