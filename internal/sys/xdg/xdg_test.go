package xdg

import "testing"

func TestFindIgnoresRelativePaths(t *testing.T) {
	t.Setenv("HOME", "/home/u/")
	t.Setenv("XDG_CONFIG_HOME", "/config")
	t.Setenv("XDG_STATE_HOME", "relative")
	t.Setenv("XDG_CACHE_HOME", "")
	want := Dirs{Home: "/home/u", Config: "/config/postern", State: "/home/u/.local/state/postern", Cache: "/home/u/.cache/postern"}
	if got, err := Find(); err != nil || got != want {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
	t.Setenv("HOME", "relative")
	if got, err := Find(); err == nil {
		t.Errorf("a relative home gave %+v", got)
	}
}
