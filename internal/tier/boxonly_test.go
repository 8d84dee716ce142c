package tier

import (
	"testing"

	"github.com/postern/postern/internal/policy"
)

func TestContainersRefuseWhatOnlyABoxCanGrant(t *testing.T) {
	for _, p := range []policy.Policy{
		{Network: policy.Network{LocalhostPorts: []uint16{5432}}},
		{Filesystem: policy.Filesystem{Devices: []string{"/dev/kvm"}}},
		{Filesystem: policy.Filesystem{GPU: true}},
		{Tier: policy.TierVM},
		{Tools: []policy.Tool{{Name: "install"}}},
	} {
		if CheckForContainer(p) == nil {
			t.Errorf("%+v passes", p)
		}
	}
	if err := CheckForContainer(policy.Policy{Network: policy.Network{HostPorts: []uint16{5432}}}); err != nil {
		t.Error(err)
	}
}
