package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Backend is how a command reads and locks a cluster. Tests give it a cluster in memory.
type Backend interface {
	// Read reads the State of the cluster and its repository.
	Read(context.Context, observe.Request) (*observe.Observer, error)
	// Server answers the questions that only arise during planning.
	Server(*observe.Observer) plan.Server
	// Hold does the work of a run under the Lease that keeps two runs apart.
	Hold(context.Context, *step.Run, cluster.Work) error
}

// Live is the Backend of real clusters and Git hosts.
type Live struct{}

// Read is part of the Backend.
func (Live) Read(ctx context.Context, request observe.Request) (*observe.Observer, error) {
	return observe.Read(ctx, request)
}

// Server is part of the Backend.
func (Live) Server(o *observe.Observer) plan.Server { return o.Server() }

// Hold is part of the Backend.
func (Live) Hold(ctx context.Context, run *step.Run, work cluster.Work) error {
	return run.Kube.Hold(ctx, cluster.InstallLease(), run.Timeout, run.Progress, work)
}
