// Package teardown removes Flux from a cluster, in the one order that leaves the workloads.
package teardown

import (
	"cmp"
	"context"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// Options says what goes besides Flux and its credential.
type Options struct{ Files, Namespace bool }

// Plan is what an uninstall removes.
type Plan struct {
	Findings finding.List
	// Parts are Flux's own objects. Objects, of Flux's kinds, go with their CRDs.
	Parts, Objects []*unstructured.Unstructured
	Keys           []forge.Key
	Webhook        plan.Webhook
	Secret         *corev1.Secret
	Namespace      *corev1.Namespace
	Head           *gitrepo.Snapshot
	Edits          gitrepo.Edits

	layout render.Layout
}

// Empty reports whether nothing is left to remove.
func (p *Plan) Empty() bool {
	return len(p.Parts)+len(p.Keys)+len(p.Webhook.Remove)+len(p.Edits) == 0 && p.Secret == nil && p.Namespace == nil
}

// Make works out what would go. It writes nothing.
func Make(ctx context.Context, f *facts.Facts, options Options) (*Plan, error) {
	p := &Plan{
		Parts: f.Cluster.Parts.Value, Objects: f.Cluster.Objects.Value, Head: f.Repo.Head.Value,
		layout: render.Layout{Path: f.Target.Path, Namespace: f.Install.Namespace},
	}
	if err := cmp.Or(f.Cluster.Parts.Err, f.Cluster.Objects.Err); err != nil {
		p.note(finding.ClusterReachable.Failf("not all of Flux can be seen: %v", err).Fixf("use a context with cluster-admin"))
	}
	if i := slices.IndexFunc(f.Cluster.Controllers, func(d *appsv1.Deployment) bool {
		return d.Namespace != f.Install.Namespace && slices.Contains(flux.Core(), d.Name)
	}); i >= 0 && len(f.Install.Deployments) > 0 {
		p.note(finding.UninstallShared.Failf("a second Flux, in namespace %s, uses the same CRDs", f.Cluster.Controllers[i].Namespace).Fixf("remove that one first"))
	}
	if options.Namespace {
		p.Namespace = f.Cluster.Namespace.Value
	}
	if lacking, err := f.Kube.MissingPermissions(ctx, p.rights()); err == nil && len(lacking) > 0 && len(p.Parts) > 0 {
		p.note(finding.ClusterPermissions.Failf("you lack rights that an uninstall uses").With(cluster.DescribePermissions(lacking)...).Fixf("use a context with cluster-admin"))
	}
	p.planCredential(ctx, f)
	p.Webhook = plan.WebhookAt(ctx, f, "")
	if options.Files {
		return p, p.planFiles(f)
	}
	return p, nil
}

func (p *Plan) note(f finding.Finding) { p.Findings = append(p.Findings, f) }

// planCredential removes the Secret only together with its key: without it, a later run could not tell which key was ours.
func (p *Plan) planCredential(ctx context.Context, f *facts.Facts) {
	name := cmp.Or(f.Config.SecretName, f.Install.SecretName(), "flux-system")
	current := f.Credential(ctx, name, "")
	p.Keys = creds.Owned(f.Repo.Keys.Value, plan.Owner(f, name), current)
	switch {
	case creds.Supplied(current), current.Secret.Value != nil && current.Secret.Value.Labels[flux.OwnerNameLabel] != "":
	case current.Key == nil && creds.Holds(current.Secret.Value, config.Token), creds.Holds(current.Secret.Value, config.GitHubApp), len(p.Keys) > 0:
		p.Secret = current.Secret.Value
	case current.Key != nil && f.Repo.Keys.Err != nil:
		p.note(finding.CredentialStale.Warnf("the deploy key and Secret %s stay, since the repository's keys cannot be listed: %v", name, f.Repo.Keys.Err).
			Fixf("run again with --repo and an admin's token"))
	case current.Key != nil && len(p.Parts) == 0: // an earlier run stopped between the key and the Secret
		p.Secret = current.Secret.Value
	}
}

func (p *Plan) planFiles(f *facts.Facts) (err error) {
	if f.Repo.Head.Err != nil || f.Target.Path == "" {
		p.note(finding.RepoAccess.Failf("the files cannot be removed without the repository and the path").Fixf("name them with --repo and --path, and set GITHUB_TOKEN"))
		return nil
	}
	if p.Edits, err = p.removeFiles(p.Head); err != nil || len(p.Edits) == 0 {
		return err
	}
	if f.Config.PullRequest {
		p.note(finding.RepoPullRequest.Failf("changes go through pull requests, and uninstall opens none").Fixf("leave --remove-files out, and remove %s in a request of your own", p.layout.Dir()))
	} else if f.Repo.Push != nil {
		p.note(finding.RepoPush.Failf("the token may not push the removal: %v", f.Repo.Push).Fixf("use one with Contents: read and write"))
	}

	// Another cluster on the same path would prune its own Flux.
	var others []string
	for _, key := range f.Repo.Keys.Value {
		if creds.Serves(key, p.layout.Path) && !slices.Contains(p.Keys, key) {
			others = append(others, key.Title)
		}
	}
	switch {
	case others != nil:
		p.note(finding.UninstallShared.Failf("another cluster may follow this path, and would delete its own Flux with the files").With(others...).
			Fixf("keep the files; or, if that cluster is gone, delete its deploy key first"))
	case f.Repo.Keys.Err != nil:
		p.note(finding.UninstallShared.Warnf("the deploy keys cannot be listed, so no other cluster on this path can be seen from here; it would delete its own Flux"))
	default:
		p.note(finding.UninstallShared.Warnf("a cluster that follows this path with no deploy key cannot be seen from here, and would delete its own Flux"))
	}
	return nil
}

func (p *Plan) removeFiles(head *gitrepo.Snapshot) (gitrepo.Edits, error) {
	folder := p.layout.Edit(head)
	folder.RemoveAll()
	return folder.Edits()
}

func (p *Plan) parts(keep func(*unstructured.Unstructured) bool) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(p.Parts), func(o *unstructured.Unstructured) bool { return !keep(o) })
}

func (p *Plan) rights() []cluster.Permission {
	rights := cluster.InstallLease().Permissions()
	for _, part := range p.Parts {
		if rights = append(rights, cluster.PermissionsOn(part, "delete")...); ssautils.IsCRD(part) {
			plural, group, _ := strings.Cut(part.GetName(), ".")
			rights = append(rights, cluster.Permissions(group, plural, "", "list", "patch")...)
		}
	}
	return rights
}

// Outdated reports whether a controller runs that the plan does not know of.
func (p *Plan) Outdated(f *facts.Facts) bool {
	return slices.ContainsFunc(f.Install.Deployments, func(d *appsv1.Deployment) bool { return render.Find(p.Parts, "Deployment", d.Name) == nil })
}
