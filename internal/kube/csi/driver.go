// Package csi is the driver of the link volume, by which a pod asks to be confined.
//
// The kubelet publishes a pod's volumes before it makes the pod's sandbox, and waits
// for a driver that is missing. So the CNI plugin always knows of the pod in time,
// and a pod that is older than the chart starts by itself once the agent is there.
package csi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/node"
)

// The numbers of the fields in use, from CSI's csi.proto and the kubelet's pluginregistration/v1/api.proto.
const (
	infoType, infoName, infoVersions                 = 1, 2, 4
	statusRegistered, statusError                    = 1, 2
	nodeInfoID                                       = 1
	publishTarget, publishReadOnly, publishAttribute = 4, 6, 8
	unpublishTarget                                  = 2
)

// maxWorkload has room for a kind and the longest name of an object.
const maxWorkload = 320

// Driver answers the kubelet. The kubelet repeats a call until it succeeds, and
// shows the error as an event of the pod. It may also repeat one that has succeeded.
type Driver struct {
	// Node is the node's name.
	Node string
	// Publish is called before a pod's first sandbox is made.
	Publish func(context.Context, node.Pod) error
	// Unpublish is called after the pod's last sandbox has ended.
	Unpublish func(uid, target string) error
	Warn      func(error)

	registered atomic.Bool
}

// Registered reports whether the kubelet has accepted the driver.
func (d *Driver) Registered() bool { return d.registered.Load() }

// Serve offers the driver in the kubelet's plugins_registry until ctx ends.
// A kubelet that starts later finds it there too.
func (d *Driver) Serve(ctx context.Context, registry string) error {
	path := filepath.Join(registry, kube.Driver+".sock")
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: d.methods(), Protocols: new(http.Protocols), ReadHeaderTimeout: time.Minute}
	server.Protocols.SetUnencryptedHTTP2(true)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err = server.Serve(listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (d *Driver) methods() methods {
	always := func(reply message) func(context.Context, fields) (message, error) {
		return func(context.Context, fields) (message, error) { return reply, nil }
	}
	// With no endpoint named, the kubelet calls the driver on the socket that it found.
	info := message{}.with(infoType, "CSIPlugin").with(infoName, kube.Driver).with(infoVersions, "1.0.0")
	return methods{
		"/pluginregistration.Registration/GetInfo":                  always(info),
		"/pluginregistration.Registration/NotifyRegistrationStatus": d.noteStatus,
		"/csi.v1.Node/NodeGetInfo":                                  always(message{}.with(nodeInfoID, d.Node)),
		"/csi.v1.Node/NodeGetCapabilities":                          always(nil),
		"/csi.v1.Node/NodePublishVolume":                            d.publish,
		"/csi.v1.Node/NodeUnpublishVolume":                          d.unpublish,
	}
}

func (d *Driver) noteStatus(_ context.Context, request fields) (message, error) {
	registered := request.isTrue(statusRegistered)
	d.registered.Store(registered)
	if !registered {
		d.Warn(fmt.Errorf("the kubelet has not accepted the driver: %s", request.text(statusError)))
	}
	return nil, nil
}

func (d *Driver) publish(ctx context.Context, request fields) (message, error) {
	attributes, err := request.textMap(publishAttribute)
	if err != nil {
		return nil, err
	}
	pod := node.Pod{
		Pod: kube.Pod{
			UID:       attributes["csi.storage.k8s.io/pod.uid"],
			Namespace: attributes["csi.storage.k8s.io/pod.namespace"],
			Name:      attributes["csi.storage.k8s.io/pod.name"],
			Workload:  attributes[kube.WorkloadAttribute],
		},
		Target: request.text(publishTarget),
	}
	switch {
	// Without podInfoOnMount, the attributes would be those of the pod's author. The target is always the kubelet's.
	case pod.UID == "" || pod.UID != uidIn(pod.Target):
		return nil, fmt.Errorf("the kubelet did not name the pod: the CSIDriver %s must have podInfoOnMount", kube.Driver)
	case request.isTrue(publishReadOnly):
		return nil, errors.New("the volume must not be readOnly, since the gateway keeps its counts there")
	case len(pod.Workload) > maxWorkload:
		return nil, fmt.Errorf("the volume's attribute %s is longer than %d bytes", kube.WorkloadAttribute, maxWorkload)
	}
	return nil, d.Publish(ctx, pod)
}

func (d *Driver) unpublish(_ context.Context, request fields) (message, error) {
	target := request.text(unpublishTarget)
	return nil, d.Unpublish(uidIn(target), target)
}

// uidIn reads a target, which is KUBELET/pods/UID/volumes/kubernetes.io~csi/VOLUME/mount.
func uidIn(target string) string {
	podDir, _, found := strings.Cut(target, "/volumes/kubernetes.io~csi/")
	if !found {
		return ""
	}
	return filepath.Base(podDir)
}
