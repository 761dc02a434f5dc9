// Package clients bundles the connections of one run, for the stages that write or wait.
package clients

import (
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Set is the connections to one cluster and one repository.
type Set struct {
	// Kube is nil if the cluster was not reached.
	Kube *cluster.Client
	// Git is nil if no repository may be asked. The parts of Forge are nil then too.
	Git   *gitrepo.Remote
	Forge forge.API
	// FormerForge is for the repository that the cluster leaves, if the State has one.
	FormerForge forge.API
	// GitAs returns the repository over HTTPS, for another credential than the user's.
	GitAs func(user string, credentials forge.Credentials) *gitrepo.Remote
	// Provider is the row of the provider that Forge belongs to.
	Provider config.ProviderSpec
	// HostRetry repeats the requests to the Git host that fail for a time.
	HostRetry *hostretry.Policy

	Progress finding.Progress
	// Timeout limits each wait.
	Timeout time.Duration
}
