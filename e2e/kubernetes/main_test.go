// Package kubernetes tests the chart, the node agent and confined pods on a real cluster.
package kubernetes

import (
	"flag"
	"os"
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for pods, so more can run than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	os.Exit(cluster.Main(m.Run))
}
