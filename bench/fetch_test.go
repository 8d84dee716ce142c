package bench

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/e2e/traffic"
)

// fetch is a real tool's download from one server.
type fetch struct {
	work, host string
	// project holds the files that the tool starts from, by name.
	project map[string]string
	// script does the work in the project's folder.
	script string
	// results matches what the script leaves there, which must be this many paths.
	results string
	count   int
	// made are the folders to remove after each time, so that the next starts cold.
	made []string
}

func (l *lab) npmInstall() { l.compareFetch(l.npmCI("npm.test")) }

func (l *lab) npmCI(host string) fetch {
	const packages = 200
	registry, project := npmRegistry(l.tb, host, packages)
	l.serve(host, registry)
	return fetch{
		work: "`npm ci` of 200 packages", host: host, project: project,
		// Node has roots of its own. It keeps npm's compiled code in TMPDIR.
		script: `export NODE_EXTRA_CA_CERTS="${NODE_EXTRA_CA_CERTS:-` + testnet.CAFile + `}" TMPDIR="$PWD"
			exec npm ci --registry https://` + host + ` --cache cache --no-audit --no-fund --no-update-notifier`,
		results: "node_modules/*/package.json", count: packages,
		made: []string{"node_modules", "cache"},
	}
}

func (l *lab) goModDownload() {
	const host, modules = "modules.test", 50
	proxy, project := moduleProxy(l.tb, modules)
	l.serve(host, proxy)
	l.compareFetch(fetch{
		work: "`go mod download` of 50 modules", host: host, project: project,
		script: `export GOPROXY=https://` + host + ` GOSUMDB=off GOTOOLCHAIN=local GOMODCACHE="$PWD/cache"
			exec ` + testnet.GoRoot() + `/bin/go mod download`,
		results: "cache/code.test/*/go.mod", count: modules,
		made: []string{"cache"},
	})
}

func (l *lab) gitClone() {
	const host, files, fileSize = "git.test", 3000, 8 << 10
	l.makeRepository("~/served/project", files, fileSize)
	l.serve(host, l.GitServer("~/served"))
	l.compareFetch(fetch{
		work: "`git clone` of 3,000 files", host: host,
		script:  "exec git clone -q https://" + host + "/project/.git clone",
		results: "clone/folder*/file*", count: files,
		made: []string{"clone"},
	})
}

// compareFetch times the work through a tunnel, through inspection and directly. The
// boxes are already running. The project is in memory, so that no disk hides the network's cost.
func (l *lab) compareFetch(f fetch) {
	dir, remove := l.projectInMemory(f)
	defer remove()
	showGo := []string{"--read", testnet.GoRoot()}
	tunnelled := l.startIn(dir, traffic.Boxed(l.Net, slices.Concat(showGo, []string{"--allow", f.host})...))
	defer tunnelled.Finish()
	inspected := l.startIn(dir, traffic.Boxed(l.Net, slices.Concat(showGo, l.inspecting(f.host))...))
	defer inspected.Finish()
	direct := l.startIn(dir, l.Command(traffic.Program))
	defer direct.Finish()

	all := takeTurns(
		subject{"Postern", goal{}, l.timeFetch(tunnelled, f)},
		subject{"Postern", goal{}, l.timeFetch(inspected, f)},
		subject{"direct", goal{}, l.timeFetch(direct, f)})
	baseline := all[2]
	baseline.goal = ratioAtMost(1.05)
	printRows(os.Stdout, f.work+", tunnelled, ms", all[0], baseline)
	baseline.goal = ratioAtMost(1.15)
	printRows(os.Stdout, f.work+", inspected, ms", all[1], baseline)
}

func (l *lab) projectInMemory(f fetch) (dir string, remove func()) {
	dir = l.Mkdir("~/" + f.host)
	testnet.Must(l.tb, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"))
	testnet.Must(l.tb, os.Chown(dir, testnet.UID, testnet.GID))
	for name, content := range f.project {
		l.Write(filepath.Join(dir, name), content)
	}
	return dir, func() { testnet.Must(l.tb, unix.Unmount(dir, unix.MNT_DETACH)) }
}

// timeFetch measures the script alone, in milliseconds, and then checks that it did the work.
func (l *lab) timeFetch(client *traffic.Client, f fetch) func() float64 {
	dir := client.Cmd.Dir
	return func() float64 {
		outcome := client.Do(traffic.Job{Kind: traffic.Execute, Command: []string{"sh", "-ec", f.script}, Count: 1})
		results, err := filepath.Glob(filepath.Join(dir, f.results))
		testnet.Must(l.tb, err)
		if len(results) != f.count {
			l.tb.Fatalf("%s left %d of %s, want %d", f.work, len(results), f.results, f.count)
		}
		for _, name := range f.made {
			testnet.Must(l.tb, os.RemoveAll(filepath.Join(dir, name)))
		}
		return milliseconds(outcome.Elapsed)
	}
}
