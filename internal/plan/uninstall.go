package plan

import (
	"cmp"
	"context"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Removal says what an uninstall removes besides Flux and its credential.
type Removal struct{ Files, Namespace bool }

// ForUninstall plans the removal of Flux, in the one order that leaves the workloads.
//
// A controller that still runs when its objects are deleted prunes what they applied, so each step is
// confirmed before the next. flux2's pkg/uninstall is not used: it ignores failed lists, and never waits.
func ForUninstall(ctx context.Context, cfg *config.Config, s *state.State, server Server, also Removal) (*Plan, error) {
	r, p := &run{server, cfg, s}, newPlan(desire.Removal(ctx, cfg, s, server.Sources), s)
	p.Kind, p.Removal = Uninstall, also
	if s.Cluster.Err != nil || s.Install.Err != nil {
		return p, nil
	}
	p.FailedRead(cmp.Or(s.Cluster.Parts.Err, s.Cluster.Objects.Err))
	add := func(steps ...step.Step) { p.Steps.Add(step.Cleanup, steps...) }

	deployments, rest := kube.OfKind(s.Cluster.Parts.Value, "Deployment")
	crds, rest := kube.OfKind(rest, "CustomResourceDefinition")
	if p.Operator != nil && !p.Operator.Live.Suspended() {
		add(step.SuspendInstance(p.Layout.Namespace))
	}
	if root := s.Install.Root; root != nil && !root.Spec.Suspend && deployments != nil {
		add(step.Suspend(root))
	}
	// An apply that is running could bring the others back, so kustomize-controller and its shards stop first.
	applies := func(d *unstructured.Unstructured) bool { return flux.ControllerOf(d.GetName()) == flux.Kustomize }
	add(step.PointOfNoReturn(), step.StopControllers(kube.Where(deployments, applies)))
	add(step.StopControllers(slices.DeleteFunc(deployments, applies)), step.AwaitNoControllers(p.Layout.Namespace))
	add(step.DeleteCRDs(crds, s.Cluster.Objects.Value), step.Delete("the rest of Flux's objects", rest))
	if p.Operator != nil { // it goes after Flux, so that a run after a crash still knows whose Flux that is
		add(step.RemoveInstance(p.Layout.Namespace))
	}
	add(webhookWrites(ctx, r, p, "")...)
	add(removeCredential(ctx, r, p, also.Namespace)...)
	if also.Namespace && s.Cluster.Namespace.Value != nil {
		add(removeNamespace(ctx, r, p))
	}
	if also.Files && s.Repo.Head.Err == nil && s.Target.Path != "" {
		removeFiles := func(head *gitrepo.Snapshot) (gitrepo.Edits, error) {
			folder := p.Layout.Edit(head)
			folder.RemoveAll()
			return folder.Edits()
		}
		edits, err := removeFiles(p.Base)
		if err != nil {
			return nil, err
		}
		p.Edits, p.Commit.Edits, p.Commit.Redo, p.Commit.Subject = edits, edits, removeFiles, "Remove Flux"
		p.Commit.Author, p.Trust = trustOf(ctx, r, p)
		add(step.Push(p.Commit))
	}
	askPermissions(ctx, r, p)
	return p, nil
}

// removeCredential deletes the Secret only together with its key: without it, no later run could tell which key it was.
func removeCredential(ctx context.Context, r *run, p *Plan, withNamespace bool) (steps []step.Step) {
	name := cmp.Or(r.cfg.SecretName, r.state.Install.SecretName(), "flux-system")
	keys, current := r.state.Repo.Keys, creds.Stored(ctx, r.Host, name, "", &p.Notes)
	owner := creds.Owner{Namespace: p.Layout.Namespace, Secret: name, ClusterID: r.state.Cluster.ID.Value}
	p.Credential.Retire = creds.Owned(keys.Value, owner, current)
	for _, key := range p.Credential.Retire {
		steps = append(steps, step.DeleteKey(key, ""))
	}
	tokens := r.state.Repo.DeployTokens
	p.Credential.RetireTokens = creds.OwnedTokens(tokens.Value, owner, current.Secret.Value)
	for _, token := range p.Credential.RetireTokens {
		steps = append(steps, step.DeleteDeployToken(token, ""))
	}
	stays := func(name, why string) {
		if !withNamespace {
			p.Note(finding.Leftover("Secret", p.Layout.Namespace, name, why))
		}
	}
	if pending := state.PendingName(name); creds.Stored(ctx, r.Host, pending, "", &p.Notes).Secret.Value != nil {
		stays(pending, "it contains a private key that was waiting to be registered")
	}

	stored := current.Secret.Value
	hasLogin := current.Key == nil && creds.Holds(stored, config.Token) || creds.Holds(stored, config.GitHubApp)
	switch {
	case stored == nil:
	case creds.Supplied(current):
		stays(name, "it contains a private key that you supplied or registered, which stays on the Git host too")
	case stored.Labels[flux.OwnerNameLabel] != "":
		stays(name, "Flux applied it from Git")
	case forge.IsDeployTokenUser(creds.Username(stored)) && tokens.Err != nil:
		p.Note(finding.CredentialStale.
			Warnf("the deploy token and Secret %s stay, because the deploy tokens cannot be listed: %v", name, tokens.Err).
			Fixf("run again with --repo and a Maintainer's token"))
	case hasLogin, len(steps) > 0:
		return append(steps, step.DeleteSecret(stored))
	case current.Key != nil && keys.Err != nil:
		p.Note(finding.CredentialStale.
			Warnf("the deploy key and Secret %s stay, because the repository's keys cannot be listed: %v", name,
				keys.Err).
			Fixf("run again with --repo and an admin's token"))
	case current.Key != nil && len(r.state.Cluster.Parts.Value) == 0: // an earlier run stopped after deleting the key
		return append(steps, step.DeleteSecret(stored))
	default:
		stays(name, "its credential is not a deploy key of this repository")
	}
	return steps
}

// removeNamespace lists what is deleted with the namespace, except what an earlier step deletes.
func removeNamespace(ctx context.Context, r *run, p *Plan) step.Step {
	namespace := kube.New(corev1.SchemeGroupVersion.WithKind("Namespace"), "", p.Layout.Namespace)
	contents, err := r.Contents.InNamespace(ctx, namespace.GetName())
	if err != nil {
		p.Note(finding.PlanDeletes.Unknownf("not everything in namespace %s could be listed: %v", namespace.GetName(),
			err))
	}
	s := step.Delete("namespace "+namespace.GetName(), []*unstructured.Unstructured{namespace})
	listed := p.Steps.Changes()
	s.Changes[0].Details = []string{"with everything in it"}
	for _, o := range contents {
		name := ssautils.FmtUnstructured(o)
		if !kube.IsGenerated(o) && !slices.ContainsFunc(listed, func(c step.Change) bool { return c.Subject == name }) {
			s.Changes[0].Details = append(s.Changes[0].Details, name)
		}
	}
	return s
}
