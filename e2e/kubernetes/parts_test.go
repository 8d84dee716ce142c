package kubernetes

import (
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
)

// sideBySide are the parts that run at once, while the chart is installed. None may disturb the node.
var sideBySide = map[string]func(*testing.T, *cluster.Cluster){
	"admission": admission,
	"table":     table,
	"ordinary":  ordinary,
	"job":       job,
	"names":     names,
	"label":     label,
	"root":      rootTask,
}
