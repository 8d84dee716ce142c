package bench

import (
	"fmt"
	"strings"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/e2e/traffic"
)

// recording times whole jobs with both recorders, and with neither: --trace is off and /dev/fuse is closed.
func (l *lab) recording() {
	for _, job := range []fetch{l.goBuild(), l.npmCI("recorded-npm.test")} {
		l.compareRecording(job)
	}
	bare := l.withoutFUSE(func() *traffic.Client { return l.startIn(l.Workspace, l.Command(traffic.Program)) })
	defer bare.Finish()
	compare("start and end of `true`, ms",
		subject{"recording attempts on files", goal{}, timeOf(l.direct, "postern", "run", "--", "true")},
		subject{"no recorder", goal{}, timeOf(bare, "postern", "run", "--", "true")})
}

// goBuild has small packages, which is the worst case: each is one start of the compiler, with little to do.
func (l *lab) goBuild() fetch {
	const packages, functions = 40, 50
	project := map[string]string{"go.mod": "module example.test/built\n\ngo 1.24\n"}
	for i := range packages {
		var source strings.Builder
		fmt.Fprintf(&source, "package part%d\n", i)
		for j := range functions {
			fmt.Fprintf(&source, "func Sum%d(values []int) (sum int) { for _, value := range values { sum += value * %[1]d }; return sum }\n", j)
		}
		project[fmt.Sprintf("part%d/part.go", i)] = source.String()
	}
	return fetch{
		work: "`go build` of 40 packages", host: "go-build.test", project: project,
		script: `export GOCACHE="$PWD/cache" GOTOOLCHAIN=local
			exec ` + testnet.GoRoot() + `/bin/go build -buildvcs=false ./...`,
		results: "cache/README", count: 1,
		made: []string{"cache"},
	}
}

func (l *lab) compareRecording(f fetch) {
	dir, remove := l.projectInMemory(f)
	defer remove()
	start := func(trace string) *traffic.Client {
		return l.startIn(dir, traffic.Boxed(l.Net, "--read", testnet.GoRoot(), "--allow", f.host, trace))
	}
	recorded := start("--trace")
	defer recorded.Finish()
	bare := l.withoutFUSE(func() *traffic.Client { return start("--trace=false") })
	defer bare.Finish()
	compare(f.work+", ms",
		subject{"with `--trace`", goal{}, l.timeFetch(recorded, f)},
		subject{"no recorder", ratioAtMost(1.05), l.timeFetch(bare, f)})
}

// withoutFUSE starts a client that cannot open /dev/fuse.
func (l *lab) withoutFUSE(start func() *traffic.Client) *traffic.Client {
	l.WithoutFUSE()
	defer l.WithFUSE()
	return start()
}
