package daily

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// newRepository makes the workspace a repository with one commit, a submodule and a linked worktree.
func newRepository(t *testing.T) *testnet.Net {
	n := testnet.New(t)
	n.Write("~/dotfiles/gitconfig", "[user]\nname = Ada \\\"L\\\" King\nemail = ada@example.com\n[init]\ndefaultBranch = main\n[http]\nextraHeader = SECRET\n[core]\nexcludesFile = ~/.ignore\n")
	n.Write("~/.ignore", "*.swp\n")
	n.Shell(`ln -s dotfiles/gitconfig ~/.gitconfig
		git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m lib
		git init -q; mkdir sub; echo top >top; echo inner >sub/inner
		git -c protocol.file.allow=always submodule -q add ~/lib deps/lib
		git add -A; git commit -qm first; git worktree add -q ~/linked`).Want(0)
	return n
}

var checkouts = map[string]string{"top": ".", "subfolder": "sub", "linked worktree": "~/linked", "submodule": "deps/lib"}

func TestGitWorks(t *testing.T) {
	t.Parallel()
	for name, dir := range checkouts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newRepository(t)
			const listing = "find ~/project/.git ~/linked -name commondir -o -name config.worktree -o -name 'postern*' | sort"
			before := n.Shell(listing).Want(0).Stdout
			cmd := n.BoxedCommand(`git status --short | grep . && exit 1
				echo new >new; touch x.swp; git add -A; git commit -qm boxed; git branch topic; git switch -q topic
				echo more >>new; git stash -q; git stash pop -q; git commit -qam more; git gc -q; git config --list`)
			cmd.Dir = n.Path(dir)
			n.Run(cmd).Want(0).Without("SECRET", "warning", "error")
			n.Shell("cd "+dir+"; git status --short --ignore-submodules; git log -2 --format='%an <%ae> %s' --name-status topic; git fsck").
				Want(0, `Ada "L" King <ada@example.com> boxed`, "more").Without("swp", "D\t")
			if after := n.Shell(listing).Stdout; after != before {
				t.Errorf("stubs were left behind:\n%s", after)
			}
		})
	}
}

func TestGitCannotBeTurnedOnTheHost(t *testing.T) {
	t.Parallel()
	for name, dir := range checkouts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newRepository(t)
			cmd := n.BoxedCommand(`own=$(git rev-parse --absolute-git-dir) common=$(cd $(git rev-parse --git-common-dir); pwd) top=$(git rev-parse --show-toplevel)
				try() { if eval "$1" 2>/dev/null; then echo "ALLOWED $1"; fi; }
				for file in $common/config $common/hooks/pre-commit $own/commondir $own/config.worktree \
					$(find $common -path '*/modules/*' -name config -o -path '*/worktrees/*' -name gitdir) $(find $top -type f -name .git); do
					try "echo x >>$file"; try "rm $file"; try "mv $file $file.old"
				done
				for folder in $common $own $common/hooks $top/.git $common/modules $common/worktrees $top/deps; do
					[ "$folder" = ~/linked/deps ] || try "mv $folder $folder.old"
				done
				try "git config core.fsmonitor x"; try "git remote add other /"; echo tried`)
			cmd.Dir = n.Path(dir)
			n.Run(cmd).Want(0, "tried").Without("ALLOWED")
		})
	}
}

func TestHooksElsewhereAreGuarded(t *testing.T) {
	t.Parallel()
	n := newRepository(t)
	n.Write("tools/hooks/pre-commit", "#!/bin/sh\necho hook ran\n")
	n.Write("scripts/push", "#!/bin/sh\n")
	n.Write("team.gitconfig", "")
	n.Shell("git config core.hooksPath tools/hooks; git config include.path ../team.gitconfig; ln -s ../../scripts/push .git/hooks/pre-push").Want(0)
	n.Boxed(`for attempt in 'touch tools/hooks/post-commit' 'mv tools gone' 'touch scripts/push' 'rm team.gitconfig'; do $attempt && echo ALLOWED; done
		touch tools/other; git commit -q --allow-empty -m x`).Want(0, "hook ran").Without("ALLOWED")

	n.Shell("rm -r .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks").Want(0)
	n.Boxed("! rm .git/hooks && ! touch hooks/x").Want(0)
	n.Shell("rm .git/hooks").Want(0)
	n.Boxed("! sh -c 'mkdir -p .git/hooks && touch .git/hooks/x'").Want(0)
	n.Shell("rm -r tools").Want(0)
	n.Boxed("true").Want(125, "core.hooksPath", "mkdir -p")
}

func TestPlantedPointerGrantsNothing(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Shell("git init -q ~/private; echo SECRET >~/private/.git/description; git init -q ~").Want(0)
	for _, plant := range []string{"echo gitdir: ~/private/.git >.git", "ln -s ~/private/.git .git", "git init -q; echo ~/private/.git >.git/commondir", "true"} {
		n.Shell("rm -rf .git; " + plant).Want(0)
		n.Boxed("cat ~/private/.git/description; ls ~/.git").Without("SECRET", "HEAD")
	}
}

func TestGuardOutlastsOtherRunsAndHostEdits(t *testing.T) {
	t.Parallel()
	n := newRepository(t)
	task := n.Host.Start(n.BoxedCommand(`echo ready; until [ -e go ]; do sleep 0.02; done
		git remote; ! sh -c 'echo x >.git/commondir' && ! sh -c 'echo x >>.git/config'`))
	task.Await("ready")
	dir := n.LastRun().Dir
	n.Boxed("true").Want(0)
	n.Shell("git remote add origin https://git.test/repo; git config merge.ff only; git commit -q --allow-empty -m meanwhile").Want(0)
	testnet.Eventually(t, "the guard", func() bool { return strings.Contains(n.Read(dir+"/run.json"), `"replaced"`) })
	n.Write("go", "")
	task.Wait().Want(0, "origin", ".git/config was replaced while the task ran")
}

func TestGitOverHTTPS(t *testing.T) {
	t.Parallel()
	n := newRepository(t)
	n.Shell("git clone -q --bare . ~/served/repo.git; git -C ~/served/repo.git config http.receivepack true").Want(0)
	n.Web("git.test", n.GitServer("~/served"))
	n.Boxed(`git clone -q https://git.test/repo.git /tmp/clone; cat /tmp/clone/top
		git commit -q --allow-empty -m pushed; git push -q https://git.test/repo.git HEAD:refs/heads/topic`, "--allow", "git.test").Want(0, "top")
	n.Events().WantNoDenial(t)
	n.Shell("git -C ~/served/repo.git log -1 topic").Want(0, "pushed")
}

func TestGitOverSSH(t *testing.T) {
	t.Parallel()
	n := newRepository(t)
	addr := n.NewHost("git.test")
	n.Shell(`mkdir ~/.ssh ~/sshd; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519; ssh-keygen -qt ed25519 -N '' -f ~/sshd/key
		echo "git.test $(cat ~/sshd/key.pub)" >~/.ssh/known_hosts; git clone -q --bare . ~/served/repo.git`).Want(0)
	serveInWorld(t, n, addr+":2222", false, "/usr/sbin/sshd", "-De", "-f", "/dev/null", "-h", n.Path("~/sshd/key"), "-o", "ListenAddress="+addr+":2222",
		"-o", "AuthorizedKeysFile="+n.Path("~/.ssh/id_ed25519.pub"), "-o", "StrictModes=no", "-o", "PidFile=none")
	socket := n.Path("~/agent")
	n.Host.Start(n.Command("ssh-agent", "-D", "-a", socket)).Await("SSH_AUTH_SOCK")
	n.Env = append(n.Env, "SSH_AUTH_SOCK="+socket)
	n.Shell("ssh-add -q ~/.ssh/id_ed25519").Want(0)
	// ssh checks the owner of each file that its system config includes.
	include := n.Mkdir("~/include")
	testnet.Must(t, os.WriteFile(include+"/site.conf", []byte("Host git.test\n  Port 2222\n  HostKeyAlias git.test\n"), 0o644))
	run := func(flags string) testnet.Result {
		cmd := n.Command("unshare", "-m", "sh", "-ec", fmt.Sprintf(`mount --bind %s /etc/ssh/ssh_config.d
			setpriv --reuid tester --regid tester --clear-groups postern run --allow git.test:2222 %s -- sh -ec '
				echo "ssh: $(ls ~/.ssh)"; ! touch ~/.ssh/known_hosts; git clone -q git.test:$HOME/served/repo.git /tmp/clone; cat /tmp/clone/top'`, include, flags))
		cmd.SysProcAttr.Credential = nil
		return n.Run(cmd)
	}
	run("").Want(128, "ssh: known_hosts\n", "Permission denied (publickey")
	n.Postern("status").Want(0).Without("ssh agent")
	run("--ssh-agent").Want(0, "ssh: known_hosts\ntop")
	n.Events().WantNoDenial(t)
	n.Postern("status").Want(0, "ssh agent", "can sign with every key")
}

// In a mount namespace of its own, a task can rename what is a mount point only in the box's.
func TestReplacementFromANestedBoxIsSetAside(t *testing.T) {
	t.Parallel()
	const config, hook = `printf '[core]\nfsmonitor = touch ~/ran\n' >`, `printf '#!/bin/sh\ntouch ~/ran\n' | install /dev/stdin `
	for name, c := range map[string]struct{ prepare, moves string }{
		"config":    {config + "new", "new .git/config"},
		"hooks":     {"mkdir new; " + hook + "new/post-commit", ".git/hooks old new .git/hooks"},
		"commondir": {"cp -r .git other; " + config + "other/config; echo ../other >new", "new .git/commondir"},
		".git":      {"cp -r .git new; " + config + "new/config", ".git old new .git"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newRepository(t)
			before := n.Read(".git/config")
			n.Write("move.py", `import os, sys
def at(path): return (path[5:], 4) if path.startswith(".git/") else (path, 3)
def move(old, new):
    (old, source), (new, target) = at(old), at(new)
    os.rename(old, new, src_dir_fd=source, dst_dir_fd=target)
for old, new in zip(sys.argv[1::2], sys.argv[2::2]): move(old, new)`)
			// A rename stays within one mount, so what goes into .git is staged there.
			moves := c.moves
			if name != ".git" {
				c.prepare, moves = c.prepare+"; mv new .git/", strings.NewReplacer("new", ".git/new", "old", ".git/old").Replace(moves)
			}
			n.Boxed(c.prepare+`; bwrap --unshare-user --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
				/usr/bin/python3 - `+moves+` <move.py 3<. 4<.git; sleep 100`, "--quiet").Want(125, "could make git run a program", name+".suspect-")
			n.Shell("git status; git commit --allow-empty -m later; true")
			if _, err := os.Stat(n.Path("~/ran")); err == nil || name != ".git" && n.Read(".git/config") != before {
				t.Error("the task's replacement is still in force")
			}
		})
	}
}

func TestOtherRepositoriesAreGuarded(t *testing.T) {
	t.Parallel()
	n := newRepository(t)
	n.Shell("git clone -q ~/lib embedded; git submodule -q add ~/lib embedded; git init -q --bare ~/remote.git; git init -q ~/many/one").Want(0)
	n.Boxed(`for dir in embedded/.git ~/remote.git ~/many/one/.git; do touch $dir/hooks/x && echo ALLOWED; touch $dir/config && echo ALLOWED; done
		git push -q ~/remote.git main`, "--write", "~/remote.git,~/many").Want(0).Without("ALLOWED")

	n.Shell("git init -q --separate-git-dir ~/apart.git ~/apart; cd ~/apart; postern run true").Want(0, "git will not work here", "--write")
}

func TestSecretsStayHidden(t *testing.T) {
	t.Parallel()
	n := newRepository(t)
	n.Shell("echo x >.env.production; git add -A; git commit -qm public; echo SECRET | tee .env a.pem >/dev/null; postern init; postern trust").Want(0, "hide        .env\n").Without("production")
	n.Shell("cd sub; postern run cat ../.env").Want(0, "only `hide` applies").Without("SECRET")
	n.Shell("postern run true; postern suggest >postern.yaml; postern trust; postern run --hide '*.pem,other' cat .env a.pem").Want(0).Without("SECRET")
	n.Boxed("mv postern.yaml postern.yml").Want(0)
	n.Boxed("cat .env").Want(125, "is gone", "--forget")
	n.Shell("postern trust --forget; postern run true").Want(125, "Rename it to postern.yaml")
	n.Shell("rm postern.yml; postern run true").Want(0)
}
