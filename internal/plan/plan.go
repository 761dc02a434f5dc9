// Package plan compares a Desired with the live cluster, and puts the writes of a run in their safe order.
//
// It changes nothing. The few reads that depend on the build go through a Server.
package plan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Kind says where a run starts from.
type Kind string

// The kinds of run.
const (
	// Install is a first install: the path in Git contains no Flux.
	Install Kind = "install"
	// Restore brings a cluster that does not follow Git yet to what Git describes.
	Restore Kind = "restore"
	// Repair fixes a Flux that cannot fix itself.
	Repair Kind = "repair"
	// Move makes the cluster sync from another repository, branch or path.
	Move Kind = "move"
	// Handover lets the Flux Operator take a Flux over, before an Update removes that Flux's files.
	Handover Kind = "handover"
	// Update leaves the applying to a Flux that is running.
	Update Kind = "update"
	// Upgrading stops a Flux whose APIs are too old for it to upgrade itself, migrates its objects, and replaces it.
	Upgrading Kind = "upgrade"
	// Rollback goes back to the Flux from before an upgrade. It needs no running controller.
	Rollback Kind = "rollback"
	// Uninstall removes Flux.
	Uninstall Kind = "uninstall"
)

// Plan is what one run would do, and what the rules need to know about it.
type Plan struct {
	desire.Desired
	Kind   Kind
	Commit step.Commit
	// Objects are Flux's own, and Inputs the Secrets and ConfigMaps that are not in Git. Each has its action.
	Objects, Inputs []*Object
	// Prerequisites are those of the Desired, with the actions of their objects.
	Prerequisites []*Prerequisite
	Pods          sizing.Pods
	Upgrade       Upgrade
	Takeover      Takeover
	Trust         Trust
	Deletions     Deletions
	// Removal is for an uninstall only.
	Removal Removal
	// Steps are every write of the run, and the waits between them.
	Steps    step.List
	Evidence Evidence

	addsWebhook bool
}

// Empty reports whether the run has nothing to write.
func (p *Plan) Empty() bool { return !p.Steps.Writes() && p.Kind != Handover }

// AppliesDirectly reports whether fluxstrap applies Flux's objects itself.
// A running Flux would undo what is applied before Git has it.
func (p *Plan) AppliesDirectly() bool { return p.Kind != Update }

// Server answers the questions that only arise during planning. It changes nothing, and is safe for concurrent use.
type Server struct {
	desire.Sources
	Contents impact.Cluster
	API      API
	Webhooks Webhooks
	// Previews renders the charts of the cluster's releases.
	Previews model.Charts
}

// API asks the API server what it would do.
type API interface {
	DryRun(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error)
	MissingPermissions(ctx context.Context, needed []kube.Permission) ([]kube.Permission, error)
}

// Webhooks lists the repository's webhooks.
type Webhooks interface {
	Hooks(ctx context.Context) ([]forge.Hook, error)
}

// A run is what every part of one plan reads.
type run struct {
	Server
	cfg   *config.Config
	state *state.State
}

func newPlan(want desire.Desired, s *state.State) *Plan {
	commit := step.Commit{Base: want.Base, Edits: want.Edits, Author: s.Author, Path: want.Layout.Path}
	switch {
	case want.Operator != nil:
		commit.Subject = "Hand Flux over to the Flux Operator"
	case want.Rollback != nil:
		commit.Subject = "Roll Flux back to " + want.Components.Version
	case want.Installed.Objects == nil:
		commit.Subject = "Add Flux " + want.Components.Version
	case want.Installed.Version() != want.Components.Version, len(want.Conversion.Rewritten) > 0:
		commit.Subject = "Update Flux to " + want.Components.Version
	default:
		commit.Subject = "Update the configuration of Flux"
	}
	return &Plan{Desired: want, Kind: Update, Commit: commit}
}

// Make plans an install, a restore, a repair or an update.
func Make(ctx context.Context, cfg *config.Config, s *state.State, want desire.Desired, server Server) (*Plan, error) {
	r, p := &run{server, cfg, s}, newPlan(want, s)
	p.Objects, p.Inputs = compareObjects(ctx, r, p)
	p.Prerequisites = comparePrerequisites(ctx, r, p)
	if writesFiles(p) {
		p.Upgrade = upgradeOf(ctx, r, p)
		p.Takeover = takeoverOf(ctx, r, p)
	}
	p.Kind = kindOf(s, p)
	p.Pods = podsOf(s, p)
	if p.Installs() {
		p.Commit.Author, p.Trust = trustOf(ctx, r, p)
	}
	var err error
	if p.Upgrade.Effects, err = effectsOf(ctx, r, p); err != nil {
		return nil, err
	}
	if p.Deletions, err = deletionsOf(ctx, r, p); err != nil {
		return nil, err
	}
	p.Steps = order(r, p, installWrites(ctx, r, p))
	askServer(ctx, r, p)
	return p, nil
}

// writesFiles reports whether the run installs a Flux that fluxstrap's own files describe.
func writesFiles(p *Plan) bool { return p.Installs() && p.Operator == nil }

// ForRotate plans a new credential for a running install, and nothing else.
func ForRotate(ctx context.Context, cfg *config.Config, s *state.State, server Server) (*Plan, error) {
	want, err := desire.AsIs(ctx, cfg, s, server.Sources, true)
	if err != nil {
		return nil, err
	}
	r, p := &run{server, cfg, s}, newPlan(want, s)
	p.Inputs = inputsOf(p)
	compareAll(ctx, r, p, p.Inputs)
	if p.Credential.Current.Rejected() { // the new credential is then also a repair
		p.Deletions, err = deletionsOf(ctx, r, p)
		if err != nil {
			return nil, err
		}
	}
	p.Steps = order(r, p, credentialWrites(r, p))
	askPermissions(ctx, r, p)
	return p, nil
}

// ForDoctor describes the install as it is, with no steps. Its objects show how the cluster differs from Git.
func ForDoctor(ctx context.Context, cfg *config.Config, s *state.State, server Server) (*Plan, error) {
	want, err := desire.AsIs(ctx, cfg, s, server.Sources, false)
	if err != nil {
		return nil, err
	}
	r, p := &run{server, cfg, s}, newPlan(want, s)
	p.Objects, p.Inputs = compareObjects(ctx, r, p)
	pinned, err := comparePinnedSource(ctx, r, p)
	if err != nil {
		return nil, err
	}
	p.Objects = append(p.Objects, pinned...)
	p.Pods = podsOf(s, p)
	p.Evidence.Undecryptable = p.Tree.Undecryptable(ctx)
	p.Evidence.Webhook, p.Evidence.UnusedKeys = findWebhook(ctx, r, p), desire.UnusedKeys(ctx, s, server.Sources, p.Tree)
	p.Deletions, err = deletionsOf(ctx, r, p)
	return p, err
}

func kindOf(s *state.State, p *Plan) Kind {
	install := &s.Install
	_, root := install.Managed()
	if p.Operator != nil {
		root = install.Root
	}
	isDown := func(name string) bool { return kube.IsDown(kube.Named(install.Deployments, name)) }
	switch {
	case p.Operator != nil && p.Operator.Handover != nil && !p.Operator.Handover.Protected:
		return Handover
	case p.Operator != nil && p.Operator.Live == nil:
		return Restore
	case !p.Installs():
		return Update
	case p.Operator != nil && (root == nil || p.InstallsPrerequisites()):
		return Repair
	case p.Moves && root != nil && !p.Upgrade.StopsFlux:
		return Move
	case p.Operator == nil && !p.Installed.InGit():
		return Install
	case root == nil:
		return Restore
	case p.Rollback != nil && (p.Commits() || p.Upgrade.StopsFlux):
		return Rollback
	case p.Upgrade.StopsFlux:
		return Upgrading
	case root.Status.LastAppliedRevision == "", install.Source == nil, kube.SuspendedByFluxstrap(root):
		return Repair
	case p.Takeover.Tool != "", slices.ContainsFunc(flux.Core(), isDown):
		return Repair
	}
	for _, o := range p.Objects {
		unexplained := o.Action != Keep && !p.Commits()
		lost := o.Action == Create && render.Find(p.Installed.Objects, o.GetKind(), o.GetName()) != nil
		if unexplained || lost {
			return Repair
		}
	}
	return Update
}

func podsOf(s *state.State, p *Plan) sizing.Pods {
	pods := desire.PodsOf(&p.Desired, s, p.Wanted())
	pods.Stops, pods.Unchanged = p.Upgrade.StopsFlux, nil
	for _, o := range p.Objects {
		keepsPods := o.Action == Keep && o.Live != nil || !o.losesField && kube.HasPodsOf(o.Live, o.Unstructured)
		if o.GetKind() == "Deployment" && keepsPods {
			pods.Unchanged = append(pods.Unchanged, o.GetName())
		}
	}
	return pods
}
