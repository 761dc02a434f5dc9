package diagnose

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/step/trace"
)

// below follows everything that a cause can be in. It has one watch for each kind, whatever the cluster's size.
type below struct {
	seen    trace.Cluster
	sources [5][]*trace.Source
	// refresh has a function for each resource, which copies its watch into the fields above.
	refresh map[string]func() error
}

func (w *Watcher) watchBelow(ctx context.Context) *below {
	b := &below{refresh: map[string]func() error{}}
	follow(ctx, w, b, cluster.Resource("apps", "deployments"), &b.seen.Deployments)
	follow(ctx, w, b, cluster.Resource("apps", "replicasets"), &b.seen.ReplicaSets)
	follow(ctx, w, b, cluster.Resource("apps", "statefulsets"), &b.seen.StatefulSets)
	follow(ctx, w, b, cluster.Resource("apps", "daemonsets"), &b.seen.DaemonSets)
	follow(ctx, w, b, cluster.Resource("batch", "jobs"), &b.seen.Jobs)
	follow(ctx, w, b, cluster.Resource("", "pods"), &b.seen.Pods)
	follow(ctx, w, b, cluster.Resource("", "persistentvolumeclaims"), &b.seen.Claims)
	follow(ctx, w, b, cluster.Resource("", "events"), &b.seen.Events)
	for i, kind := range [...]string{"GitRepository", "OCIRepository", "Bucket", "HelmRepository", "HelmChart"} {
		follow(ctx, w, b, cluster.FluxResource(kind), &b.sources[i])
	}
	return b
}

func follow[T any](ctx context.Context, w *Watcher, b *below, resource schema.GroupVersionResource, list *[]*T) {
	useful := map[string]string{"events": "type=Warning", "pods": "status.phase!=Succeeded"}
	mirror := Mirror[T](ctx, w, cluster.Selection{Resource: resource, Fields: useful[resource.Resource]})
	b.refresh[resource.Resource] = func() (err error) {
		*list, err = mirror.Items()
		return err
	}
}

// now also returns the resources that could not be listed. It leaves out one source, which is reported with the sync.
func (b *below) now(rootSource scan.Ref) (c trace.Cluster, unread []string) {
	for _, resource := range slices.Sorted(maps.Keys(b.refresh)) {
		if b.refresh[resource]() != nil {
			unread = append(unread, resource)
		}
	}
	c = b.seen
	c.Sources = kube.Where(slices.Concat(b.sources[:]...), func(s *trace.Source) bool {
		return scan.RefTo(s.Kind, s.Namespace, s.Name) != rootSource
	})
	return c, unread
}
