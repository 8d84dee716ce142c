package node

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/postern/postern/internal/kube"
)

const sampleUID = "e7870d4d-2f09-43b3-83ac-8b4a3b0852e2"

var (
	samplePod = Pod{
		Pod:    kube.Pod{UID: sampleUID, Namespace: "ci", Name: "build-x7k2p", Workload: "job/build"},
		Target: "/var/lib/kubelet/pods/" + sampleUID + "/volumes/kubernetes.io~csi/postern-link/mount",
	}
	sampleSandbox = Sandbox{ID: "386059a18b87", Pod: sampleUID, Network: "pods", Netns: "/var/run/netns/cni-52f1"}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// afterReboot returns a copy of the sample, in which nothing is mounted.
func afterReboot(t *testing.T) Folder {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	return Folder(dir)
}

func TestVersion1StillOpens(t *testing.T) {
	folder := afterReboot(t)
	pods, err := folder.Pods()
	if err != nil || !slices.Equal(pods, []Pod{samplePod}) {
		t.Errorf("pods: %v, %v", pods, err)
	}
	sandboxes, err := folder.Sandboxes()
	if err != nil || !slices.Equal(sandboxes, []Sandbox{sampleSandbox}) {
		t.Errorf("sandboxes: %v, %v", sandboxes, err)
	}
	want := Cluster{
		Services: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/24")},
		Pods:     []netip.Prefix{netip.MustParsePrefix("10.244.0.0/24")},
		Servers:  []netip.Addr{netip.MustParseAddr("10.96.0.1"), netip.MustParseAddr("10.200.0.1")},
		Node:     []netip.Addr{netip.MustParseAddr("10.200.0.2")},
	}
	cluster, err := folder.Cluster()
	if err != nil || !reflect.DeepEqual(cluster, want) {
		t.Errorf("cluster: %v, %v", cluster, err)
	}
}

func TestPodIsAddedWithOneVolumeOnly(t *testing.T) {
	folder := Folder(t.TempDir())
	must(t, folder.AddPod(samplePod))
	must(t, folder.AddPod(samplePod))
	second := samplePod
	second.Target += "2"
	if folder.AddPod(second) == nil {
		t.Error("a second volume was accepted")
	}
	if pod, err := folder.Pod(sampleUID); err != nil || pod != samplePod {
		t.Errorf("the note is %v, %v", pod, err)
	}
}

// The plugin lets a pod through only for fs.ErrNotExist.
func TestDamagedNoteIsNotAnAbsentOne(t *testing.T) {
	folder := afterReboot(t)
	must(t, os.WriteFile(folder.podNote(sampleUID), nil, 0o600))
	if _, err := folder.Pod(sampleUID); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	must(t, folder.AddPod(samplePod))
	if pod, err := folder.Pod(sampleUID); err != nil || pod != samplePod {
		t.Errorf("publishing again left %v, %v", pod, err)
	}
}

func TestFolderGoesWithItsLastPod(t *testing.T) {
	folder := afterReboot(t)
	must(t, folder.RemoveIfUnused())
	_, err := folder.Pod(sampleUID)
	must(t, err)

	must(t, folder.RemovePod(sampleUID))
	must(t, folder.RemovePod(sampleUID))
	if left, _ := os.ReadDir(folder.SandboxesDir()); len(left) > 0 {
		t.Errorf("the pod's sandbox is left: %v", left)
	}
	must(t, folder.RemoveIfUnused())
	if left, _ := os.ReadDir(string(folder)); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestIdentifierNamesNoOtherFolder(t *testing.T) {
	folder := afterReboot(t)
	for _, name := range []string{"", ".", "..", "a/..", "../pods"} {
		if folder.RemovePod(name) == nil || folder.ReleaseSandbox(name) == nil || folder.AddPod(Pod{Pod: kube.Pod{UID: name}}) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
	_, err := folder.Pod(sampleUID)
	must(t, err)
}
