package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/kube"
)

// Lease names a lock that keeps two runs apart. One whose holder died is free again after 15 s.
type Lease struct{ Namespace, Name string }

// InstallLease is held by install, rotate and uninstall.
func InstallLease() Lease { return Lease{metav1.NamespaceSystem, "fluxstrap"} }

// Permissions returns what holding the Lease takes.
func (l Lease) Permissions() []kube.Permission {
	return kube.Permissions("coordination.k8s.io", "leases", l.Namespace, "get", "create", "update")
}

var errLeaseLost = errors.New("lost the Lease that keeps other runs out")

// Hold waits up to patience for the Lease, and runs work under it. Work is told whether another run came first.
func (c *Client) Hold(
	ctx context.Context, lease Lease, patience time.Duration, progress finding.Progress, work func(ctx context.Context, waited bool) error,
) error {
	host, _ := os.Hostname()
	identity := host + "-" + rand.Text()[:6]
	acquired := make(chan struct{})
	var waited atomic.Bool
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: lease.Namespace, Name: lease.Name},
			Client:     c.typed.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		},
		LeaseDuration: 15 * time.Second, RenewDeadline: 12 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(acquired) },
			OnStoppedLeading: func() {},
			OnNewLeader: func(holder string) {
				if holder != identity && !waited.Swap(true) {
					progress.Notef("waiting for another run (%s) to finish", holder)
				}
			},
		},
	})
	if err != nil {
		return err
	}

	// The Lease outlasts an interrupt, since work may still have to tidy up.
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	working, abort := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		elector.Run(electing)
		abort(errLeaseLost)
	}()
	defer func() {
		resign()
		<-stopped
		c.release(ctx, lease, identity)
	}()

	select {
	case <-acquired:
		return work(working, waited.Load())
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(patience):
		return fmt.Errorf("could not take Lease %s/%s within %s; its holder is %q", lease.Namespace, lease.Name, patience, elector.GetLeader())
	}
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
