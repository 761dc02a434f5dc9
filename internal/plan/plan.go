// Package plan turns options and a State into the steps of a run.
//
// It does no I/O of its own. The few reads that depend on the build go through a Reader.
package plan

import (
	"cmp"
	"context"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/impact"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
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
	// Update leaves the applying to a Flux that is running.
	Update Kind = "update"
	// Upgrading stops a Flux whose APIs are too old for it to upgrade itself, migrates its objects, and replaces it.
	Upgrading Kind = "upgrade"
	// Uninstall removes Flux.
	Uninstall Kind = "uninstall"
)

// Plan is what one run would do, and what the checks need to know about it.
type Plan struct {
	Kind      Kind
	Installed Installed
	Desired
	Credential creds.Plan
	// Steps are every write of the run, and the waits between them.
	Steps     step.List
	Deletions Deletions
	Evidence  Evidence
	// Findings are the choices that planning made, and the obstacles that it met.
	Findings finding.List
}

// Empty reports whether the run has nothing to write.
func (p *Plan) Empty() bool { return !p.Steps.Writes() }

// AppliesDirectly reports whether fluxstrap applies Flux's objects itself.
// A running Flux would undo what is applied before Git has it.
func (p *Plan) AppliesDirectly() bool { return p.Kind != Update }

// Reader answers the questions that only arise during planning. It changes nothing, and is safe for concurrent use.
type Reader interface {
	// The cluster.
	impact.Cluster
	List(ctx context.Context, kind schema.GroupVersionKind) ([]*unstructured.Unstructured, error)
	DryRun(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error)
	MissingPermissions(ctx context.Context, needed []kube.Permission) ([]kube.Permission, error)

	// The Git host. Credential reads a Secret in Flux's namespace, and tries it on the URL if one is given.
	Credential(ctx context.Context, secretName, gitURL string) state.Credential
	TryKey(ctx context.Context, gitURL string, key ssh.Signer, knownHosts []byte) error
	Hooks(ctx context.Context) ([]forge.Hook, error)

	// Flux's releases, as in release.Source.
	Named(ctx context.Context) (version string, err error)
	Serves(version, target string) bool
	Generate(ctx context.Context, options install.Options) (string, error)

	Charts

	// The user's machine.
	Getenv(name string) string
	ReadFile(name string) ([]byte, error)
	// Startf shows a line of progress.
	Startf(format string, args ...any)
}

// planner fills one Plan.
type planner struct {
	*Plan
	cfg   *config.Config
	state *state.State
	read  Reader
	// sync is the options of gotk-sync.yaml.
	sync sync.Options
	// planned is the data that Secrets and ConfigMaps will have after the run. Builds see it in place of the live data.
	planned map[scan.Ref]map[string]string
	// buildAnnounced says that the progress line for a slow build was shown.
	buildAnnounced bool
	decrypted      decryptedTree
	// listsImages says that every chart is rendered, also one that is installed already.
	listsImages bool
}

func newPlanner(cfg *config.Config, s *state.State, read Reader) *planner {
	p := &planner{Plan: &Plan{Kind: Update}, cfg: cfg, state: s, read: read, planned: map[scan.Ref]map[string]string{}}
	p.Layout = render.Layout{Path: cmp.Or(s.Target.Path, "."), Namespace: s.Install.Namespace}
	p.Commit = step.Commit{Base: s.Repo.Head.Value, Author: s.Author, Path: p.Layout.Path}
	p.Evidence.FailedReads = s.Cluster.FailedReads()
	return p
}

// ForInstall plans an install, a restore, a repair or an update.
func ForInstall(ctx context.Context, cfg *config.Config, s *state.State, read Reader) (*Plan, error) {
	p := newPlanner(cfg, s, read)
	p.readInstalled()
	if described, err := p.planForOperator(ctx); described || err != nil {
		return p.Plan, err
	}
	if err := p.desire(ctx); err != nil {
		return nil, err
	}
	if err := p.planCredential(ctx, false); err != nil {
		return nil, err
	}
	p.compareObjects(ctx)
	if p.Rendered {
		p.planMigrations(ctx)
		p.planTakeover(ctx)
		p.Kind = p.kind()
		p.planTrust(ctx)
	}
	if err := p.predictDeletions(ctx); err != nil {
		return nil, err
	}
	p.Steps = p.installSteps(ctx)
	p.findUndecryptable(ctx)
	p.askServer(ctx)
	return p.Plan, nil
}

// ForRotate plans a new credential for a running install, and nothing else.
func ForRotate(ctx context.Context, cfg *config.Config, s *state.State, read Reader) (*Plan, error) {
	p := newPlanner(cfg, s, read)
	p.readInstalled()
	if err := p.buildAsIs(ctx); err != nil {
		return nil, err
	}
	p.Objects = nil
	if source := s.Install.Source; source != nil && source.Kind == sourcev1.OCIRepositoryKind && p.Root != nil {
		return p.Plan, p.rotateLogin(ctx)
	}
	if err := p.planCredential(ctx, true); err != nil {
		return nil, err
	}
	if p.Credential.Current.Rejected() { // the new credential is then also a repair
		if err := p.predictDeletions(ctx); err != nil {
			return nil, err
		}
	}
	p.Steps = p.sequence(p.credentialWrites())
	p.askPermissions(ctx)
	return p.Plan, nil
}

// ForSizing plans only as far as Flux's objects, to show what they would need.
func ForSizing(ctx context.Context, cfg *config.Config, s *state.State, read Reader) (*Plan, error) {
	p := newPlanner(cfg, s, read)
	p.readInstalled()
	err := p.desire(ctx)
	return p.Plan, err
}

// ForDoctor describes the install as it is, with no steps. Its objects show how the cluster differs from Git.
func ForDoctor(ctx context.Context, cfg *config.Config, s *state.State, read Reader) (*Plan, error) {
	p := newPlanner(cfg, s, read)
	p.readInstalled()
	if err := p.buildAsIs(ctx); err != nil {
		return nil, err
	}
	if err := p.planCredential(ctx, false); err != nil {
		return nil, err
	}
	p.noticeOperator(ctx)
	p.compareObjects(ctx)
	if err := p.comparePinnedSource(ctx); err != nil {
		return nil, err
	}
	p.findUndecryptable(ctx)
	return p.Plan, p.predictDeletions(ctx)
}

func (p *planner) note(f finding.Finding) { p.Findings = append(p.Findings, f) }

// failedRead records the error of a read, if it has one, so that the run does not go on as if nothing were there.
func (p *planner) failedRead(err error) {
	if err != nil {
		p.Evidence.FailedReads = append(p.Evidence.FailedReads, err)
	}
}

func (p *planner) kind() Kind {
	install := &p.state.Install
	_, root := install.Managed()
	switch {
	case !p.Installed.InGit():
		return Install
	case root == nil:
		return Restore
	case p.Upgrade.StopsFlux:
		return Upgrading
	case root.Status.LastAppliedRevision == "", install.Source == nil, p.Moves, kube.SuspendedByFluxstrap(root):
		return Repair
	case p.Takeover.Tool != "":
		return Repair
	}
	for _, name := range flux.Core() {
		if kube.IsDown(kube.Named(install.Deployments, name)) {
			return Repair
		}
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
