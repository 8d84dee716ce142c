package bench

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/e2e/traffic"
)

var (
	chosenRows = flag.String("rows", "", "the rows to measure, with commas between them; all if empty")
	rounds     = flag.Int("rounds", 9, "how often each subject is measured")
	slice      = flag.Duration("slice", 400*time.Millisecond, "how long one measurement of a rate lasts")
	peersDir   = flag.String("peers", "", "the folder of the peers that are not installed; no peers if empty")
)

type row struct {
	name    string
	measure func(*lab)
}

var rows = []row{
	{"start", (*lab).start},
	{"bulk", (*lab).bulk},
	{"connections", (*lab).connections},
	{"dns", (*lab).dns},
	{"inspect", (*lab).inspect},
	{"npm", (*lab).npmInstall},
	{"gomod", (*lab).goModDownload},
	{"clone", (*lab).gitClone},
	{"git", (*lab).git},
	{"recording", (*lab).recording},
	{"apply", (*lab).apply},
	{"decision", (*lab).decision},
	{"tunnels", (*lab).tunnels},
	{"records", (*lab).records},
	{"vmstart", (*lab).vmStart},
	{"vmwork", (*lab).vmWork},
}

// TestMain makes the test network for benchmarks only; the tests here need none.
func TestMain(m *testing.M) {
	flag.Parse()
	switch flag.Lookup("test.bench").Value.String() {
	case "":
		os.Exit(m.Run())
	case "Kubernetes":
		os.Exit(cluster.Main(m.Run))
	default:
		os.Exit(testnet.Main(m.Run, traffic.Generator))
	}
}

// BenchmarkTable does its own rounds, so it is run with -benchtime 1x.
func BenchmarkTable(b *testing.B) {
	chosen := rows
	if *chosenRows != "" {
		chosen = nil
		for name := range strings.SplitSeq(*chosenRows, ",") {
			i := slices.IndexFunc(rows, func(r row) bool { return r.name == name })
			if i < 0 {
				b.Fatalf("there is no row %q\ndocs/performance.md lists them", name)
			}
			chosen = append(chosen, rows[i])
		}
	}
	if *rounds < 1 || *slice <= 0 {
		b.Fatal("the rounds and the slice must be above zero")
	}
	l := newLab(b)
	fmt.Printf("\n%s; %d rounds of %s.\n\n%s", machine(b), *rounds, *slice, tableHead)
	for _, r := range chosen {
		r.measure(l)
	}
	fmt.Println()
}

func machine(tb testing.TB) string {
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	testnet.Must(tb, err)
	cpus, err := os.ReadFile("/proc/cpuinfo")
	testnet.Must(tb, err)
	model := runtime.GOARCH
	if _, rest, ok := strings.Cut(string(cpus), "model name\t: "); ok {
		model, _, _ = strings.Cut(rest, "\n")
	}
	kernel := strings.TrimSpace(string(release))
	return fmt.Sprintf("%d cores of %s, Linux %s, %s", runtime.NumCPU(), model, kernel, runtime.Version())
}
