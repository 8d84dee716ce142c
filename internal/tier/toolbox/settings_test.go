package toolbox

import (
	"slices"
	"testing"
)

func TestFoldersInSettings(t *testing.T) {
	const settings = `prefix=~/.npm-global
cache = ${HOME}/cache
GOBIN=/h/go bin
target-dir = "/tmp/target"
cacheFolder: /h/berry
global-folder "/h/yarn"
root = "relative"
	signingkey = ~/.ssh/key
# prefix=/h/old
`
	want := []string{"/h/.npm-global", "/h/cache", "/h/go bin", "/tmp/target", "/h/berry", "/h/yarn"}
	if got := foldersIn([]byte(settings), "/h"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
