package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/internal/kube/apiserver"
	"github.com/postern/postern/internal/kube/cni"
	"github.com/postern/postern/internal/kube/node"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func each[T any](parse func(string) T, texts string) []T {
	var parsed []T
	for text := range strings.FieldsSeq(texts) {
		parsed = append(parsed, parse(text))
	}
	return parsed
}

func TestDescribe(t *testing.T) {
	facts := node.Cluster{
		Services: each(netip.MustParsePrefix, "10.96.0.0/24"),
		Pods:     each(netip.MustParsePrefix, "10.244.3.0/24"),
		Servers:  each(netip.MustParseAddr, "10.96.0.1 10.0.0.1"),
		Node:     each(netip.MustParseAddr, "10.0.0.9"),
	}
	// The node has its own address, the bridge's, and under IPVS those of the Services.
	own := each(netip.MustParseAddr, "10.0.0.9 10.244.3.1 10.96.0.1 10.96.0.77 fd00::9")
	const guarded = "10.0.0.1/32 10.0.0.9/32 10.96.0.1/32 10.244.3.1/32 fd00::9/128"
	given := Ranges{Pods: each(netip.MustParsePrefix, "10.244.0.0/16"), Nodes: each(netip.MustParsePrefix, "10.0.0.0/16")}
	for want, ranges := range map[string]Ranges{
		"{[10.96.0.0/24 10.244.3.0/24] [" + guarded + "] []}":                                 {},
		"{[10.96.0.0/24 10.244.0.0/16] [10.0.0.0/16 " + guarded + "] [{10.244.0.0/16 24 1}]}": given,
	} {
		if got := fmt.Sprint(describe(facts, ranges, own)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOtherNodesAreGuardedWhereThisOneHasAddresses(t *testing.T) {
	facts := node.Cluster{
		Services: each(netip.MustParsePrefix, "10.96.0.0/16"),
		Pods:     each(netip.MustParsePrefix, "10.244.3.0/25 fd00:244:0:3::/64"),
	}
	given := Ranges{Pods: each(netip.MustParsePrefix, "10.244.0.0/16 fd00:244::/48")}
	asked := each(netip.MustParseAddr, "10.244.9.0 10.244.9.1 10.244.9.2 10.244.9.77 10.244.9.129 10.96.9.1 fd00:244:0:9::1 fd00:244:0:9::101")
	for own, want := range map[string]string{
		"10.244.3.1 fd00:244:0:3::1": "[10.244.9.1 10.244.9.129 fd00:244:0:9::1]",
		"10.244.3.0 10.244.3.1":      "[10.244.9.0 10.244.9.1 10.244.9.129]",
		"10.244.3.77 10.244.8.1":     "[]", // This CNI hands out addresses in its own way.
	} {
		cluster := describe(facts, given, each(netip.MustParseAddr, own))
		got := slices.DeleteFunc(slices.Clone(asked), func(addr netip.Addr) bool {
			_, guarded := cluster.Place(addr)
			return !guarded
		})
		if fmt.Sprint(got) != want {
			t.Errorf("a node with %s guards %v, want %s", own, got, want)
		}
	}
}

func TestUninstallWaitsForPodsThatWouldOutliveTheirAgent(t *testing.T) {
	now := time.Now()
	ending := apiserver.ConfinedPod{Namespace: "ci", Name: "ending", DeletionTimestamp: now.Add(30 * time.Second)}
	slow := apiserver.ConfinedPod{Namespace: "ci", Name: "slow", DeletionTimestamp: now.Add(time.Hour)}
	running := apiserver.ConfinedPod{Namespace: "ci", Name: "running"}
	must(t, checkAllEnding([]apiserver.ConfinedPod{ending}, now))
	for want, pods := range map[string][]apiserver.ConfinedPod{
		": ci/slow, ci/running":  {ending, slow, running},
		"ci/running, and 5 more": slices.Repeat([]apiserver.ConfinedPod{running}, maxNamed+5),
	} {
		err := checkAllEnding(pods, now)
		if err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPodsWaitForAddressesOfThisAgentOrTheLast(t *testing.T) {
	config := Config{Installation: cni.Installation{Folder: node.Folder(t.TempDir())}}
	must(t, config.Folder.Make())
	first := newCluster(nil, config)
	must(t, first.announce())
	must(t, config.Folder.SaveCluster(node.Cluster{}))
	second := newCluster(nil, config)
	must(t, second.announce())
	if first.known() || !second.known() {
		t.Errorf("known without a note: %v; with one: %v", first.known(), second.known())
	}
}

func TestOldSandboxIsLetGoBeforeTheNewIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		steps := make(chan string, 10)
		running := keepers{stops: make(map[node.Sandbox]func())}
		running.keep = func(ctx context.Context, sandbox node.Sandbox) {
			steps <- "start " + sandbox.ID
			<-ctx.Done()
			time.Sleep(time.Second)
			steps <- "end " + sandbox.ID
		}
		for _, id := range []string{"old", "old", "new"} {
			running.match(t.Context(), []node.Sandbox{{ID: id, Pod: "1234"}})
		}
		running.match(t.Context(), nil)
		close(steps)
		var got []string
		for step := range steps {
			got = append(got, step)
		}
		if !slices.Equal(got, []string{"start old", "end old", "start new", "end new"}) {
			t.Error(got)
		}
	})
}

// The fake clock starts in 2000, so the files' times are those of a clock that has been set back.
func TestInstallerWaitsForTheRuntimeAndStaysRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &installer{Installation: cni.Installation{ConfDir: t.TempDir(), BinDir: t.TempDir(), Folder: "/state"}}
		conflist := filepath.Join(i.ConfDir, "a.conflist")
		const original = `{"name":"n","plugins":[{"type":"ptp"}]}`
		must(t, os.WriteFile(conflist, []byte(original), 0o600))
		must(t, os.WriteFile(filepath.Join(i.BinDir, "ptp"), nil, 0o600))
		start := time.Now()
		must(t, i.await(t.Context()))
		if time.Since(start) != reloadTime {
			t.Errorf("the first pod waited %v", time.Since(start))
		}

		must(t, os.Chtimes(conflist, start, start))
		must(t, os.Remove(i.Program()))
		must(t, i.await(t.Context()))
		program, err := os.Stat(i.Program())
		if err != nil || program.Mode() != 0o755 || time.Since(start) != reloadTime {
			t.Errorf("after %v, the program is %v, %v", time.Since(start), program, err)
		}

		must(t, i.remove())
		if i.await(t.Context()) == nil {
			t.Error("a pod may start after the uninstall")
		}
		content, _ := os.ReadFile(conflist)
		programs, _ := os.ReadDir(i.BinDir)
		if string(content) != original || len(programs) != 1 {
			t.Errorf("the node has %s and %v", content, programs)
		}
	})
}

func TestBackoff(t *testing.T) {
	var retry backoff
	failure := errors.New("down")
	for _, step := range []struct {
		outcome error
		seconds time.Duration
	}{{failure, 2}, {failure, 4}, {failure, 8}, {failure, 16}, {failure, 32}, {failure, 60}, {failure, 60}, {nil, 300}, {failure, 2}} {
		mean := step.seconds * time.Second
		if got := retry.next(step.outcome, refreshInterval); got < mean/2 || got >= mean*3/2 {
			t.Errorf("got %v, want about %v", got, mean)
		}
	}
}
