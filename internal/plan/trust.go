package plan

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Trust is how a run stands to the sources that verify signatures.
type Trust struct {
	// CommitRejected says that the root's source would not accept the signature of the run's commit.
	CommitRejected bool
	// Bypassed says that the root's source rejects the head, and that the run would still apply objects from it.
	Bypassed bool
	// Unreadable is why a Secret with public keys could not be read.
	Unreadable error
}

// keyringOf returns the keys of a source that verifies signatures. Keys that cannot be read trust nobody.
func keyringOf(ctx context.Context, lookup scan.Lookup, source *kube.Source) gitrepo.Keyring {
	keys, _, _ := lookup(ctx, scan.SignersOf(source))
	return gitrepo.NewKeyring(keys)
}

// Trusts reports whether a source would accept the author's commits: it verifies none, or it has their key.
func Trusts(ctx context.Context, live kube.Reader, source *kube.Source, author gitrepo.Author) bool {
	return trusts(ctx, model.Inputs{Live: live}.Lookup, source, author)
}

func trusts(ctx context.Context, lookup scan.Lookup, source *kube.Source, author gitrepo.Author) bool {
	return !kube.VerifiesCommits(source) || keyringOf(ctx, lookup, source).TrustsAuthor(author)
}

// GuardedAuthor returns an author that signs only on top of a commit that the cluster's sources trust.
func GuardedAuthor(ctx context.Context, live kube.Reader, s *state.State) gitrepo.Author {
	author, lookup := s.Author, model.Inputs{Live: live}.Lookup
	for _, source := range append(otherSourcesOfBranch(s), s.Install.GitSource()) {
		if kube.VerifiesCommits(source) {
			author = author.GuardedBy(keyringOf(ctx, lookup, source))
		}
	}
	return author.GuardedBy(keyringsOfOtherClusters(ctx, s, &desire.Desired{})...)
}

// keyringsOfOtherClusters has one for each cluster that verifies the branch, as its files in Git say.
// Its keys are known only if it has the same signedCommits as this run.
func keyringsOfOtherClusters(ctx context.Context, s *state.State, d *desire.Desired) (keyrings []gitrepo.Keyring) {
	head := s.Repo.Head.Value
	if !s.Author.Signs() || s.Repo.Head.Err != nil || head == nil {
		return nil
	}
	roots, _ := model.Roots(head) // the run's own build reports files that cannot be read
	for _, root := range roots {
		tree, err := model.Load(ctx, head, root, model.Inputs{RootOnly: true, Lenient: true})
		if err != nil || root.Path() == cmp.Or(s.Target.Path, ".") || !kube.VerifiesCommits(tree.Source) {
			continue
		}
		source := tree.Source
		isSameRepo := s.Target.Is(source.Spec.URL) || model.SameName(source.Spec.URL, s.Target.Repo.HTTPS())
		if !isSameRepo || render.Pin(source) != "" || render.Branch(source) != s.Target.Branch {
			continue
		}
		keyring := gitrepo.UnknownKeyring()
		theirs, _ := root.Layout().Recorded(head) // with no header, its keys are not known
		isSame := reflect.DeepEqual(theirs.SignedCommits, d.Setup.SignedCommits)
		if keys := d.Given[scan.SignersOf(source)]; keys != nil && isSame {
			keyring = gitrepo.NewKeyring(keys)
		}
		keyrings = append(keyrings, keyring)
	}
	return keyrings
}

// otherSourcesOfBranch lists the live sources, beside the root's, that fetch the target's branch.
func otherSourcesOfBranch(s *state.State) []*kube.Source {
	root := s.Install.GitSource()
	everywhere := kube.AllAs[kube.Source](s.Cluster.Objects.Value, sourcev1.GitRepositoryKind)
	return kube.Where(slices.Concat(s.Install.GitRepositories, everywhere), func(source *kube.Source) bool {
		isRoot := root != nil && source.Namespace == root.Namespace && source.Name == root.Name
		return !isRoot && s.Target.Is(source.Spec.URL) && render.Pin(source) == "" &&
			render.Branch(source) == s.Target.Branch
	})
}

// trustOf keeps the run from getting an untrusted commit into the cluster: by signing on top of it,
// or by applying its objects directly. It returns the author for the commit.
func trustOf(ctx context.Context, r *run, p *Plan) (author gitrepo.Author, trust Trust) {
	author = p.Commit.Author.GuardedBy(keyringsOfOtherClusters(ctx, r.state, &p.Desired)...)
	keysOf := func(source *kube.Source) gitrepo.Keyring {
		keys, err := keysBeforeAndAfter(ctx, r, p, source)
		trust.Unreadable = cmp.Or(err, trust.Unreadable)
		return keys
	}
	for _, source := range kube.Where(otherSourcesOfBranch(r.state), kube.VerifiesCommits) {
		author = author.GuardedBy(keysOf(source))
	}

	live := r.state.Install.GitSource()
	stopsVerifying := p.RemovesFromSource(verifyField)
	if stopsVerifying && !kube.HasVerified(live) {
		live = nil
	}
	accepts := func(source *kube.Source) bool { return trusts(ctx, lookupOf(r, p), source, r.state.Author) }
	trust.CommitRejected = p.Commits() && (!accepts(p.Source) || !accepts(live))

	guard, established := live, kube.HasVerified(live)
	if r.state.Install.GitSource() == nil && (p.Kind == Uninstall || kube.VerifiesCommits(p.Source)) {
		// No source runs, so Git says whether the commits had to be signed until now.
		described, _ := render.ReadSync(desire.FolderObjects(p.Base, p.Layout), p.Layout.Namespace)
		guard = described.Source
		established = guard != nil && render.Pin(guard) == ""
	}
	if guard == nil || guard.Spec.Verification == nil {
		return author, trust
	}
	keys := keysOf(guard)
	if kube.VerifiesCommits(guard) {
		author = author.GuardedBy(keys)
	}
	applies := slices.ContainsFunc(p.Objects, func(o *Object) bool { return o.Action != Keep }) ||
		step.List(installEach(p, prereq.Listed, prereq.TheOperator, prereq.TheInstance)).Writes()
	bypasses := stopsVerifying || kube.VerifiesCommits(guard) && applies
	trust.Bypassed = established && bypasses && !keys.TrustsHead(p.Base)
	return author, trust
}

// keysBeforeAndAfter returns the keys that a source has now, and those that the config gives it.
// Keys in Git count only if no source runs, since an untrusted commit could have put them there.
func keysBeforeAndAfter(ctx context.Context, r *run, p *Plan, source *kube.Source) (gitrepo.Keyring, error) {
	signers := scan.SignersOf(source)
	now, found, err := model.Inputs{Live: r.Cluster}.Lookup(ctx, signers)
	if inGit := render.Find(p.Wanted(), signers.Kind, signers.Name); !found && inGit != nil &&
		r.state.Install.GitSource() == nil {
		now = scan.Data(inGit)
	}
	return gitrepo.NewKeyring(now, p.Given[signers]), err
}
