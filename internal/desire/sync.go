package desire

import (
	"cmp"
	"context"
	"slices"
	"strings"

	fluxsync "github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// chooseSync sets the options of gotk-sync.yaml: the installed ones, with the user's options and the target over them.
func chooseSync(ctx context.Context, r *request, d *Desired) {
	t, in := &r.state.Target, d.Installed
	before := in.Sync.Options(d.Layout.Namespace)
	d.sync = render.WithSync(syncDefaults(r, before), r.cfg.Sync)
	auth := chooseAuth(ctx, r, d, before)

	// Where the cluster follows the target already, a file that says otherwise is overridden by a patch, and stays.
	_, root := r.state.Install.Managed()
	retarget := !in.SyncInGit || d.Moves || root == nil
	if retarget && in.SyncInGit && !follows(r, d, in.Sync) {
		// A failure here is reported with the build of the root Kustomization.
		patched, _ := render.ReadSync(FolderObjects(d.Base, d.Layout), d.Layout.Namespace)
		retarget = !follows(r, d, patched)
		if retarget {
			d.Note(finding.SyncTarget.Warnf("%s specifies %s %s %s; it is rewritten for this repository, "+
				"branch and path",
				render.SyncFile, before.URL, before.Branch, cmp.Or(before.TargetPath, "./")))
		}
	}
	if retarget || t.Is(before.URL) {
		d.sync.URL = t.URL(auth, before.URL)
	}
	if retarget {
		d.sync.TargetPath = render.TargetPath(d.Layout.Path)
		if in.Sync.Source == nil || before.Branch != "" {
			d.sync.Branch = t.Branch
		}
	}
}

// follows reports whether a source and a root lead to the target.
func follows(r *request, d *Desired, s render.Sync) bool {
	t := &r.state.Target
	return s.Source != nil && s.Root != nil && t.Is(s.Source.Spec.URL) && render.Path(s.Root) == d.Layout.Path &&
		slices.Contains([]string{"", t.Branch}, render.Branch(s.Source))
}

// checkPatchedTarget compares the built source and root with the target, since a patch can point them elsewhere.
func checkPatchedTarget(r *request, d *Desired) {
	t := &r.state.Target
	if r.state.Repo.Head.Err != nil {
		return
	}
	refuse := func(what, patched, wanted string) {
		d.Note(finding.SyncTarget.Failf("a patch makes the cluster sync from %s %s, not %s", what, patched, wanted).
			Fixf("remove the patch from %s, or specify what it sets", d.Layout.Dir()))
	}
	if url := d.Source.Spec.URL; url != d.sync.URL && !t.Is(url) {
		refuse("repository", url, t.Repo.String())
	}
	if path := render.Path(d.Root); path != d.Layout.Path {
		refuse("path", render.Dotted(path), render.Dotted(d.Layout.Path))
	}
	other := d.OtherBranch(t)
	switch {
	case t.FirstBranch == "":
	case other != "":
		refuse("branch", other, t.Branch)
		d.Flux = nil
	case r.cfg.Branch != "" && d.Commits():
		d.Note(finding.SyncTarget.Failf("a patch makes the cluster sync from branch %s, "+
			"so the commit belongs there, not on %s",
			t.Branch, t.FirstBranch).Fixf("use --branch %s, or remove the patch from %s", t.Branch, d.Layout.Dir()))
	default:
		d.Note(finding.SyncTarget.Warnf("a patch on branch %s makes the cluster sync from branch %s, "+
			"so this run uses %[2]s",
			t.FirstBranch, t.Branch))
	}
}

// chooseAuth chooses the kind of credential, and sets the provider and the Secret's name for it.
func chooseAuth(ctx context.Context, r *request, d *Desired, before fluxsync.Options) config.Auth {
	// A source that a person made, and that has never fetched, is no reason to keep its kind of credential.
	var was config.Auth
	if live, _ := r.state.Install.Managed(); d.Installed.SyncInGit || live != nil && live.Status.Artifact != nil {
		was = creds.AuthInUse(before, r.Host.Credential(ctx, before.Secret, "").Secret.Value)
	}
	usual := config.DeployKey
	if r.state.Repo.ClusterToken.Value != "" {
		usual = config.Token
	}
	auth := cmp.Or(r.cfg.Auth.Kind(), was, usual)
	if auth == config.GitHubApp {
		d.sync.Provider = sourcev1.GitProviderGitHub
	} else if auth != was || d.sync.Provider == sourcev1.GitProviderGitHub {
		d.sync.Provider = ""
	}

	const suffix = "-app"
	name, suffixed := strings.CutSuffix(d.sync.Secret, suffix)
	switch {
	case auth == config.NoAuth && creds.WorkloadIdentity(d.sync.Provider): // its Secret may contain a CA
	case auth == config.NoAuth:
		d.sync.Secret = ""
	case d.sync.Secret == "":
		d.sync.Secret = fluxsync.MakeDefaultOptions().Secret
	case was == "" || r.cfg.SecretName != "" || (was == config.GitHubApp) == (auth == config.GitHubApp):
	// An App cannot share a Secret, even for the time of a switch.
	case auth == config.GitHubApp:
		d.sync.Secret += suffix
	case suffixed:
		d.sync.Secret = name
	default:
		d.sync.Secret += "-git"
	}
	return auth
}

// writeSync writes gotk-sync.yaml if an option changed, and moves what a person added there to files beside it.
func writeSync(d *Desired, folder *render.Folder, content []byte) error {
	in, namespace := d.Installed, d.Layout.Namespace
	if in.SyncInGit && equality.Semantic.DeepEqual(in.Sync.Options(namespace), d.sync) {
		return nil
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
