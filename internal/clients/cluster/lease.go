package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Lease names a lock that keeps two runs apart. One whose holder died is free again after 15 s.
type Lease struct{ Namespace, Name string }

// InstallLease is held by install, rotate and uninstall.
func InstallLease() Lease { return Lease{metav1.NamespaceSystem, "fluxstrap"} }

// elsewhere returns the namespace to use if a platform denies everyone a Lease in this one, as GKE Autopilot does
// in kube-system. RBAC's refusals do not say "denied", so all runs on one cluster agree on the namespace.
func elsewhere(namespace, refusal string) (string, bool) {
	return metav1.NamespaceDefault, namespace == metav1.NamespaceSystem && strings.Contains(refusal, "denied")
}

// Permissions returns what is needed to hold the Lease.
func (l Lease) Permissions() []kube.Permission {
	permissions := kube.Permissions("coordination.k8s.io", "leases", l.Namespace, "get", "create", "update")
	permissions[0].Name, permissions[2].Name = l.Name, l.Name // RBAC cannot limit create to a name
	return permissions
}

// Work is what is done under a Lease. It is told whether another run came first.
type Work func(ctx context.Context, waited bool) error

var errLeaseLost = errors.New("another run took over while this one could not reach the API server")

// Hold waits up to timeout for the Lease, and runs work under it.
// An outage of the API server does not end the work, unless another run takes the Lease during it.
func (c *Client) Hold(ctx context.Context, l Lease, timeout time.Duration, progress finding.Progress, work Work) error {
	host, _ := os.Hostname()
	identity := host + "-" + rand.Text()[:6]
	lock := reportingLock{refused: make(chan error, 1), Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: l.Namespace, Name: l.Name},
		Client:     c.typed.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}
	working, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	acquired := make(chan struct{})
	var held, waited atomic.Bool
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: 15 * time.Second, RenewDeadline: 12 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) {
				if !held.Swap(true) {
					close(acquired)
				}
			},
			OnStoppedLeading: func() {},
			OnNewLeader: func(holder string) {
				switch {
				case holder == identity:
				case held.Load():
					abort(errLeaseLost)
				case !waited.Swap(true):
					progress.Notef("waiting for another run (%s) to finish", holder)
				}
			},
		},
	})
	if err != nil {
		return err
	}

	// The Lease is kept after an interrupt, since work may still have to clean up.
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for electing.Err() == nil && !errors.Is(context.Cause(working), errLeaseLost) {
			elector.Run(electing)
		}
	}()
	defer func() {
		resign()
		<-stopped
		c.release(ctx, l, identity)
	}()

	select {
	case <-acquired:
		return work(working, waited.Load())
	case err := <-lock.refused:
		resign()
		if namespace, ok := elsewhere(l.Namespace, err.Error()); ok {
			return c.Hold(ctx, Lease{namespace, l.Name}, timeout, progress, work)
		}
		return finding.Refuse(finding.ClusterPermissions.
			Failf("access to Lease %s/%s was denied; it prevents two runs at the same time", l.Namespace, l.Name).
			With(err.Error()).
			Fixf("allow your user to get, create and update that Lease"))
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(timeout):
		return fmt.Errorf("could not take Lease %s/%s within %s; its holder is %q",
			l.Namespace, l.Name, timeout, elector.GetLeader())
	}
}

// reportingLock reports a refusal. The elector would only log it, and try again for ever.
type reportingLock struct {
	resourcelock.Interface
	refused chan error
}

func (l reportingLock) report(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		select {
		case l.refused <- err:
		default:
		}
	}
	return err
}

func (l reportingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	return record, raw, l.report(err)
}

func (l reportingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.report(l.Interface.Create(ctx, record))
}

func (l reportingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.report(l.Interface.Update(ctx, record))
}

// release deletes the Lease if it is still ours. If that fails, it expires.
func (c *Client) release(ctx context.Context, lease Lease, identity string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	leases := c.typed.CoordinationV1().Leases(lease.Namespace)
	held, err := leases.Get(ctx, lease.Name, metav1.GetOptions{})
	if err == nil && held.Spec.HolderIdentity != nil && *held.Spec.HolderIdentity == identity {
		_ = leases.Delete(ctx, lease.Name, *metav1.NewPreconditionDeleteOptions(string(held.UID)))
	}
}
