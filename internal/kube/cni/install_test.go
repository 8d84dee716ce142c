package cni

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	flannel = "{\n\t\"name\": \"cbr0\", \"cniVersion\": \"1.0.0\",\r\n\t\"plugins\": [\n\t\t{\"type\": \"flannel\", \"mtu\": 1.50e3} ,\n" +
		"\t\t{\"type\": \"portmap\", \"note\": \"]} \\\" é\"}\n\t]\n}\n\n"
	nested = `{"x":{"plugins":[{"type":"decoy"}]},"plugins":[{"type":"calico"}],"name":"k8s","cniVersion":"0.3.1"}`
	lone   = `{"cniVersion":"0.4.0","name":"one","type":"bridge","ipam":{"type":"host-local"}}`
)

var ours = pluginEntry{Type: Name, Folder: "/var/lib/postern-node"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNode(t *testing.T, files map[string]string) Installation {
	in := Installation{ConfDir: t.TempDir(), BinDir: t.TempDir(), Folder: ours.Folder}
	for _, program := range []string{"flannel", "calico", "bridge", "ptp"} {
		must(t, os.WriteFile(filepath.Join(in.BinDir, program), nil, 0o600))
	}
	for name, content := range files {
		in.put(t, name, content)
	}
	return in
}

func (in Installation) put(t *testing.T, name, content string) {
	path := filepath.Join(in.ConfDir, name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	must(t, os.Chmod(path, 0o640))
}

// snapshot returns the mode and content of each file.
func (in Installation) snapshot(t *testing.T) map[string]string {
	found := make(map[string]string)
	must(t, fs.WalkDir(os.DirFS(in.ConfDir), ".", func(name string, file fs.DirEntry, err error) error {
		must(t, err)
		info, err := file.Info()
		must(t, err)
		content, _ := os.ReadFile(filepath.Join(in.ConfDir, name)) // A folder has none.
		found[name] = fmt.Sprint(info.Mode(), " ", string(content))
		return nil
	}))
	delete(found, ".")
	return found
}

// wantChain installs the plugin, and reads the folder as a runtime does.
func (in Installation) wantChain(t *testing.T, want ...string) {
	t.Helper()
	_, err := in.Chain()
	must(t, err)
	paths, err := filepath.Glob(filepath.Join(in.ConfDir, "*.*"))
	must(t, err)
	content, err := os.ReadFile(slices.Min(paths))
	must(t, err)
	var list struct {
		Name, CNIVersion string
		Plugins          []struct{ Type string }
	}
	must(t, json.Unmarshal(content, &list))
	if filepath.Ext(slices.Min(paths)) != ".conflist" || list.Name == "" || list.CNIVersion == "" {
		t.Errorf("the runtime cannot use %s: %s", slices.Min(paths), content)
	}
	var types []string
	for _, plugin := range list.Plugins {
		types = append(types, plugin.Type)
	}
	if !slices.Equal(types, want) {
		t.Errorf("the runtime calls %v, want %v", types, want)
	}
}

func (in Installation) wantFiles(t *testing.T, want map[string]string) {
	t.Helper()
	if got := in.snapshot(t); !maps.Equal(got, want) {
		t.Errorf("the folder has\n%q, want\n%q", got, want)
	}
}

func TestUnchainGivesBackTheBytes(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"odd layout":    {map[string]string{"10-a.conflist": flannel, "20-b.conflist": nested, "0-kubeconfig": "x"}, []string{"flannel", "portmap", Name}},
		"nested key":    {map[string]string{"10-a.conflist": nested, "99-broken.conf": "{"}, []string{"calico", Name}},
		"single plugin": {map[string]string{"10-a.conf": lone, "10-a.conflist": nested}, []string{"bridge", Name}},
		"named .json":   {map[string]string{"net.json": lone}, []string{"bridge", Name}},
	} {
		t.Run(name, func(t *testing.T) {
			in := newNode(t, c.files)
			before := in.snapshot(t)
			in.wantChain(t, c.want...)
			first, _ := in.Chain()
			again, _ := in.Chain()
			if !first.Equal(again) {
				t.Error("a second call wrote the file again")
			}
			must(t, in.Unchain())
			in.wantFiles(t, before)
		})
	}
}

func TestSymbolicLinkStaysOne(t *testing.T) {
	in := newNode(t, map[string]string{"real": nested})
	must(t, os.Symlink("real", filepath.Join(in.ConfDir, "10-a.conflist")))
	before := in.snapshot(t)
	in.wantChain(t, "calico", Name)
	must(t, in.Unchain())
	in.wantFiles(t, before)
}

func TestPluginFollowsTheMainCNI(t *testing.T) {
	in := newNode(t, nil)
	if _, err := in.Chain(); err == nil {
		t.Error("an empty folder counts as installed")
	}
	in.put(t, "10-a.conflist", flannel)
	in.wantChain(t, "flannel", "portmap", Name)

	in.put(t, "10-a.conflist", nested)
	in.wantChain(t, "calico", Name)

	in.put(t, "05-b.conf", lone)
	in.wantChain(t, "bridge", Name)
	in.put(t, "05-b.conf", strings.Replace(lone, "bridge", "ptp", 1))
	in.wantChain(t, "ptp", Name)

	must(t, os.Remove(filepath.Join(in.ConfDir, "05-b.conf")))
	in.wantChain(t, "calico", Name)
	must(t, in.Unchain())
	in.wantFiles(t, map[string]string{"10-a.conflist": "-rw-r----- " + nested})
}

func TestPluginStaysLastBesideOtherInstallers(t *testing.T) {
	const entry = `{"posternFolder":"/var/lib/postern-node","type":"postern-cni"}`
	conflist := func(plugins string) string { return `{"cniVersion":"1.0.0","name":"n","plugins":[` + plugins + `]}` }
	for _, plugins := range []string{
		`{"type":"ptp"},` + entry + `,{"type":"mesh"}`,
		entry + `,{"type":"ptp"},{"type":"mesh"},` + entry,
		`{"type":"ptp"},{"type":"mesh"},{"type":"postern-cni","posternFolder":"/elsewhere"}`,
	} {
		in := newNode(t, map[string]string{"a.conflist": conflist(plugins)})
		in.wantChain(t, "ptp", "mesh", Name)
		must(t, in.Unchain())
		in.wantFiles(t, map[string]string{"a.conflist": "-rw-r----- " + conflist(`{"type":"ptp"},{"type":"mesh"}`)})
	}
	formatted := newNode(t, map[string]string{"a.conflist": conflist(`{"type":"ptp"} , ` + entry)})
	before := formatted.snapshot(t)["a.conflist"]
	formatted.wantChain(t, "ptp", Name)
	if after := formatted.snapshot(t)["a.conflist"]; after != before {
		t.Errorf("another program's layout became %s", after)
	}
}

func TestDropInSharesItsFolder(t *testing.T) {
	in := newNode(t, map[string]string{"a.conflist": flannel})
	must(t, os.Mkdir(filepath.Join(in.ConfDir, "cbr0"), 0o700))
	in.put(t, "cbr0/50-other.conf", `{"type":"other"}`)
	before := in.snapshot(t)
	in.wantChain(t, "flannel", "portmap", Name)
	got := in.snapshot(t)["cbr0/zz-postern-cni.conf"]
	if got != `-rw-r--r-- {"type":"postern-cni","posternFolder":"/var/lib/postern-node"}` {
		t.Errorf("the drop-in is %q", got)
	}
	must(t, in.Unchain())
	in.wantFiles(t, before)
}

// With the plugin in such a network, none of the node's pods would start.
func TestPluginLeavesANetworkOfAnUnknownVersion(t *testing.T) {
	for _, version := range []string{`"cniVersion":"9.0.0"`, `"cniVersion":"1.0.0","cniVersions":["1.0.0","9.0.0"]`} {
		in := newNode(t, map[string]string{"a.conflist": nested})
		in.wantChain(t, "calico", Name)
		future := strings.Replace(nested, `"cniVersion":"0.3.1"`, version, 1)
		in.put(t, "a.conflist", future)
		if _, err := in.Chain(); err == nil || !strings.Contains(err.Error(), "9.0.0") {
			t.Errorf("%s: got %v", version, err)
		}
		in.wantFiles(t, map[string]string{"a.conflist": "-rw-r----- " + future})
	}
}

// The runtime would fail every pod for a plugin that it cannot find.
func TestPluginIsNotNamedIfItsFolderIsNotTheRuntimes(t *testing.T) {
	in := newNode(t, map[string]string{"a.conflist": flannel})
	in.BinDir = t.TempDir()
	must(t, in.CopyProgram(strings.NewReader("program")))
	before := in.snapshot(t)
	if _, err := in.Chain(); err == nil || !strings.Contains(err.Error(), in.BinDir) {
		t.Errorf("got %v", err)
	}
	in.wantFiles(t, before)
}

func TestLinkToTheEditedFileStaysOne(t *testing.T) {
	in := newNode(t, map[string]string{"20-b.conflist": nested})
	link := filepath.Join(in.ConfDir, "10-a.conflist")
	must(t, os.Symlink("20-b.conflist", link))
	before := in.snapshot(t)
	must(t, os.Remove(link))
	in.wantChain(t, "calico", Name)
	must(t, os.Symlink("20-b.conflist", link))
	must(t, in.Unchain())
	in.wantFiles(t, before)
}

func TestUnusableFileIsLeftAloneAndNamed(t *testing.T) {
	for _, content := range []string{"", flannel[:40], "[]", "null", lone, `{"name":"n","plugins":[]}`, `{"name":"n","plugins":{}}`,
		`{"name":"n","plugins":[1]}`, `{"name":"../n","plugins":[{"type":"ptp"}]}`} {
		in := newNode(t, map[string]string{"10-a.conflist": content, "20-b.conflist": nested})
		before := in.snapshot(t)
		if _, err := in.Chain(); err == nil || !strings.Contains(err.Error(), "10-a.conflist") {
			t.Errorf("%q: got %v", content, err)
		}
		in.wantFiles(t, before)
	}
}

func TestWriteOfTheMainCNIIsNotUndone(t *testing.T) {
	in := newNode(t, map[string]string{"a.conflist": flannel})
	source, err := readConf(filepath.Join(in.ConfDir, "a.conflist"))
	must(t, err)
	in.put(t, "a.conflist", nested)
	before := in.snapshot(t)
	if source.writeAs(source.path, []byte("derived")) == nil {
		t.Error("the write succeeded")
	}
	in.wantFiles(t, before)
}

func FuzzConflist(f *testing.F) {
	for _, seed := range []string{flannel, nested, lone, `{"plugins":[{"type":"a"}],"plugins":[{"type":"b"}]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, conflist []byte) {
		plain, err := withoutPlugin(conflist)
		if err != nil {
			return
		}
		chained, err := withPlugin(plain, ours)
		must(t, err)
		var object map[string]json.RawMessage
		var plugins []pluginEntry
		must(t, json.Unmarshal(chained, &object))
		must(t, json.Unmarshal(object["plugins"], &plugins))
		if plugins[len(plugins)-1] != ours {
			t.Errorf("the plugin is not last in %s", chained)
		}
		back, err := withoutPlugin(chained)
		if err != nil || !bytes.Equal(back, plain) {
			t.Errorf("%q came back as %q (%v)", plain, back, err)
		}
	})
}
