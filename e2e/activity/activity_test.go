package activity

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/record"
)

func newNet(t *testing.T) *testnet.Net {
	t.Parallel()
	return testnet.New(t)
}

func activityOf(t *testing.T, n *testnet.Net) (lines []record.Activity) {
	for a, err := range record.Activities(n.LastRun().Dir) {
		testnet.Must(t, err)
		lines = append(lines, a)
	}
	return lines
}

// attemptsOf words each line about a file as "PROGRAM PATH TARGET [expected]".
func attemptsOf(t *testing.T, n *testnet.Net) (attempts []string) {
	for _, a := range activityOf(t, n) {
		if a.Kind != record.FileActivity {
			continue
		}
		text := fmt.Sprint(filepath.Base(a.Process.Exe), " ", strings.TrimPrefix(a.Path, n.Workspace+"/"), " ", a.Target)
		if a.Expected {
			text += " expected"
		}
		if !slices.Contains(attempts, text) {
			attempts = append(attempts, text)
		}
	}
	return attempts
}

// storyOf returns the rows under "What ran" in the report, without their times.
func storyOf(n *testnet.Net) string {
	var rows []string
	for row := range strings.Lines(n.Postern("report").Want(0).Stdout) {
		if indent, rest, isStep := strings.Cut(row, "* "); isStep && strings.TrimSpace(indent) == "" {
			_, text, _ := strings.Cut(rest, "s ")
			rows = append(rows, indent+text)
		}
	}
	return strings.Join(rows, "")
}

func TestStoryGoesThroughAToolInOrder(t *testing.T) {
	n := newNet(t)
	n.Web("good.test", nil)
	n.Web("registry.test", nil)
	n.Policy(`network: {allow: [good.test, registry.test]}
filesystem: {hide: [.env]}
tools: [{name: install, commands: [make install], network: {allow: [registry.test]}}]`)
	n.Write(".env", "KEY=value")
	n.Write("Makefile", "install:\n\t@curl -s https://registry.test\n\t@cd dep; ./script\n")
	n.Write("dep/script", "#!/bin/sh\ncat ~/.aws/credentials\ncat <../.env\ndig +short good.test\n")
	n.Write("agent", "#!/bin/sh\ncurl -s https://good.test\nmake install\ncurl -s https://good.test\n")
	n.Postern("run", "--disposable", "./agent").Want(0)
	want := strings.ReplaceAll(`ran './agent'
  ran 'curl -s https://good.test'
    reached 'good.test:443'
  ran 'make install' in the tool 'install'
    ran 'curl -s https://registry.test'
      reached 'registry.test:443'
    ran '/bin/sh -c "cd dep; ./script"'
      ran './script' in 'dep'
        ran 'cat HOME/.aws/credentials'
          **looked for the credential file** '~/.aws/credentials'
        **looked for the hidden path** '.env'
        ran 'cat'
        ran 'dig +short good.test'
          **was refused** a lookup of 'good.test': no rule allows that host
  ran 'curl -s https://good.test'
    reached 'good.test:443'
`, "'", "`")
	want = strings.NewReplacer(`"`, "'", "HOME", n.Home).Replace(want)
	if got := storyOf(n); got != want {
		t.Errorf("the story is\n%s\nwant\n%s", got, want)
	}
	n.Postern("report").Want(0, "**1 attempt on a credential file.**", "| Project | `"+n.Workspace, "| Tier | box", "| `install` | `registry.test:443` | 1 |")

	testnet.Must(t, os.Truncate(filepath.Join(n.LastRun().Dir, record.ActivityFile), 0))
	n.Postern("log", "--activity").Want(2, "have changed since it finished")
	n.Postern("verify").Want(1, record.ActivityFile)
	n.Postern("report").Want(0, "This record is not intact")
}

func TestAttemptsOnFilesNeedNoTrace(t *testing.T) {
	n := newNet(t)
	n.Write("private/notes", "mine")
	n.Boxed(`! cat ~/.ssh/id_rsa ~/.ssh/id_rsa.pub ~/.bashrc ~/.cargo/credentials.toml ~/.config/gh/hosts.yml private/notes
		! ls ~/.aws; ls private
		npm config get registry; head ~/.npmrc || true`, "--hide", "private").Want(0).Without("mine")
	want := []string{
		"cat ~/.ssh/id_rsa credential", "cat ~/.cargo/credentials.toml credential", "cat ~/.config/gh/hosts.yml credential",
		"cat private/notes hidden", "ls ~/.aws credential_folder", "ls private hidden",
		"node ~/.npmrc credential expected", "head ~/.npmrc credential",
	}
	if got := attemptsOf(t, n); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	n.Postern("log", "--activity").Want(0, "programs: not recorded: --trace records them").Without(" exec ")
}

func TestEverydayWorkDoesNotEndTheWatch(t *testing.T) {
	n := newNet(t)
	n.Policy("tools: [{name: system, commands: [uname]}]")
	n.Write("~/.ssh/known_hosts", "")
	n.Mkdir("~/.cargo")
	n.Write("openat2.py", `import ctypes, os
ctypes.CDLL(None).syscall(437, -100, os.path.expanduser("~/.netrc").encode(), bytes(24), 24)`)
	n.Boxed(`ls -A ~; mkdir -p ~/.config/app ~/.ssh ~/.cargo; echo on >~/.config/app/settings; uname; python3 openat2.py
		! cat ~/.config/gh/hosts.yml ~/.ssh/id_ed25519 ~/.cargo/credentials.toml ~/.npmrc ~/.netrc
		rm -r ~/.config ~/.cargo; test ! -e ~/.config`, "--disposable").Want(0, "\n.config\n").Without("warning")
	got := attemptsOf(t, n)
	for _, path := range []string{".config/gh/hosts.yml", ".ssh/id_ed25519", ".cargo/credentials.toml", ".npmrc", ".netrc"} {
		if !slices.Contains(got, "cat ~/"+path+" credential") {
			t.Errorf("no attempt on %s in %q", path, got)
		}
	}
}

func TestProcessesOfExecAreRecorded(t *testing.T) {
	n := newNet(t)
	live := n.Host.Start(n.BoxedCommand("echo ready; sleep 600", "--trace"))
	live.Await("ready")
	n.Postern("exec", "--", "sh", "-c", "cat ~/.netrc; exit 3").Want(3)
	n.Postern("stop").Want(0)
	live.Wait()
	want := fmt.Sprintf("\nran `sh -c 'cat ~/.netrc; exit 3'`\n  ran `cat %s/.netrc`\n    **looked for the credential file** `~/.netrc`\n", n.Home)
	if got := storyOf(n); !strings.HasSuffix(got, want) {
		t.Errorf("the story is\n%s\nwant it to end with%s", got, want)
	}
}

// A thread that is killed while it waits for the home's file system must not keep that alive. The moment is too short to hit in a test.
func TestTheHomesDeviceIsKeptApart(t *testing.T) {
	n := newNet(t)
	live := n.Host.Start(n.BoxedCommand("echo ready; sleep 600", "--trace"))
	live.Await("ready")
	entries, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/fd/*", live.Cmd.Process.Pid))
	testnet.Must(t, err)
	holders := slices.DeleteFunc(entries, func(entry string) bool {
		target, _ := os.Readlink(entry) // it may have been closed since
		return target != "/dev/fuse"
	})
	if len(holders) != 1 {
		t.Errorf("one thread should hold the device: %q", holders)
	}
	testnet.Must(t, live.Cmd.Process.Kill())
	live.Wait()
}

func TestSecretsStayOutOfArguments(t *testing.T) {
	n := newNet(t)
	n.Env = append(n.Env, "DB_PASSWORD=swordfish")
	n.Policy("tools: [{name: print, commands: [printf]}]")
	n.Write("task", `#!/bin/sh
/bin/echo $DB_PASSWORD
env printf %s $DB_PASSWORD
/bin/echo -H 'Authorization: Bearer k8Hq2LmZp4Xw9Rt7Vb3N' https://me:hunter22@good.test/path?key=abracadabra --password opensesame
`)
	n.Postern("run", "--trace", "--env", "DB_PASSWORD", "./task").Want(0, "swordfish\nswordfish")
	n.Shell("cat "+n.LastRun().Dir+"/*.json*").Want(0, "good.test/path?[removed]", `"tool":"print"`).
		Without("swordfish", "k8Hq2LmZ", "hunter22", "abracadabra", "opensesame")
}

func TestCountsAreExactUnderAFlood(t *testing.T) {
	n := newNet(t)
	const workers, programsEach, lookupsEach = 4, 100, 500
	n.Write("flood", fmt.Sprintf(`#!/bin/bash
for ((w = 0; w < %d; w++)); do (
	for ((i = 0; i < %d; i++)); do /bin/true; done
	for ((i = 0; i < %d; i++)); do [ -e ~/.aws/credentials ]; done
) & done
wait`, workers, programsEach, lookupsEach))
	n.Postern("run", "--trace", "./flood").Want(0)
	counts := make(map[record.ActivityKind]uint64)
	lines := activityOf(t, n)
	for _, a := range lines {
		counts[a.Kind] += a.Count
	}
	if counts[record.ExecActivity] != 1+workers*programsEach || counts[record.FileActivity] != workers*lookupsEach || len(lines) > workers*programsEach {
		t.Errorf("%d lines count %v", len(lines), counts)
	}
}

// The recorder makes the home an overlay, and answers for the names of credentials in it.
func TestHomeBehavesAsWithoutTheRecorder(t *testing.T) {
	n := newNet(t)
	const script = `cd; set +e; exec 2>&1
		cat .npmrc; echo one >>.npmrc; cat .npmrc; rm .npmrc; cat .npmrc; echo two >new; mv new .npmrc; cat .npmrc
		ls .ssh; mkdir -m 700 .ssh; echo key >.ssh/id_rsa; mv .ssh .gnupg; cat .gnupg/id_rsa; ls .ssh
		test -e .config/gh/hosts.yml; mkdir -p .config/gh; ln .npmrc .config/gh/hosts.yml; cat .config/gh/hosts.yml
		test -e .netrc; ln -s .npmrc .netrc; cat .netrc; test -e .pgpass; mkfifo .pgpass; test -p .pgpass && echo fifo
		echo x >.kube/config; touch .pypirc; git config --global credential.helper store
		printf 'protocol=https\nhost=a.test\nusername=u\npassword=p\n' | git credential approve; cat .git-credentials
		test -e .cargo/credentials.toml; echo token >.cargo/credentials.toml; rm -r .gnupg .config/gh; sync .npmrc
		find . -path ./project -prune -o -printf '%p %y %m\n' | sort`
	recorded := n.Boxed(script).Want(0).Stdout
	if plain := n.Boxed(script, "--trace=false").Want(0).Stdout; plain != recorded {
		t.Errorf("with the recorder:\n%s\nwithout:\n%s", recorded, plain)
	}
}

func TestTraceFalseLeavesAPlainHome(t *testing.T) {
	n := newNet(t)
	n.Boxed("postern run --disposable=overlay true; ! cat ~/.netrc", "--trace=false").Want(0)
	n.Postern("report").Want(0, "Attempts on files were not recorded: `the run has --trace=false`").Without("~/.netrc`")
}

func TestAnUnavailableRecorderIsNamed(t *testing.T) {
	n := newNet(t)
	const nested = `postern run --trace --disposable true; postern status; postern report`
	n.Boxed(nested, "--trace").Want(0, "the home of a box is unless its run has --trace=false",
		"warning: programs are not recorded: Linux gave no seccomp listener", "run it with --trace=false", "Programs were not recorded: `Linux gave no")
	n.WithoutFUSE()
	n.Boxed("cat ~/.netrc || true").Want(0)
	n.Postern("status").Want(0, "not recorded: /dev/fuse cannot be opened", "not recorded: --trace records them")
	n.Postern("report").Want(0, "Attempts on files were not recorded: `/dev/fuse cannot be opened", "Programs were not recorded")
}
