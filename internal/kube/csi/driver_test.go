package csi

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/node"
)

const target = "/data/pods/kubelet/pods/1234/volumes/kubernetes.io~csi/postern-link/mount"

// encoded lets grpc-go carry messages as they are.
type encoded struct{}

func (encoded) Name() string                  { return "proto" }
func (encoded) Marshal(v any) ([]byte, error) { return v.(message), nil }
func (encoded) Unmarshal(data []byte, v any) error {
	*v.(*message) = append(message{}, data...)
	return nil
}

// connect calls a driver with the kubelet's library. A killed agent has left its socket's file.
func connect(t *testing.T, driver *Driver) func(method string, request message) (message, error) {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	socket := kube.Driver + ".sock"
	if err := os.WriteFile(socket, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- driver.Serve(t.Context(), ".") }()
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(<-served, conn.Close()); err != nil {
			t.Error(err)
		}
	})
	return func(method string, request message) (reply message, err error) {
		err = conn.Invoke(t.Context(), method, request, &reply, grpc.ForceCodec(encoded{}), grpc.WaitForReady(true))
		return reply, err
	}
}

func publishRequest(uid, workload string) message {
	request := message{}.with(1, "csi-abc").with(4, target)
	for key, value := range map[string]string{
		"csi.storage.k8s.io/pod.uid": uid, "csi.storage.k8s.io/pod.namespace": "ci", "csi.storage.k8s.io/pod.name": "build-1", "workload": workload,
	} {
		request = request.with(8, string(message{}.with(1, key).with(2, value)))
	}
	return request
}

func TestRegistration(t *testing.T) {
	warnings := make(chan error, 1)
	driver := &Driver{Warn: func(err error) { warnings <- err }}
	call := connect(t, driver)
	info, err := call("/pluginregistration.Registration/GetInfo", nil)
	if want := "\x0a\x09CSIPlugin\x12\x15link.postern.internal\x22\x051.0.0"; err != nil || string(info) != want {
		t.Errorf("got %q, %v", info, err)
	}
	const notify = "/pluginregistration.Registration/NotifyRegistrationStatus"
	if _, err := call(notify, message("\x08\x01")); err != nil || !driver.Registered() {
		t.Errorf("not registered: %v", err)
	}
	if _, err := call(notify, message("\x12\x04busy")); err != nil || driver.Registered() || !strings.Contains((<-warnings).Error(), "busy") {
		t.Errorf("a refusal was missed: %v", err)
	}
	if _, err := call("/csi.v1.Node/NodeStageVolume", nil); status.Code(err) != codes.Unimplemented {
		t.Errorf("got %v", err)
	}
}

func TestVolumeNamesItsPod(t *testing.T) {
	pods := make(chan node.Pod, 1)
	call := connect(t, &Driver{
		Publish: func(_ context.Context, pod node.Pod) error {
			pods <- pod
			return nil
		},
		Unpublish: func(uid, target string) error { return errors.New("100% é\n" + uid + " " + target) },
	})
	if _, err := call("/csi.v1.Node/NodePublishVolume", publishRequest("1234", "job/build")); err != nil {
		t.Fatal(err)
	}
	want := node.Pod{Pod: kube.Pod{UID: "1234", Namespace: "ci", Name: "build-1", Workload: "job/build"}, Target: target}
	if got := <-pods; got != want {
		t.Errorf("got %v", got)
	}
	_, err := call("/csi.v1.Node/NodeUnpublishVolume", message{}.with(1, "csi-abc").with(2, target))
	if got := status.Convert(err).Message(); got != "100% é\n1234 "+target {
		t.Errorf("the kubelet is told %q", got)
	}
}

func TestBadVolumeIsRefused(t *testing.T) {
	call := connect(t, &Driver{Publish: func(context.Context, node.Pod) error { return nil }})
	good := publishRequest("1234", "")
	for _, c := range []struct {
		request message
		want    string
	}{
		{publishRequest("", ""), "podInfoOnMount"},
		{publishRequest("another-pod", ""), "podInfoOnMount"},
		{publishRequest("1234", strings.Repeat("x", 1000)), "workload"},
		{publishRequest("1234", strings.Repeat("x", maxRequest)), "too large"},
		{append(message("\x30\x01"), good...), "readOnly"},
		{good[:len(good)-1], "EOF"},
	} {
		_, err := call("/csi.v1.Node/NodePublishVolume", c.request)
		if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
