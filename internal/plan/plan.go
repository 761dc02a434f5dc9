// Package plan works out what a run would change in Git, on the forge and in the
// cluster. It writes nothing, and the plan that it makes is the one that is shown and run.
package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Kind says where a run starts from.
type Kind string

// The kinds of run.
const (
	// Install is a first install: the path in Git holds no Flux.
	Install Kind = "install"
	// Restore brings a cluster that does not follow Git yet to what Git describes.
	Restore Kind = "restore"
	// Repair mends a Flux that cannot do so itself.
	Repair Kind = "repair"
	// Update leaves the applying to a Flux that is running.
	Update Kind = "update"
)

// Plan is everything that one run would do.
type Plan struct {
	Kind      Kind
	Layout    render.Layout
	Installed Installed
	// Findings are the choices that planning made, and the obstacles that it met.
	Findings finding.List

	// What the cluster will run and follow. Source and Root are as built, with the user's patches.
	Components install.Options
	Sync       sync.Options
	Choice     sizing.Choice
	Setup      render.Setup
	Source     *sourcev1.GitRepository
	Root       *kustomizev1.Kustomization

	// On the forge.
	CreateRepo bool
	SetPrivate *bool
	Grants     []forge.Grant
	Credential creds.Plan
	Webhook    Webhook

	// In Git. Scan is the repository as it will be; nil if it could not be read.
	Head    *gitrepo.Snapshot
	Edits   gitrepo.Edits
	Subject string
	Scan    *scan.Result
	// Hidden is a file of Flux's own that its source would leave out.
	Hidden string
	Locked []Locked

	// In the cluster.
	Objects []*Object
	// Inputs are not in Git, so they are always applied by hand. Variables are those that they were filled from.
	Inputs    []*Object
	Variables []string
	Migrate   []*apiextensionsv1.CustomResourceDefinition
	// Dropped are the controllers that go, and Remove the objects that go.
	Dropped []string
	Remove  []*unstructured.Unstructured
	// Forget are objects of our own making that a dropped controller would have to finalize.
	Forget  []*unstructured.Unstructured
	Restart []*corev1.Pod
	// Repoints says that the cluster follows something else now. Pruned is what Flux would then, or anyway, delete.
	Repoints bool
	Pruned   []string
	// Pause suspends the root until its source has the new commit. With the
	// old artifact it would undo our work, or prune Flux from a path that lacks it.
	Pause bool

	// Answers is filled by Ask.
	Answers Answers

	try facts.Trial
}

// Make plans an install.
func Make(ctx context.Context, f *facts.Facts) (*Plan, error) {
	p := start(ctx, f)
	if err := p.draft(ctx, f); err != nil {
		return nil, err
	}
	p.findLocked(ctx, f)
	p.planForge(f)
	if cfg := f.Config; cfg.HasFeatures {
		p.Webhook = WebhookAt(ctx, f, cmp.Or(cfg.Webhook, &config.Webhook{}).URL)
	}
	if err := p.planCredential(ctx, f, false); err != nil {
		return nil, err
	}
	p.planCluster(ctx, f)
	return p, nil
}

// Observe describes the install as it stands, changing no file: its objects
// show how the cluster has drifted from Git, and its credential whether that works.
func Observe(ctx context.Context, f *facts.Facts) (*Plan, error) {
	p := start(ctx, f)
	if err := p.observe(ctx, f); err != nil {
		return nil, err
	}
	p.findLocked(ctx, f)
	return p, p.planCredential(ctx, f, false)
}

// Rotation plans a new credential for a running install, and nothing else.
func Rotation(ctx context.Context, f *facts.Facts) (*Plan, error) {
	p := start(ctx, f)
	if err := p.observe(ctx, f); err != nil {
		return nil, err
	}
	p.Objects = nil
	return p, p.planCredential(ctx, f, true)
}

func start(ctx context.Context, f *facts.Facts) *Plan {
	p := &Plan{
		Kind:   Update,
		Layout: render.Layout{Path: cmp.Or(f.Target.Path, "."), Namespace: f.Install.Namespace},
		Head:   f.Repo.Head.Value,
		try:    f.TryAhead(ctx),
	}
	var err error
	if p.Installed, err = ReadInstalled(f, p.Layout); err != nil {
		p.note(finding.BuildRoot.Failf("%v", err).Fixf("mend the file, or empty it to have it written again"))
	}
	p.Components = *cmp.Or(p.Installed.Components, new(render.DefaultComponents(p.Layout.Namespace)))
	p.Choice = sizing.Choice{Components: p.Components.Components, Size: p.Installed.Size}
	return p
}

func (p *Plan) note(f finding.Finding) { p.Findings = append(p.Findings, f) }

// Drafted reports whether planning got as far as Flux's files and objects.
func (p *Plan) Drafted() bool { return p.Edits != nil && len(p.Objects) > 0 }

// Empty reports whether the run has nothing to write.
func (p *Plan) Empty() bool {
	return !p.CreateRepo && !p.Pause && p.SetPrivate == nil && p.Webhook.Add == nil && len(p.Webhook.Remove) == 0 && p.Credential.Empty() &&
		len(p.Grants)+len(p.Edits)+len(p.Changed())+len(p.Migrate)+len(p.Remove)+len(p.Restart) == 0
}

// Changed returns the objects that would be created or updated.
func (p *Plan) Changed() []*Object {
	return slices.DeleteFunc(slices.Concat(p.Objects, p.Inputs), func(o *Object) bool { return o.Action == Keep })
}

// Message returns the whole text of the run's commit.
func (p *Plan) Message(f *facts.Facts) string { return f.Author.Message(p.Subject, "") }

// Proposes reports whether the run's commit must be merged before anything else is done.
func (p *Plan) Proposes(f *facts.Facts) bool { return f.Config.PullRequest && len(p.Edits) > 0 }

// ByHand reports whether fluxstrap applies Flux's objects itself. A running Flux would undo what is applied ahead of Git.
func (p *Plan) ByHand() bool { return p.Kind != Update }

func (p *Plan) planForge(f *facts.Facts) {
	cfg, info := f.Config, f.Repo.Info
	if p.CreateRepo = f.Repo.Missing; info.Err != nil && !p.CreateRepo {
		return
	}
	if cfg.Reconcile && !p.CreateRepo && cfg.Private != nil && *cfg.Private != info.Value.Private {
		p.SetPrivate = cfg.Private
	}
	for _, team := range cfg.Teams {
		name, permission, _ := strings.Cut(team, ":")
		permission = cmp.Or(permission, "maintain")
		if has := f.Repo.Teams[name]; has == "" || cfg.Reconcile && has != permission {
			p.Grants = append(p.Grants, forge.Grant{Team: name, Permission: permission})
		}
	}
}
