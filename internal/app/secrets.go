package app

import (
	"context"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// hideLiveSecrets masks, in all later output, the values that the cluster's Kustomizations substitute from Secrets.
func (a *App) hideLiveSecrets(ctx context.Context, o *observe.Observer) {
	s := o.State
	a.Out.Public(s.Cluster.Context, s.Install.Namespace, s.Target.Branch, s.Target.Path, s.Target.Repo.String(),
		strings.TrimSuffix(s.Target.Repo.HTTPS(), ".git"))
	if head := s.Repo.Head; head.Err == nil && head.Value != nil {
		a.Out.Public(head.Value.Paths()...)
	}
	a.Out.Hide([]secret.Value{a.Config.OCILogin().Password})

	everywhere := kube.AllAs[kustomizev1.Kustomization](s.Cluster.Objects.Value, kustomizev1.KustomizationKind)
	reader := diagnose.SecretReader{Kube: o.Clients.Kube, Progress: a.progress()}
	reader.Kustomizations(ctx, slices.Concat(s.Install.Kustomizations, everywhere), nil)
}

// hidePlannedSecrets masks, in all later output, the values that a plan's builds took from Secrets.
func (a *App) hidePlannedSecrets(p *desire.Desired) {
	a.Out.Hide(p.Tree.Secrets())
	for _, q := range p.Prerequisites {
		a.Out.Hide(q.Secrets)
	}
}

// hideBuiltSecrets is for a command that makes no plan. It builds the repository only to learn what Flux makes
// of the values of Secrets, and only as far as Flux's messages will be shown.
// It returns the whole tree if it has built that, and else nil.
func (a *App) hideBuiltSecrets(ctx context.Context, o *observe.Observer) *model.Tree {
	s := o.State
	if s.Repo.Head.Err != nil || !s.Install.FromGit() || !a.Config.All && s.Install.Root.Spec.PostBuild == nil {
		return nil
	}
	root := model.Root{Kustomization: s.Install.Root, Source: s.Install.Source}
	in := model.Inputs{Live: o, SameRepo: s.Target.Is, RootOnly: !a.Config.All}
	tree, _ := model.Load(ctx, s.Repo.Head.Value, root, in) // without it, the values themselves are still masked
	a.Out.Hide(tree.Secrets())
	if in.RootOnly {
		return nil
	}
	return tree
}
