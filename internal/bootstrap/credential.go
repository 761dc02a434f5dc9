package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

// retryFor spaces tries out over about as long as GitHub may take to know a new repository or key.
func retryFor(ctx context.Context, when error, try func() error) error {
	backoff := wait.Backoff{Steps: 9, Duration: 125 * time.Millisecond, Factor: 2}
	return retry.OnError(backoff, func(err error) bool { return ctx.Err() == nil && errors.Is(err, when) }, try)
}

// register adds the new deploy key, and tries it as the cluster will.
func (r *run) register(ctx context.Context) error {
	c := r.plan.Credential
	if c.Register == nil {
		return nil
	}
	var lagging error
	if r.plan.CreateRepo {
		lagging = forge.ErrNotFound
	}
	var key forge.Key
	err := retryFor(ctx, lagging, func() (err error) {
		// An interrupt must not leave us unsure whether there is a key to remove.
		ctx, cancel := finding.CleanupContext(ctx)
		defer cancel()
		key, err = r.Forge.AddKey(ctx, *c.Register)
		return err
	})
	switch {
	case errors.Is(err, forge.ErrKeyInUse) && r.Config.PrivateKeyFile != "": // as a machine user's key, it may open the repository anyway
	case err != nil:
		return refusal(err, finding.CredentialKeys.Failf("the deploy key could not be added").
			Fixf("the organisation must allow deploy keys, and the token needs Administration: read and write; or use --auth github-app or --auth token"))
	default:
		r.registered = &key
		r.Progress.Changef("added deploy key %s", key.Fingerprint())
	}

	err = retryFor(ctx, gitrepo.ErrKeyRejected, func() error {
		return gitrepo.TrySSH(ctx, r.plan.Source.Spec.URL, c.Pair, c.KnownHosts())
	})
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, gitrepo.ErrKeyRejected), errors.Is(err, gitrepo.ErrHostKey):
		return finding.Refuse(finding.CredentialUsable.Failf("the new key does not open %s", r.plan.Source.Spec.URL).With(err.Error()).
			Fixf("check that --ssh-hostname leads to the same server, or use --auth token"))
	case err != nil:
		r.Progress.Notef("the SSH host cannot be reached from here, so the cluster will test the key: %v", err)
	}
	return nil
}

// ReconcileSourceSecret adds the new credential, beside the old if that is of another kind.
func (r *run) ReconcileSourceSecret(ctx context.Context, _ sourcesecret.Options) error {
	c := r.plan.Credential
	if c.During == nil {
		return nil
	}
	r.wroteSecret = true
	if err := r.writeSecret(ctx, c.Before, c.During); err != nil {
		return err
	}
	r.Progress.Changef("wrote Secret %s", client.ObjectKeyFromObject(c.During))
	return nil
}

// writeSecret moves the Secret from one state to the next. Nil is no Secret.
func (r *run) writeSecret(ctx context.Context, from, to *corev1.Secret) error {
	owner := client.FieldOwner(cluster.Manager)
	err := retry.OnError(retry.DefaultBackoff, cluster.IsTransient, func() error {
		switch {
		case from == nil:
			return r.Kube.Create(ctx, to.DeepCopy(), owner)
		case to == nil:
			return client.IgnoreNotFound(r.Kube.Delete(ctx, from))
		}
		return r.Kube.Patch(ctx, to.DeepCopy(), client.MergeFrom(from), owner)
	})
	if err != nil {
		return fmt.Errorf("writing Secret %s: %w", cmp.Or(to, from).Name, err)
	}
	return nil
}

// retire removes the old credential. It must follow a fetch that was asked for
// after the switch: one under way may still be using the old key.
func (r *run) retire(ctx context.Context) error {
	c := r.plan.Credential
	for _, key := range c.Retire {
		if err := r.Forge.DeleteKey(ctx, key); err != nil {
			return fmt.Errorf("deleting the old deploy key %q: %w", key.Title, err)
		}
		r.Progress.Changef("deleted the old deploy key %s", key.Fingerprint())
	}
	for _, secret := range c.Discard {
		if err := r.writeSecret(ctx, secret, nil); err != nil {
			return err
		}
		r.Progress.Changef("deleted Secret %s", client.ObjectKeyFromObject(secret))
	}
	if c.Abandoned != "" {
		r.Progress.Notef("the cluster no longer uses key %s, which is yours to remove from the Git host", c.Abandoned)
	}
	if c.After == nil {
		return nil
	}
	return r.writeSecret(ctx, cmp.Or(c.During, c.Before), c.After)
}

// undo takes the new credential back after a run that came to nothing.
func (r *run) undo(ctx context.Context) error {
	ctx, cancel := finding.CleanupContext(ctx)
	defer cancel()
	if c := r.plan.Credential; r.wroteSecret {
		if err := r.writeSecret(ctx, c.During, c.Before); err != nil {
			return err
		}
		r.Progress.Changef("put Secret %s back as it was", c.During.Name)
	}
	if key := r.registered; key != nil {
		if err := r.Forge.DeleteKey(ctx, *key); err != nil {
			return fmt.Errorf("removing the new deploy key %q again: %w", key.Title, err)
		}
		r.Progress.Changef("removed deploy key %s again", key.Fingerprint())
	}
	if r.lasting { // so this is no refusal, which leaves nothing changed
		return fmt.Errorf("%s stays as this run made it", r.Target.Repo)
	}
	return nil
}
