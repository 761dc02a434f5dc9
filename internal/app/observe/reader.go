package observe

import (
	"context"
	"os"
	"sync"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Server returns what answers the questions of planning. None of its methods changes anything.
func (o *Observer) Server() plan.Server {
	sources := desire.Sources{
		Cluster: o, Host: o, Releases: o, Charts: o, Machine: o, History: o.Clients.Git, Progress: o.Clients.Progress,
	}
	previews := chart.NewPreviewer(&chart.Cache{Fetch: true, Progress: o.Clients.Progress})
	return plan.Server{Sources: sources, Contents: o, API: o, Webhooks: o, Previews: previews}
}

// cache calls each read once, also when several goroutines ask for it.
type cache[K comparable, V any] struct{ reads sync.Map }

func (c *cache[K, V]) get(key K, read func() V) V {
	once, _ := c.reads.LoadOrStore(key, sync.OnceValue(read))
	return once.(func() V)()
}

type (
	objectKey struct {
		kind            schema.GroupVersionKind
		namespace, name string
	}
	credentialKey struct{ name, url string }
)

// Object returns a live object, or nil if there is none.
func (o *Observer) Object(
	ctx context.Context, kind schema.GroupVersionKind, namespace, name string,
) (*unstructured.Unstructured, error) {
	if o.Clients.Kube == nil {
		return nil, o.State.Cluster.Err
	}
	live := o.objects.get(objectKey{kind, namespace, name}, func() state.Observed[*unstructured.Unstructured] {
		return state.Of(o.Clients.Kube.Live(ctx, kube.New(kind, namespace, name)))
	})
	return live.Value, live.Err
}

// Credential reads the named Secret, and tries it on the URL that the cluster is to fetch from, if one is given.
func (o *Observer) Credential(ctx context.Context, name, gitURL string) state.Credential {
	return o.credentials.get(credentialKey{name, gitURL}, func() state.Credential { return o.try(ctx, name, gitURL) })
}

// InNamespace lists everything in a namespace.
func (o *Observer) InNamespace(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	return o.Clients.Kube.InNamespace(ctx, namespace)
}

// OfKind lists the objects of a CRD.
func (o *Observer) OfKind(ctx context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	return o.Clients.Kube.OfKind(ctx, crd)
}

// List lists the objects of a built-in kind.
func (o *Observer) List(ctx context.Context, kind schema.GroupVersionKind) ([]*unstructured.Unstructured, error) {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return cluster.List[unstructured.Unstructured](ctx, o.Clients.Kube, cluster.Selection{Resource: resource})
}

// DryRun returns the object as it would be after an apply.
func (o *Observer) DryRun(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return o.Clients.Kube.DryRun(ctx, object)
}

// MissingPermissions returns those of the permissions that the user does not have.
func (o *Observer) MissingPermissions(ctx context.Context, needed []kube.Permission) ([]kube.Permission, error) {
	return o.Clients.Kube.MissingPermissions(ctx, needed)
}

// Hooks lists the repository's webhooks.
func (o *Observer) Hooks(ctx context.Context) ([]forge.Hook, error) {
	return o.Clients.Forge.Hooks(ctx)
}

// TryKey returns nil if the key opens the repository.
func (o *Observer) TryKey(ctx context.Context, gitURL string, key ssh.Signer, knownHosts []byte) error {
	return gitrepo.TrySSH(ctx, o.Clients.HostRetry, gitURL, key, knownHosts)
}

// Getenv reads an environment variable.
func (*Observer) Getenv(name string) string { return os.Getenv(name) }

// ReadFile reads a file on the user's machine.
func (*Observer) ReadFile(name string) ([]byte, error) { return os.ReadFile(name) }
