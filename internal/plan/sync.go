package plan

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// planSync sets the options of gotk-sync.yaml: the installed ones, with the named ones and the target over them.
func (p *Plan) planSync(f *facts.Facts) (err error) {
	t, in := &f.Target, p.Installed
	before := in.Sync.Options(p.Layout.Namespace)
	options := render.WithSync(before, f.Config.Sync)
	auth := p.planAuth(f, before, &options)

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

// planAuth settles the kind of credential, and sets the provider and the Secret's name for it.
func (p *Plan) planAuth(f *facts.Facts, before sync.Options, options *sync.Options) config.Auth {
	// A hand-made source that has never fetched is no reason to keep its way of trying.
	var was config.Auth
	if live := facts.Named(f.Install.GitRepositories, p.Layout.Namespace); p.Installed.SyncInGit || live != nil && live.Status.Artifact != nil {
		was = creds.AuthOf(before.URL, before.Secret, before.Provider)
	}
	usual := config.DeployKey
	if f.Repo.ClusterToken.Value != "" {
		usual = config.Token
	}
	auth := cmp.Or(f.Config.Auth.Kind(), was, usual)
	if auth == config.GitHubApp {
		options.Provider = sourcev1.GitProviderGitHub
	} else if auth != was {
		options.Provider = ""
	}

	const suffix = "-app"
	switch name, suffixed := strings.CutSuffix(options.Secret, suffix); {
	case auth == config.NoAuth:
		options.Secret = ""
	case options.Secret == "":
		options.Secret = sync.MakeDefaultOptions().Secret
	case was == "" || f.Config.SecretName != "" || (was == config.GitHubApp) == (auth == config.GitHubApp):
	// An App cannot share a Secret, even for the time of a switch.
	case auth == config.GitHubApp:
		options.Secret += suffix
	case suffixed:
		options.Secret = name
	default:
		options.Secret += "-git"
	}
	return auth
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
