package cni

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/node"
)

func TestMain(m *testing.M) {
	if os.Args[0] == Name {
		Main()
		return
	}
	m.Run()
}

// runPlugin starts the plugin as a runtime does. members are further members of its configuration.
func runPlugin(t *testing.T, folder node.Folder, verb, cniArgs, members string) (string, error) {
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self)
	cmd.Args[0] = Name
	cmd.Env = []string{
		"CNI_COMMAND=" + verb, "CNI_CONTAINERID=new", "CNI_IFNAME=eth0", "CNI_PATH=/none", "CNI_ARGS=" + cniArgs,
		"CNI_NETNS=" + filepath.Join(t.TempDir(), "gone"),
		"GORACE=atexit_sleep_ms=0", // Otherwise the race detector adds a second to each call.
	}
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"cniVersion":"1.1.0","name":"pods","type":%q,"posternFolder":%q,%s}`, Name, folder, members))
	output, err := cmd.Output()
	return strings.TrimSpace(string(output)), err
}

const result = `{"cniVersion":"1.1.0","ips":[{"address":"10.244.0.7/24"}],"ofTheFuture":[1]}`

func TestOtherPodsPassEvenWithoutAFolder(t *testing.T) {
	folder := node.Folder(filepath.Join(t.TempDir(), "absent"))
	for _, cniArgs := range []string{"", "IgnoreUnknown=1;K8S_POD_NAME=web;K8S_POD_UID=1234"} {
		for verb, want := range map[string]string{"ADD": result, "CHECK": "", "DEL": "", "GC": "", "STATUS": ""} {
			got, err := runPlugin(t, folder, verb, cniArgs, `"prevResult":`+result)
			if err != nil || got != want {
				t.Errorf("%s with %q: %s, %v", verb, cniArgs, got, err)
			}
		}
	}
}

func TestPodThatCannotBeClosedDoesNotStart(t *testing.T) {
	folder := node.Folder(t.TempDir())
	must(t, folder.AddPod(node.Pod{Pod: kube.Pod{UID: "1234"}}))
	must(t, os.Remove(folder.LinkDir("1234"))) // So the plugin fails before it mounts, also as root.
	must(t, folder.AddPod(node.Pod{Pod: kube.Pod{UID: "damaged"}}))
	must(t, os.WriteFile(folder.Path("pods", "damaged", "pod.json"), []byte("{"), 0o600))
	for _, uid := range []string{"1234", "damaged"} {
		for _, verb := range []string{"ADD", "CHECK"} {
			got, err := runPlugin(t, folder, verb, "K8S_POD_UID="+uid, `"prevResult":`+result)
			if err == nil || !strings.Contains(got, `"code"`) {
				t.Errorf("%s of %s: %s, %v", verb, uid, got, err)
			}
		}
	}
}

func TestAnyNewPodReleasesSandboxesThatEndedUnseen(t *testing.T) {
	folder := node.Folder(t.TempDir())
	for id, netns := range map[string]string{"live": t.TempDir(), "ended": filepath.Join(t.TempDir(), "gone")} {
		must(t, os.MkdirAll(folder.SandboxDir(id), 0o700))
		must(t, os.WriteFile(folder.SandboxDir(id)+".json", fmt.Appendf(nil, `{"id":%q,"netns":%q}`, id, netns), 0o600))
	}
	_, err := runPlugin(t, folder, "ADD", "K8S_POD_UID=ordinary", `"prevResult":`+result)
	must(t, err)
	left, err := folder.Sandboxes()
	if err != nil || len(left) != 1 || left[0].ID != "live" {
		t.Errorf("left: %v, %v", left, err)
	}
}

func TestOnlyEndedSandboxesAreReleased(t *testing.T) {
	folder := node.Folder(t.TempDir())
	for id, network := range map[string]string{"new": "pods", "valid": "pods", "stale": "pods", "other": "second"} {
		must(t, os.MkdirAll(folder.SandboxDir(id), 0o700))
		note := fmt.Sprintf(`{"id":%q,"pod":"1234","network":%q}`, id, network)
		must(t, os.WriteFile(folder.SandboxDir(id)+".json", []byte(note), 0o600))
	}
	for _, step := range []struct{ verb, left string }{{"DEL", "other stale valid"}, {"DEL", "other stale valid"}, {"GC", "other valid"}} {
		_, err := runPlugin(t, folder, step.verb, "K8S_POD_UID=1234", `"cni.dev/valid-attachments":[{"containerID":"valid","ifname":"eth0"}]`)
		must(t, err)
		sandboxes, err := folder.Sandboxes()
		must(t, err)
		var left []string
		for _, sandbox := range sandboxes {
			left = append(left, sandbox.ID)
		}
		if strings.Join(left, " ") != step.left {
			t.Errorf("%s left %v, want %s", step.verb, left, step.left)
		}
	}
}
