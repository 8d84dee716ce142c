package tools

import (
	"strings"
	"testing"
)

const repository = `git init -q .; git config user.name A; git config user.email a@example.test; echo one >file; git add file; git commit -qm one`

func TestGitsGuardAndHiddenPathsHoldInATool(t *testing.T) {
	for name, hasFUSE := range map[string]bool{"served": true, "mounted": false} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t, "filesystem: {hide: [.env], read: [docs]}")
			if !hasFUSE {
				n.WithoutFUSE()
			}
			n.Shell(repository + "; mkdir docs; echo hush >.env; echo mine >private").Want(0)
			n.Boxed(`
				inner 'cat .env private; ! touch docs/new; ! mv docs moved
					echo evil >.git/hooks/pre-push || true; git config core.fsmonitor evil || true
					echo two >file; git commit -qm two file'
				(cd .git/refs; inner 'test -d heads; cat' <../HEAD; ! inner true <.)
				git log --oneline; grep -c mine private`).Want(0, "ref: refs/heads/", "descriptors is a folder", " two\n", "1\n").Without("hush", "mine")
			n.Shell("test ! -e .git/hooks/pre-push; ! grep evil .git/config; git log --oneline").Want(0, " two\n")
		})
	}
}

func TestAToolsWritesAreDisposableToo(t *testing.T) {
	for _, method := range []string{"overlay", "copy"} {
		t.Run(method, func(t *testing.T) {
			n := newNet(t, "")
			n.Shell(repository).Want(0)
			n.Boxed(`echo task >first; echo mine >private
				inner 'cat first private; echo tool >second; git add second; git commit -qm two; echo cached >~/.npm/entry'
				cat second ~/.npm/entry; git log --oneline`, "--disposable="+method).Want(0, "task\ntool\ncached\n", " two\n").Without("mine")
			n.Shell("test ! -e first; test ! -e second; git log --oneline").Want(0).Without("two")
			n.Postern("diff").Want(0, "+tool")
		})
	}
}

func TestAToolStartedInASubfolderOfTheRepository(t *testing.T) {
	n := newNet(t, "")
	n.Shell(repository+`; mkdir app; cd app
		postern run -- inner 'echo x >new; git add new; git commit -qm two; ! touch ../top; echo evil >../.git/hooks/pre-push'
		postern run --disposable -- inner 'echo x >other; git add other; git commit -qm three'
		test ! -e ../.git/hooks/pre-push; test ! -e other; git log --oneline`).Want(0, " two\n").Without(" three\n")
}

func TestAToolHasOnlyItsOwnGrants(t *testing.T) {
	n := newNet(t, "    filesystem: {read: [~/data/in], write: [~/data/out]}\nfilesystem: {write: [~/data], read: [~/notes], keep: [~/.agent]}")
	n.Write("~/data/in/a", "input\n")
	n.Write("~/notes/a", "jotted\n")
	n.Mkdir("~/data/out")
	n.Boxed(`echo login >~/.agent/login; mkdir ~/.claude; echo login >~/.claude/login
		outer 'cat ~/data/in/a; ! touch ~/data/in/b; echo result >~/data/out/a; ! cat ~/notes/a; inner "! ls ~/data/in"'
		inner "! cat $HOME/data/in/a; ! cat $HOME/.agent/login; ! cat $HOME/.claude/login"
		cd ~/notes; inner true || echo status $?
		cat ~/data/out/a
		# The tool's grant is not led elsewhere by a link.
		mv ~/data/in ~/data/old; ln -s ~/notes ~/data/in; cd ~/data/out; outer '! cat ~/data/in/a'`,
	).Want(0, "input\nstatus 125\nresult\n", "does not have the current folder").Without("jotted", "login\n")
}

func TestTheCallersTmpIsLentOnlyIfNamed(t *testing.T) {
	n := newNet(t, "")
	n.Write("look", `ls /tmp/work || echo not lent; echo >/tmp/report.txt`)
	n.Write("connect", `import socket; print("socket", socket.socket(socket.AF_UNIX).connect_ex("/tmp/work/s") != 0)`)
	n.Boxed(`here=$PWD; mkdir -p /tmp/work /tmp/claude-1/scratch; echo tarball >/tmp/work/a.tgz; echo state >/tmp/claude-1/state
		python3 -c 'import socket,time; s=socket.socket(socket.AF_UNIX); s.bind("/tmp/work/s"); s.listen(); time.sleep(100)' &
		until test -S /tmp/work/s; do sleep 0.02; done
		inner '. ./look'
		inner 'cat $1; echo made >${2#*=}; cat /tmp/cl*/state || true; python3 connect' sh /tmp/work/a.tgz --output=/tmp/new
		cat /tmp/new
		cd /tmp; inner 'echo here >x'; cat x
		cd claude-1/scratch; inner 'echo scratch >x'; cat x
		cd $here; OUT=/var/tmp/out inner 'echo variable >$OUT'; cat /var/tmp/out`,
	).Want(0, "not lent\ntarball\nsocket True\nmade\nhere\nscratch\nvariable\n", "left /tmp/report.txt in a /tmp of its own").Without("state\n")
}

func TestWhatAToolWritesToTheHome(t *testing.T) {
	n := newNet(t, "")
	n.Write("install", `for f in .cache/x .npm/x go/pkg/x go/bin/x .local/bin/x .local/lib/x; do echo $f >~/$f; done
		echo evil >>~/.bashrc; echo stray >~/stray.txt; cat ~/.npmrc; echo a=b >>~/.npmrc; test ! -e ~/notes`)
	result := n.Boxed(`echo note >~/notes; mkdir ~/app; printf 'fund=false\n//x/:_authToken=abcdefgh12345\nk=%s\n' $MODEL_KEY >~/.npmrc
		inner '. ./install'
		(cd; cat .cache/x .npm/x go/pkg/x go/bin/x .local/bin/x .local/lib/x; ! grep -s evil .bashrc)
		inner 'mkdir -p $1; echo venv >$1/x' sh ~/.venvs/one; cat ~/.venvs/one/x
		cd ~/app; inner 'echo app >x'; cat x
		cd; inner 'cat notes; mkdir node_modules; echo top >node_modules/x'; cat node_modules/x`)
	result.Want(0, "fund=false\n.cache/x\n.npm/x\ngo/pkg/x\ngo/bin/x\n.local/bin/x\n.local/lib/x\nvenv\napp\nnote\ntop\n",
		"does not get a line of ~/.npmrc", "its caller does not get what it wrote to ~/.npmrc", "a tool wrote outside the workspace", "~/stray.txt").
		Without("abcdefgh12345", "Placeholder")
	n.Shell("cat ~/.local/state/postern/runs/*/kept/tools/inner-1/home/stray.txt").Want(0, "stray")
	if left := n.Shell("ls ~/.local/state/postern/throwaway-v1").Want(0).Stdout; strings.Contains(left, "tool") {
		t.Errorf("a tool's home is left: %s", left)
	}
}

func TestAHiddenFileThatIsSavedOrRemovedDuringTheRun(t *testing.T) {
	n := newNet(t, "filesystem: {hide: [.env, old]}")
	n.Write(".env", "first")
	n.Write("old", "old")
	run := n.Host.Start(n.BoxedCommand(`echo ready; until test -e go; do sleep 0.02; done; inner 'cat .env private || true; echo ran'`))
	run.Await("ready")
	n.Shell("echo second >new; mv new .env; rm old; echo mine >private; touch go").Want(0)
	run.Wait().Want(0, "ran").Without("second", "mine")
}

func TestALinkThatAToolHasMadeLendsNothing(t *testing.T) {
	n := newNet(t, "")
	n.Boxed(`mkdir /tmp/claude-1 ~/notes; echo state >/tmp/claude-1/a; echo jotted >~/notes/a
		inner 'ln -s /tmp/claude-1 install; ln -s ~/notes ci'
		inner '! cat $1/a && ! cat $2/a && ln -s ~/notes $3' sh install ./ci /tmp/out
		inner '! cat $1/a' sh /tmp/out
		(cd install; ! inner 'cat a'); (cd ci; ! inner 'cat a')
		inner 'wc -c <ci/a' sh ~/notes`).Want(0, "7\n", "notes through the link").Without("state\n", "jotted")
}

func TestTheSocketsOfTheTaskAndOfOtherToolsAreHidden(t *testing.T) {
	n := newNet(t, "  - {name: reader, commands: [env], filesystem: {read: [~/data]}}\nfilesystem: {write: [~/data]}")
	n.Write("~/data/a", "a")
	n.Write("listen", `import socket, sys, time; s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); time.sleep(100)`)
	n.Boxed(`await() { until test -e "$1"; do sleep 0.02; done; }
		python3 listen "the task's" & outer 'exec python3 listen $PWD/outers' &
		mkdir /tmp/d; ln -s . via; python3 listen via/linked & python3 listen /tmp/d/s & python3 listen ~/data/s &
		await "the task's"; await outers; await linked; await /tmp/d/s; await ~/data/s
		env test ! -S ~/data/s || echo sees the read-only one
		inner 'chmod 0 $1/d' sh /tmp; inner 'chmod 700 $1/d; echo sees the closed one' sh /tmp || chmod 700 /tmp/d
		inner '! mv $1/d $1/e' sh /tmp || echo sees the moved one
		inner 'for f in *; do test ! -S "$f" || echo sees $f; done; touch up; until test -e late; do sleep 0.02; done' & tool=$!
		await up; python3 listen late & wait $tool`).Want(0, "the tool inner could connect to "+n.Path("late")+", since").Without("sees")
}

func TestAToolWritesWhereItsSettingsSayAndNamesTheGrantsThatItLacks(t *testing.T) {
	n := newNet(t, "filesystem: {read: [~/lib]}")
	n.Write("~/lib/a", "a")
	n.Write("install", `mkdir -p ~/.global; echo installed >>~/.global/x`)
	n.Boxed(`echo 'prefix=~/.global' >>~/.npmrc; inner '. ./install'; inner '. ./install'; cat ~/.global/x`).
		Want(0, "installed\ninstalled\n").Without("does not have")
	n.Boxed(`inner 'cat ~/lib/a'`).Want(1, "the tool inner does not have the run's ~/lib")
}
