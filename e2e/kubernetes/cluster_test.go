package kubernetes

import (
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
)

// TestCluster follows one cluster from before the chart's installation until after its removal.
// To run one part, use for example -run Cluster/installed/table.
func TestCluster(t *testing.T) {
	c := cluster.Start(t)
	t.Cleanup(func() {
		if t.Failed() {
			c.In(cluster.System).Describe()
		}
	})
	c.Install()
	t.Run("installed", func(t *testing.T) {
		for name, part := range sideBySide {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				part(t, c.For(t))
			})
		}
	})
}
