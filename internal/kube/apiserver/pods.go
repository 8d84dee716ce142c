package apiserver

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/postern/postern/internal/kube"
)

// ConfinedPod is a pod that has the link volume.
type ConfinedPod struct {
	Namespace, Name string
	// DeletionTimestamp is the end of the pod's grace period. It is zero unless the pod is being deleted.
	DeletionTimestamp time.Time
}

type volume struct {
	CSI struct{ Driver string }
}

func (v volume) isLink() bool { return v.CSI.Driver == kube.Driver }

// ConfinedPods returns those that have a node and have not finished. It reads all such
// pods of the cluster, since the server cannot select by volume. So no agent may call it.
func (c *Client) ConfinedPods(ctx context.Context) ([]ConfinedPod, error) {
	type podList struct {
		Metadata struct{ Continue string }
		Items    []struct {
			Metadata ConfinedPod
			Spec     struct{ Volumes []volume }
		}
	}
	query := url.Values{"limit": {"200"}, "fieldSelector": {"spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}}
	var confined []ConfinedPod
	for {
		page, err := get[podList](ctx, c, "/api/v1/pods?"+query.Encode())
		if err != nil {
			return nil, err
		}
		for _, pod := range page.Items {
			if slices.ContainsFunc(pod.Spec.Volumes, volume.isLink) {
				confined = append(confined, pod.Metadata)
			}
		}
		if page.Metadata.Continue == "" {
			return confined, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}
