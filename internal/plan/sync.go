package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// planSync sets the options of gotk-sync.yaml: the installed ones, with the user's options and the target over them.
func (p *planner) planSync(ctx context.Context) {
	t, in := &p.state.Target, p.Installed
	before := in.Sync.Options(p.Layout.Namespace)
	p.sync = render.WithSync(p.syncDefaults(before), p.cfg.Sync)
	auth := p.planAuth(ctx, before)

	// Where the cluster follows the target already, a file that says otherwise is overridden by a patch, and stays.
	_, root := p.state.Install.Managed()
	retarget := !in.SyncInGit || p.Moves || root == nil
	if retarget && in.SyncInGit && !p.follows(in.Sync) {
		// A failure here is reported with the build of the root Kustomization.
		patched, _ := render.ReadSync(p.buildFolder(p.Commit.Base), p.Layout.Namespace)
		retarget = !p.follows(patched)
		if retarget {
			p.note(finding.SyncTarget.Warnf("%s specifies %s %s %s; it is rewritten for this repository, "+
				"branch and path",
				render.SyncFile, before.URL, before.Branch, cmp.Or(before.TargetPath, "./")))
		}
	}
	if retarget || t.Is(before.URL) {
		p.sync.URL = t.URL(auth, before.URL)
	}
	if retarget {
		p.sync.TargetPath = render.TargetPath(p.Layout.Path)
		if in.Sync.Source == nil || before.Branch != "" {
			p.sync.Branch = t.Branch
		}
	}
}

// follows reports whether a source and a root lead to the target.
func (p *planner) follows(s render.Sync) bool {
	t := &p.state.Target
	return s.Source != nil && s.Root != nil && t.Is(s.Source.Spec.URL) && render.Path(s.Root) == p.Layout.Path &&
		slices.Contains([]string{"", t.Branch}, render.Branch(s.Source))
}

// OtherBranch returns the branch that the built source follows, if it is not the one that was read.
// The cluster will run the files of that branch, so the run must be planned there.
func (b *Build) OtherBranch(t *state.Target) string {
	if !b.Rendered || t.Branch == "" || render.Pin(b.Source) != "" || !t.Is(b.Source.Spec.URL) {
		return ""
	}
	if branch := render.Branch(b.Source); branch != t.Branch {
		return branch
	}
	return ""
}

// checkPatchedTarget compares the built source and root with the target, since a patch can point them elsewhere.
func (p *planner) checkPatchedTarget() {
	t := &p.state.Target
	if p.state.Repo.Head.Err != nil {
		return
	}
	refuse := func(what, patched, wanted string) {
		p.note(finding.SyncTarget.Failf("a patch makes the cluster sync from %s %s, not %s", what, patched, wanted).
			Fixf("remove the patch from %s, or specify what it sets", p.Layout.Dir()))
	}
	if url := p.Source.Spec.URL; url != p.sync.URL && !t.Is(url) {
		refuse("repository", url, t.Repo.String())
	}
	if path := render.Path(p.Root); path != p.Layout.Path {
		refuse("path", render.Dotted(path), render.Dotted(p.Layout.Path))
	}
	other := p.OtherBranch(t)
	switch {
	case t.FirstBranch == "":
	case other != "":
		refuse("branch", other, t.Branch)
		p.Rendered = false
	case p.cfg.Branch != "" && p.Commits():
		p.note(finding.SyncTarget.Failf("a patch makes the cluster sync from branch %s, "+
			"so the commit belongs there, not on %s",
			t.Branch, t.FirstBranch).Fixf("use --branch %s, or remove the patch from %s", t.Branch, p.Layout.Dir()))
	default:
		p.note(finding.SyncTarget.Warnf("a patch on branch %s makes the cluster sync from branch %s, "+
			"so this run uses %[2]s",
			t.FirstBranch, t.Branch))
	}
}

// authInUse returns the kind of credential that a source with these options has.
func (p *planner) authInUse(ctx context.Context, options sync.Options) config.Auth {
	return creds.AuthInUse(options, p.read.Credential(ctx, options.Secret, "").Secret.Value)
}

// planAuth chooses the kind of credential, and sets the provider and the Secret's name for it.
func (p *planner) planAuth(ctx context.Context, before sync.Options) config.Auth {
	// A source that a person made, and that has never fetched, is no reason to keep its kind of credential.
	var was config.Auth
	if live, _ := p.state.Install.Managed(); p.Installed.SyncInGit || live != nil && live.Status.Artifact != nil {
		was = p.authInUse(ctx, before)
	}
	usual := config.DeployKey
	if p.state.Repo.ClusterToken.Value != "" {
		usual = config.Token
	}
	auth := cmp.Or(p.cfg.Auth.Kind(), was, usual)
	if auth == config.GitHubApp {
		p.sync.Provider = sourcev1.GitProviderGitHub
	} else if auth != was || p.sync.Provider == sourcev1.GitProviderGitHub {
		p.sync.Provider = ""
	}

	const suffix = "-app"
	name, suffixed := strings.CutSuffix(p.sync.Secret, suffix)
	switch {
	case auth == config.NoAuth && creds.WorkloadIdentity(p.sync.Provider): // its Secret may contain a CA
	case auth == config.NoAuth:
		p.sync.Secret = ""
	case p.sync.Secret == "":
		p.sync.Secret = sync.MakeDefaultOptions().Secret
	case was == "" || p.cfg.SecretName != "" || (was == config.GitHubApp) == (auth == config.GitHubApp):
	// An App cannot share a Secret, even for the time of a switch.
	case auth == config.GitHubApp:
		p.sync.Secret += suffix
	case suffixed:
		p.sync.Secret = name
	default:
		p.sync.Secret += "-git"
	}
	return auth
}

// writeSync writes gotk-sync.yaml if an option changed, and moves what a person added there to files beside it.
func (p *planner) writeSync(folder *render.Folder, content []byte) error {
	in, namespace := p.Installed, p.Layout.Namespace
	if in.SyncInGit && equality.Semantic.DeepEqual(in.Sync.Options(namespace), p.sync) {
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
