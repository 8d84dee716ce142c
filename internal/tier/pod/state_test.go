package pod

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/gateway/inspect/ca"
	"github.com/postern/postern/internal/gateway/inspect/model"
	"github.com/postern/postern/internal/gateway/inspect/roots"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/ruleset"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// folderOf makes a folder with these files.
func folderOf(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestStoredStateStillOpens(t *testing.T) {
	s := &state{dir: "testdata/state"}
	if _, err := s.authorityKey(); err != nil {
		t.Error(err)
	}
	if got := must(s.resolvConf("/nonexistent")); !strings.Contains(string(got), "10.96.0.10") {
		t.Errorf("resolv.conf is %q", got)
	}
	if got := must(readJSON[[]string](s.path(allowedFile))); !slices.Equal(got, []string{"example.com", "db:5432"}) {
		t.Errorf("the rules are %q", got)
	}
	if got := must(readJSON[[]model.Spending](s.path(budgetsFile))); !slices.Equal(got, []model.Spending{{Spent: 700, Limit: 1000}}) {
		t.Errorf("the budgets are %v", got)
	}
}

func TestALaterGatewayIgnoresWhatTheTaskWroteToResolvConf(t *testing.T) {
	s := &state{dir: t.TempDir()}
	for _, content := range []string{"the kubelet's", "the task's"} {
		dir := folderOf(t, map[string]string{"resolv.conf": content})
		if got := must(s.resolvConf(filepath.Join(dir, "resolv.conf"))); string(got) != "the kubelet's" {
			t.Errorf("read %q", got)
		}
	}
}

func TestTheFirstAuthorityVouchesForALaterGateway(t *testing.T) {
	s := &state{dir: t.TempDir()}
	hosts := []ruleset.Pattern{must(ruleset.ParsePattern("example.com"))}
	first := must(ca.NewWithKey(hosts, must(s.authorityKey())))
	later := must(ca.NewWithKey(hosts, must(s.authorityKey())))
	noRoots := roots.Find(roots.Host{Root: t.TempDir(), Home: t.TempDir(), Getenv: func(string) string { return "" }})
	block, _ := pem.Decode(must(first.Trust("/", noRoots)).Files["ca.pem"])
	trusted := x509.NewCertPool()
	trusted.AddCert(must(x509.ParseCertificate(block.Bytes)))
	leaf := must(later.Certificate(must(ruleset.ParseHost("example.com")))).Leaf
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: trusted, DNSName: "example.com"}); err != nil {
		t.Error(err)
	}
}

func TestOnlyPlainRulesAreKept(t *testing.T) {
	s := &state{dir: t.TempDir()}
	for _, change := range []control.Change{{Allow: []string{"a.test,B.test"}}, {Allow: []string{"b.test", "c.test:22"}}} {
		if err := s.keepChange(change); err != nil {
			t.Error(err)
		}
	}
	for _, change := range []control.Change{{Allow: []string{"d.test"}, Save: true}, {Allow: []string{"d.test"}, HostPorts: []string{"80"}}} {
		if s.keepChange(change) == nil {
			t.Errorf("took %+v", change)
		}
	}
	if got := must(readJSON[[]string](s.path(allowedFile))); !slices.Equal(got, []string{"a.test", "b.test", "c.test:22"}) {
		t.Errorf("kept %q", got)
	}
}

func TestTheLastSpendingIsStored(t *testing.T) {
	s := &state{dir: t.TempDir()}
	var spent uint64
	stop := s.followBudgets(func() []model.Spending {
		spent += 10
		return []model.Spending{{Spent: spent, Limit: 1000}}
	}, func(err error) { t.Error(err) })
	stop()
	if got := must(readJSON[[]model.Spending](s.path(budgetsFile))); len(got) != 1 || got[0].Spent != spent {
		t.Errorf("stored %v, want %d", got, spent)
	}
}

func TestEachPodHasItsOwnFolderOnTheVolume(t *testing.T) {
	volume := t.TempDir()
	for _, uid := range []string{"1", "2"} {
		s := &state{dir: t.TempDir()}
		for range 2 { // The second is a gateway that starts again.
			got := must(s.placeRecords(volume, kube.Pod{Namespace: "ci", Name: "db-0", UID: uid}))
			if got != filepath.Join(volume, "ci_db-0_"+uid) || must(os.Readlink(s.path("runs"))) != got {
				t.Errorf("the records go to %s", got)
			}
		}
	}
}
