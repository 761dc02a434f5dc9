package review

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// KeepKey puts a key that was just made in the cluster, so that the next run shows the same one.
func KeepKey(ctx context.Context, f *facts.Facts, p *plan.Plan) error {
	if !p.Credential.Awaited.Made {
		return nil
	}
	pending, owner := p.Credential.Pending(), client.FieldOwner(cluster.Manager)
	var err error
	if f.Cluster.Namespace.Value == nil {
		err = client.IgnoreAlreadyExists(f.Kube.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pending.Namespace}}, owner))
	}
	if pending.ResourceVersion != "" {
		err = f.Kube.Update(ctx, pending, owner)
	} else if err == nil {
		err = f.Kube.Create(ctx, pending, owner)
	}
	if err != nil {
		return fmt.Errorf("keeping the new key in Secret %s: %w", pending.Name, err)
	}
	f.Progress.Changef("made a key, and kept it in Secret %s", client.ObjectKeyFromObject(pending))
	return nil
}

// AwaitKey returns once the key opens the repository.
func AwaitKey(ctx context.Context, f *facts.Facts, p *plan.Plan) error {
	const what = "the key to be registered"
	c, reached := p.Credential, false
	return await(ctx, f, what, func(ctx context.Context) (bool, error) {
		switch err := gitrepo.TrySSH(ctx, p.Source.Spec.URL, c.Pair, c.KnownHosts()); {
		case errors.Is(err, gitrepo.ErrKeyRejected):
			reached = true
			return false, nil
		case err != nil && !reached && !errors.Is(err, gitrepo.ErrHostKey):
			f.Progress.Notef("the SSH host cannot be reached from here, so the key cannot be waited for: %v", err)
			return true, &finding.Waiting{For: what}
		default:
			return err == nil, err
		}
	})
}
