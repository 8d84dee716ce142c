package tier

import (
	"testing"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
)

func TestContainersRefuseWhatOnlyABoxCanGrant(t *testing.T) {
	for _, p := range []policy.Policy{
		{Network: policy.Network{LocalhostPorts: []uint16{5432}}},
		{Filesystem: policy.Filesystem{Devices: []string{"/dev/kvm"}}},
		{Filesystem: policy.Filesystem{GPU: true}},
		{Tier: policy.TierVM},
		{Tools: []policy.Tool{{Name: "install"}}},
	} {
		if _, err := ForContainer(p); err == nil {
			t.Errorf("%+v passes", p)
		}
	}
	if _, err := ForContainer(policy.Policy{Network: policy.Network{HostPorts: []uint16{5432}}}); err != nil {
		t.Error(err)
	}
}

func TestAContainerDoesWithoutIsolatedInstallsButNotWithoutTheUsersTools(t *testing.T) {
	for tools, isRefused := range map[string]bool{
		"[]": false,
		"{name: install, network: {allow: a.test}}": false,
		"{name: install, commands: npx}":            true,
		"{name: fetch, commands: curl}":             true,
	} {
		p, err := preset.Load(policy.InstallsPreset, nil)
		if err != nil {
			t.Fatal(err)
		}
		own, err := policy.Parse("own", []byte("{presets: isolated-installs, tools: "+tools+"}"))
		if err != nil {
			t.Fatal(err)
		}
		p.Merge(own)
		got, err := ForContainer(p)
		if (err != nil) != isRefused {
			t.Errorf("with the tools %s, got the error %v", tools, err)
		}
		if err == nil && (len(got.Tools)+len(got.Environment.Set) > 0 || !got.IsolatesInstalls()) {
			t.Errorf("with the tools %s, the container gets %+v", tools, got)
		}
	}
}
