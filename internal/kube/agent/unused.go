package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/postern/postern/internal/kube/apiserver"
	"github.com/postern/postern/internal/sys/cure"
)

// maxNamed is how many pods an error names.
const maxNamed = 20

// CheckUnused fails if a pod of the cluster still needs its node's agent. An uninstall would
// take such a pod's network, and the kubelet could not finish deleting it without the driver.
func CheckUnused(ctx context.Context) error {
	api, err := apiserver.InCluster()
	if err != nil {
		return err
	}
	pods, err := api.ConfinedPods(ctx)
	if err != nil {
		return err
	}
	return checkAllEnding(pods, time.Now())
}

// checkAllEnding accepts pods that will be gone before their agents leave.
func checkAllEnding(pods []apiserver.ConfinedPod, now time.Time) error {
	var names []string
	for _, pod := range pods {
		if pod.DeletionTimestamp.IsZero() || pod.DeletionTimestamp.After(now.Add(drainTime*3/4)) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	if len(names) > maxNamed {
		names = append(names[:maxNamed], fmt.Sprintf("and %d more", len(names)-maxNamed))
	}
	return cure.With(fmt.Errorf("nothing was uninstalled, because these confined pods would lose their network: %s", strings.Join(names, ", ")),
		"Delete them and uninstall again. To keep Postern, give `helm rollback` the last revision in `helm history`")
}
