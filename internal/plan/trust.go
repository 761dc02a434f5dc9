package plan

import (
	"context"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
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

func verifiesCommits(source *kube.Source) bool {
	return source != nil && source.Spec.Verification != nil && source.Spec.Verification.VerifyHEAD()
}

// HasVerified reports whether a live source verifies signatures, and has accepted one. A source that has never
// accepted one protects nothing yet: it only blocks the sync, also of the commit that would correct it.
func HasVerified(source *kube.Source) bool {
	return source != nil && source.Spec.Verification != nil && source.Status.SourceVerificationMode != nil
}

func signersOf(source *kube.Source) scan.Ref {
	return scan.Ref{Kind: "Secret", Namespace: source.Namespace, Name: source.Spec.Verification.SecretRef.Name}
}

// keyringOf returns the keys of a source that verifies signatures. Keys that cannot be read trust nobody.
func keyringOf(ctx context.Context, lookup scan.Lookup, source *kube.Source) gitrepo.Keyring {
	keys, _, _ := lookup(ctx, signersOf(source))
	return gitrepo.NewKeyring(keys)
}

// Trusts reports whether a source would accept the author's commits: it verifies none, or it has their key.
func Trusts(ctx context.Context, lookup scan.Lookup, source *kube.Source, author gitrepo.Author) bool {
	return !verifiesCommits(source) || keyringOf(ctx, lookup, source).TrustsAuthor(author)
}

// GuardedAuthor returns an author that signs only on top of a commit that the cluster's sources trust.
func GuardedAuthor(ctx context.Context, lookup scan.Lookup, s *state.State) gitrepo.Author {
	author := s.Author
	for _, source := range append(otherSourcesOfBranch(s), liveRootSource(s)) {
		if verifiesCommits(source) {
			author = author.GuardedBy(keyringOf(ctx, lookup, source))
		}
	}
	return author
}

func liveRootSource(s *state.State) *kube.Source {
	if !s.Install.FromGit() {
		return nil
	}
	return s.Install.Source
}

// otherSourcesOfBranch lists the live sources, beside the root's, that fetch the target's branch.
func otherSourcesOfBranch(s *state.State) []*kube.Source {
	root := liveRootSource(s)
	everywhere := kube.AllAs[kube.Source](s.Cluster.Objects.Value, sourcev1.GitRepositoryKind)
	return where(slices.Concat(s.Install.GitRepositories, everywhere), func(source *kube.Source) bool {
		isRoot := root != nil && source.Namespace == root.Namespace && source.Name == root.Name
		return !isRoot && s.Target.Is(source.Spec.URL) && render.Pin(source) == "" &&
			render.Branch(source) == s.Target.Branch
	})
}

// planTrust keeps the run from getting an untrusted commit into the cluster: by signing on top of it,
// or by applying its objects directly.
func (p *planner) planTrust(ctx context.Context) {
	trust := &p.Evidence.Trust
	for _, source := range where(otherSourcesOfBranch(p.state), verifiesCommits) {
		p.Commit.Author = p.Commit.Author.GuardedBy(p.keysBeforeAndAfter(ctx, source))
	}

	live := liveRootSource(p.state)
	stopsVerifying := p.RemovesFromSource(verifyField)
	if stopsVerifying && !HasVerified(live) {
		live = nil
	}
	trusts := func(source *kube.Source) bool { return Trusts(ctx, p.lookup, source, p.state.Author) }
	trust.CommitRejected = p.Commits() && (!trusts(p.Source) || !trusts(live))

	guard, established := live, HasVerified(live)
	if liveRootSource(p.state) == nil && (p.Kind == Uninstall || verifiesCommits(p.Source)) {
		// No source runs, so Git says whether the commits had to be signed until now.
		described, _ := render.ReadSync(p.buildFolder(p.Commit.Base), p.Layout.Namespace)
		guard = described.Source
		established = guard != nil && render.Pin(guard) == ""
	}
	if guard == nil || guard.Spec.Verification == nil {
		return
	}
	keys := p.keysBeforeAndAfter(ctx, guard)
	if verifiesCommits(guard) {
		p.Commit.Author = p.Commit.Author.GuardedBy(keys)
	}
	applies := slices.ContainsFunc(p.Objects, func(o *Object) bool { return o.Action != Keep }) ||
		step.List(p.installEach()).Writes()
	bypasses := stopsVerifying || verifiesCommits(guard) && applies
	trust.Bypassed = established && bypasses && !keys.TrustsHead(p.Commit.Base)
}

// keysBeforeAndAfter returns the keys that a source has now, and those that the config gives it.
// Keys in Git count only if no source runs, since an untrusted commit could have put them there.
func (p *planner) keysBeforeAndAfter(ctx context.Context, source *kube.Source) gitrepo.Keyring {
	signers := signersOf(source)
	now, found, err := Lookup(p.read)(ctx, signers)
	if err != nil {
		p.Evidence.Trust.Unreadable = err
	}
	if !found && liveRootSource(p.state) == nil {
		now = dataOf(render.Find(p.Wanted(), signers.Kind, signers.Name))
	}
	return gitrepo.NewKeyring(now, p.planned[signers])
}
