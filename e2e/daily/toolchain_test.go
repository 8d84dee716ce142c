package daily

import (
	"os"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// Each toolchain is laid out as its installer does it, and fails unless it finds its other parts.
func TestToolchainsInTheHome(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	for path, content := range map[string]string{
		"~/.nvm/versions/node/v22.1.0/lib/node_modules/npm/bin/npm-cli.js": "#!/usr/bin/env node\nconsole.log(require('../lib/name'))",
		"~/.nvm/versions/node/v22.1.0/lib/node_modules/npm/lib/name.js":    "module.exports = 'nvm runs'",
		"~/.pyenv/shims/pytool":                      "#!/bin/sh\nexec ~/.pyenv/libexec/pyenv pytool",
		"~/.pyenv/libexec/pyenv":                     "#!/bin/sh\nexec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/$1",
		"~/.pyenv/version":                           "3.13.0",
		"~/.pyenv/versions/3.13.0/bin/pytool":        "#!/bin/sh\necho pyenv runs",
		"~/.cargo/bin/rustup":                        "#!/bin/sh\nexec ~/.rustup/toolchains/$(cat ~/.rustup/settings.toml)/bin/cargo",
		"~/.rustup/settings.toml":                    "stable",
		"~/.rustup/toolchains/stable/bin/cargo":      "#!/bin/sh\ntouch ~/.cargo/.package-cache ~/.cargo/registry/x && echo rustup runs",
		"~/dotfiles/scripts/mine":                    "#!/bin/sh\necho dotfile runs",
		"~/dotfiles/more/linked":                     "#!/bin/sh\necho linked folder runs",
		"~/.local/share/pipx/venvs/tool/bin/piptool": "#!/bin/sh\ncat ~/.local/share/pipx/venvs/tool/lib/text",
		"~/.local/share/pipx/venvs/tool/lib/text":    "pipx runs\n",
		"~/.nvm/versions/node/v22.1.0/etc/npmrc":     "SECRET",
		"~/.pyenv/versions/3.13.0/pip.conf":          "SECRET",
		"~/.local/share/keyrings/login":              "SECRET",
		"~/.cargo/credentials.toml":                  "SECRET",
		"~/go/conf/prod.key":                         "SECRET",
		"~/.npmrc":                                   "SECRET",
		"~/dotfiles/netrc":                           "SECRET",
		"~/go/pkg/mod/private.test/code.go":          "SECRET",
		"~/go/bin/gotool":                            "#!/bin/sh\necho go tool runs",
	} {
		n.Write(path, content)
	}
	n.Shell(`cd; mkdir .nvm/versions/node/v22.1.0/bin .local/bin; ln -s ../lib/node_modules/npm/bin/npm-cli.js .nvm/versions/node/v22.1.0/bin/npm
		ln -s rustup .cargo/bin/cargo; ln -s ~/dotfiles/scripts/mine ~/.local/share/pipx/venvs/tool/bin/piptool .local/bin; ln -s dotfiles/more bin
		mkdir project/bin; ln -s ~/dotfiles/netrc project/bin/planted; chmod +x dotfiles/netrc`).Want(0)
	path := "~/.nvm/versions/node/v22.1.0/bin:~/.pyenv/shims:~/.cargo/bin:~/.local/bin:~/bin:~/go/bin:~/project/bin:~:/usr/bin:/bin"
	n.Env = append(n.Env, "PATH="+strings.ReplaceAll(path, "~", n.Home))
	n.Boxed("npm; pytool; cargo; mine; linked; piptool; gotool; grep -Rs SECRET ~ || true; ! touch ~/.cargo/bin/x ~/.local/bin/x ~/bin/x").
		Want(0, "nvm runs\npyenv runs\nrustup runs\ndotfile runs\nlinked folder runs\npipx runs\ngo tool runs\n").Without("SECRET")
}

func TestGoInTheHome(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	goRoot := n.Mkdir("~/sdk/go1")
	cmd := n.Command("unshare", "-m", "sh", "-ec", "mount --bind "+testnet.GoRoot()+" "+goRoot+`
		PATH=`+goRoot+`/bin:$PATH setpriv --reuid tester --regid tester --clear-groups postern run -- sh -ec 'go build -o /dev/null errors; go env GOROOT'`)
	cmd.SysProcAttr.Credential = nil
	n.Run(cmd).Want(0, goRoot)
}

func TestCachesArePerProject(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("~/.cache/tool/entry", "the host's")
	n.Boxed("test ! -e ~/.cache/tool; mkdir ~/.cache/tool; echo warm >~/.cache/tool/entry; echo warm >~/.npm/entry; touch ~/.bashrc").Want(0)
	n.Boxed("cat ~/.cache/tool/entry ~/.npm/entry; test ! -e ~/.bashrc").Want(0, "warm\nwarm")
	other := n.BoxedCommand("test ! -e ~/.cache/tool")
	other.Dir = n.Mkdir("~/other/project")
	n.Run(other).Want(0)
	if _, err := os.Stat(n.Path("~/.npm")); err == nil || n.Read("~/.cache/tool/entry") != "the host's" {
		t.Error("the task changed the host's own cache")
	}
}
