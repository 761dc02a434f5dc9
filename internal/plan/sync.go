package plan

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// planSync sets the options of gotk-sync.yaml: the installed ones, with the named ones and the target over them.
func (p *Plan) planSync(f *facts.Facts) (err error) {
	cfg, t, in := f.Config, &f.Target, p.Installed
	before := in.Sync.Options(p.Layout.Namespace)
	options := render.WithSync(before, cfg.Sync)

	// A hand-made source that has never fetched is no reason to keep its way of trying.
	auth := config.DeployKey
	if live := facts.Named(f.Install.GitRepositories, p.Layout.Namespace); in.SyncInGit || live != nil && live.Status.Artifact != nil {
		auth = creds.AuthOf(before.URL, before.Secret, before.Provider)
	}
	if cfg.Auth != "" && cfg.Auth != auth {
		auth, options.Provider = cfg.Auth, ""
	}
	if options.Secret = cmp.Or(options.Secret, sync.MakeDefaultOptions().Secret); auth == config.NoAuth {
		options.Secret = ""
	}

	// Where the cluster follows the target already, a file that says otherwise is overridden by a patch, and stays.
	retarget := !in.SyncInGit || p.Repoints || facts.Named(f.Install.Kustomizations, p.Layout.Namespace) == nil
	if retarget || t.Is(before.URL) {
		options.URL = t.URL(auth, before.URL)
	}
	if retarget {
		options.TargetPath = render.TargetPath(p.Layout.Path)
		if in.Sync.Source == nil || before.Branch != "" {
			options.Branch = t.Branch
		}
	}
	if in.SyncInGit && retarget && (!t.Is(before.URL) || before.Branch != options.Branch || before.TargetPath != options.TargetPath) {
		p.note(finding.SyncTarget.Warnf("%s names %s %s %s; it is rewritten for this repository, branch and path",
			render.SyncFile, before.URL, before.Branch, cmp.Or(before.TargetPath, "./")))
	}

	p.Sync = options
	_, generated, err := render.GenerateSync(options)
	p.Source, p.Root = generated.Source, generated.Root
	return err
}

// writeSync writes gotk-sync.yaml if an option changed, and moves what a person added there to files beside it.
func (p *Plan) writeSync(folder *render.Folder) error {
	in, namespace := p.Installed, p.Layout.Namespace
	before, after := in.Sync.Options(namespace), p.Sync
	sparse := slices.Equal(before.SparseCheckout, after.SparseCheckout)
	before.SparseCheckout, after.SparseCheckout = nil, nil
	if in.SyncInGit && sparse && reflect.DeepEqual(before, after) {
		return nil
	}

	content, _, err := render.GenerateSync(p.Sync)
	if err != nil {
		return err
	}
	patches, err := in.Sync.HandEdits(namespace)
	if err != nil {
		return err
	}
	folder.Write(render.Resource(render.SyncFile), content)
	folder.Append(render.Patch(render.KeptPatchFile), patches)
	folder.Append(render.Resource(render.KeptObjectsFile), in.Sync.Others)
	return nil
}

// Owner returns whose the deploy key in the named Secret is.
func Owner(f *facts.Facts, secretName string) creds.Owner {
	return creds.Owner{Namespace: f.Install.Namespace, Secret: secretName, ClusterID: f.Cluster.ID.Value}
}

func (p *Plan) planCredential(ctx context.Context, f *facts.Facts, rotate bool) (err error) {
	if p.Source == nil || f.Repo.Head.Err != nil {
		return nil
	}
	wanted := render.Sync{Source: p.Source}.Options(p.Layout.Namespace)
	request := creds.Request{
		Auth: creds.AuthOf(wanted.URL, wanted.Secret, wanted.Provider),
		Path: p.Layout.Path, Keys: f.Repo.Keys, Key: f.Config.Key, MustWrite: p.automationPushes(),
		Token: f.Repo.Token.Value, CA: f.CA, Rotate: rotate,
	}
	name := wanted.Secret
	if live := facts.Named(f.Install.GitRepositories, p.Source.Name); live != nil {
		now := render.Sync{Source: live}.Options(p.Layout.Namespace)
		if name = cmp.Or(name, now.Secret); name == now.Secret {
			request.Was = creds.AuthOf(now.URL, now.Secret, now.Provider)
			request.Fetching = meta.IsStatusConditionTrue(live.Status.Conditions, fluxmeta.ReadyCondition)
		}
	}
	request.Owner, request.Current = Owner(f, name), f.Credential(ctx, name, wanted.URL)
	if p.Credential, err = creds.Decide(request); err != nil {
		return err
	}
	if key := p.Credential.Register; key != nil && request.MustWrite && !key.ReadOnly {
		p.note(finding.CredentialKeys.Passf("the deploy key gets write access, because an ImageUpdateAutomation pushes through it"))
	}
	return nil
}

// automationPushes reports whether the repository holds an ImageUpdateAutomation that pushes through the root source.
func (p *Plan) automationPushes() bool {
	for object := range p.Built() {
		if object.GetKind() != "ImageUpdateAutomation" {
			continue
		}
		ref, _, _ := unstructured.NestedStringMap(object.Object, "spec", "sourceRef")
		if ref["name"] == p.Source.Name && cmp.Or(ref["namespace"], object.GetNamespace()) == p.Source.Namespace {
			return true
		}
	}
	return false
}
