package bench

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/e2e/traffic"
)

const (
	megabyte = 1e6
	workers  = 8
)

var bulkJob = traffic.Job{Kind: traffic.Bulk, Target: traffic.OriginTLS}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func (l *lab) start() {
	const bareBwrap = "bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc true"
	subjects := []subject{
		{"Postern", goal{}, timeOf(l.direct, "postern", "run", "--", "true")},
		{"bare bwrap", ratioAtMost(6), timeOf(l.direct, strings.Fields(bareBwrap)...)},
	}
	if *peersDir != "" {
		subjects = append(subjects, subject{"sandbox-runtime", goal{}, timeOf(l.direct, l.underSandboxRuntime("true")...)})
	}
	compare("start and end of `true`, ms", subjects...)
	l.startTool()
}

// startTool has one run call a tool over and over.
func (l *lab) startTool() {
	withTool := l.Write("~/tool.yaml", `tools: [{name: nothing, commands: ["true"]}]`)
	caller := l.boxed("--policy", withTool)
	defer caller.Finish()
	compare("start and end of `true` as a tool, ms",
		subject{"a tool", goal{}, timeOf(caller, "true")},
		subject{"a run", ratioAtMost(1), timeOf(l.direct, "postern", "run", "--", "true")})
}

func (l *lab) bulk() {
	boxed := l.boxed()
	defer boxed.Finish()
	subjects := append([]subject{
		{"Postern", goal{}, rate(boxed, bulkJob, megabyte)},
		{"direct", ratioAtLeast(0.8), rate(l.direct, bulkJob, megabyte)},
		{"bare relay", ratioAtLeast(0.95), l.throughRelay(bulkJob, megabyte)},
	}, l.throughPeers(bulkJob, megabyte, ratioAtLeast(1.3))...)
	if *peersDir != "" {
		command := l.underSandboxRuntime(traffic.Program)
		sandboxed := traffic.Start(l.tb, l.Net, l.Command(command[0], command[1:]...))
		defer sandboxed.Finish()
		job := bulkJob
		job.Proxy = "$HTTPS_PROXY"
		testnet.Eventually(l.tb, "sandbox-runtime's proxy", func() bool {
			return sandboxed.Try(traffic.Job{Kind: traffic.Connect, Target: job.Target, Proxy: job.Proxy, Count: 1}).Done == 1
		})
		subjects = append(subjects, subject{"sandbox-runtime", ratioAtLeast(1.3), rate(sandboxed, job, megabyte)})
	}
	compare("bulk download, MB/s", subjects...)
}

func (l *lab) connections() {
	boxed := l.boxed()
	defer boxed.Finish()
	job := traffic.Job{Kind: traffic.Connect, Target: traffic.OriginTLS, Workers: workers}
	compare("new connections a second", append([]subject{
		{"Postern", goal{}, rate(boxed, job, 1)},
		{"direct", ratioAtLeast(0.35), rate(l.direct, job, 1)},
		{"bare relay", goal{}, l.throughRelay(job, 1)},
	}, l.throughPeers(job, 1, ratioAtLeast(1.1))...)...)
}

func (l *lab) dns() {
	boxed := l.boxed()
	defer boxed.Finish()
	resolver := testnet.ResolverAddr.String() + ":53"
	job := traffic.Job{Kind: traffic.Lookups, Target: resolver, Text: []byte(traffic.OriginName), Workers: 2}
	subjects := []subject{{"Postern", goal{}, rate(boxed, job, 1)}}
	if *peersDir != "" {
		job.Target = l.startDnsmasq()
		subjects = append(subjects, subject{"dnsmasq", ratioAtLeast(1), rate(l.direct, job, 1)})
	}
	compare("DNS answers a second", subjects...)
}

// tunnels takes a fresh run for each round, because a peak of memory never falls.
func (l *lab) tunnels() {
	// Or each round would search ever longer for ports that earlier ones left in
	// TIME_WAIT. The setting belongs to the test network's own namespace.
	testnet.Must(l.tb, l.Host.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("0"), 0) }))
	counts := []int{5000, 500, 0}
	opening := make([]series, len(counts)-1)
	memory := make([]series, len(counts))
	speed := make([]series, len(counts))
	memory[0].goal = atMost(200)
	speed[len(counts)-1].goal = ratioAtLeast(0.8)
	for range *rounds {
		for i, count := range counts {
			name := fmt.Sprintf("%d tunnels", count)
			boxed := l.boxed()
			opened := boxed.Do(traffic.Job{Kind: traffic.Hold, Target: traffic.OriginTLS, Count: count, Workers: workers})
			if count > 0 {
				opening[i].add(name, milliseconds(opened.Elapsed))
			}
			speed[i].add(name, rate(boxed, bulkJob, megabyte)())
			memory[i].add(name, traffic.PeakMiB(l.tb, boxed.Cmd.Process.Pid))
			boxed.Finish().Want(0)
		}
	}
	printRows(os.Stdout, "time to open, ms", opening...)
	printRows(os.Stdout, "peak memory of a run, MiB", memory...)
	printRows(os.Stdout, "bulk download on one more, MB/s", speed...)
}
