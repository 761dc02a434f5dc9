package step

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// retryWhile tries again for about as long as GitHub may take to know a new repository or key.
func retryWhile(ctx context.Context, temporary error, try func() error) error {
	backoff := wait.Backoff{Steps: 9, Duration: 125 * time.Millisecond, Factor: 2}
	return retry.OnError(backoff, func(err error) bool { return ctx.Err() == nil && errors.Is(err, temporary) }, try)
}

// AddKey registers the new deploy key through the Git host's API.
func AddKey(c creds.Plan, newRepository, supplied bool) Step {
	key, access := *c.Register, "read-write"
	if key.ReadOnly {
		access = "read-only"
	}
	var temporary error
	if newRepository {
		temporary = forge.ErrNotFound
	}
	failed := finding.CredentialKeys.Failf("the deploy key could not be added")

	var added forge.Key
	return Step{
		Changes: onHost("create", "a %s deploy key (%s)", access, c.Why),
		Done:    "added deploy key " + key.Fingerprint(),
		Do: func(ctx context.Context, r *Run) error {
			err := retryWhile(ctx, temporary, func() (err error) {
				added, err = r.Forge.AddKey(ctx, key)
				return err
			})
			if errors.Is(err, forge.ErrKeyInUse) && supplied { // a machine user's key may open the repository anyway
				return errUnchanged
			}
			if errors.Is(err, forge.ErrKeysDisabled) {
				return refusal(err, failed.Fixf("have an owner of the organisation turn deploy keys on; "+
					"or use --auth github-app or --auth token"))
			}
			return refusal(err, failed.Fixf("use a token with %s; or use --auth token", r.Provider.Needs.Keys))
		},
		Undo: &Step{
			Done: "removed deploy key " + key.Fingerprint() + " again",
			Do: func(ctx context.Context, r *Run) error {
				if added.ID == 0 {
					return errUnchanged
				}
				return wrap(r.Forge.DeleteKey(ctx, added), "removing the new deploy key %q", key.Title)
			},
		},
	}
}

// TestKey tries the new key as the cluster will.
func TestKey(c creds.Plan, url string) Step {
	return Step{Do: func(ctx context.Context, r *Run) error {
		err := retryWhile(ctx, gitrepo.ErrKeyRejected, func() error {
			return gitrepo.TrySSH(ctx, r.HostRetry, url, c.Pair, c.KnownHosts())
		})
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, gitrepo.ErrKeyRejected), errors.Is(err, gitrepo.ErrHostKey):
			return finding.Refuse(finding.CredentialUsable.Failf("the new key does not open %s", url).With(err.Error()).
				Fixf("check that --ssh-hostname leads to the same server, or use --auth token"))
		case err != nil:
			r.Progress.Notef("the SSH host cannot be reached from here, so the cluster will test the key: %v", err)
		}
		return nil
	}}
}

// DeleteKey removes a deploy key. The note completes its line in the plan.
func DeleteKey(key forge.Key, note string) Step {
	return Step{
		Changes: onHost("delete", "deploy key %q%s", key.Title, note),
		Done:    "deleted deploy key " + key.Fingerprint(),
		Do: func(ctx context.Context, r *Run) error {
			return wrap(r.Forge.DeleteKey(ctx, key), "deleting deploy key %q", key.Title)
		},
	}
}

// AwaitKey shows the key that a person must register. Once it opens the repository, the run plans again.
func AwaitKey(c creds.Plan, url string, cfg *config.Config) Step {
	const what = "the key to be registered"
	access := "read"
	if c.Awaited.Writes {
		access = "write"
	}
	return Step{
		Changes: onHost("await", "an SSH key that you register (%s)", c.Why),
		Do: func(ctx context.Context, r *Run) error {
			r.ShowKey(string(c.Pair.Public()), "Give this key "+access+" access to "+url+":")
			reached := false
			err := AwaitPerson(ctx, cfg, r.Progress, what, func(ctx context.Context) (bool, error) {
				err := gitrepo.TrySSH(ctx, r.HostRetry, url, c.Pair, c.KnownHosts())
				switch {
				case errors.Is(err, gitrepo.ErrKeyRejected):
					reached = true
					return false, nil
				case err != nil && !reached && !errors.Is(err, gitrepo.ErrHostKey):
					r.Progress.Notef("the SSH host cannot be reached from here, so the run cannot wait for the key: %v",
						err)
					return true, &finding.Waiting{For: what}
				}
				return err == nil, err
			})
			return cmp.Or(err, ErrPlanAgain)
		},
	}
}
