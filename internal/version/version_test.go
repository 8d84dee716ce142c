package version

import "testing"

func TestChoose(t *testing.T) {
	for _, c := range []struct{ release, stamped, want string }{
		{"v1.2.3", "v0.0.1", "1.2.3"},
		{"1.2.3", "(devel)", "1.2.3"},
		{"", "v1.2.3", "1.2.3"},
		{"", "v0.0.0-20260102030405-8d91be1aaaaa+dirty", "0.0.0-20260102030405-8d91be1aaaaa+dirty"},
		{"", "(devel)", "devel"},
		{"", "", "devel"},
	} {
		if got := choose(c.release, c.stamped); got != c.want {
			t.Errorf("choose(%q, %q) = %q, want %q", c.release, c.stamped, got, c.want)
		}
	}
}
