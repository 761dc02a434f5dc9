package plan

import (
	"context"
	"errors"
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/prereq"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// The reasons for which a prerequisite is not taken from the branch, although it builds.
var (
	ErrUntrustedCommit = errors.New("is not signed with a key that the source trusts")
	ErrOtherSignature  = errors.New("fluxstrap reads the branch, which that signature does not cover")
)

// verifyBranch returns nil if Flux would accept the commit that a prerequisite is read from. The root's source must
// accept it, and so must the others through which Flux will get the prerequisite. Any of those may be nil.
func (p *planner) verifyBranch(ctx context.Context, tree prereq.Tree, others ...*kube.Source) error {
	if p.listsImages {
		return nil
	}
	sources := append([]*kube.Source{p.Source}, others...)
	if live := liveRootSource(p.state); HasVerified(live) { // an untrusted commit may have removed spec.verify
		sources = append(sources, live)
	}
	for _, source := range sources {
		if source == nil || source.Spec.Verification == nil || source.Kind == sourcev1.OCIRepositoryKind {
			continue
		}
		name := "GitRepository " + source.Namespace + "/" + source.Name
		if !verifiesCommits(source) {
			return fmt.Errorf("%s verifies a tag; %w", name, ErrOtherSignature)
		}
		keys, err := p.keysOf(ctx, tree, signersOf(source))
		if err != nil {
			return fmt.Errorf("the keys of %s: %w", name, err)
		}
		// Flux verifies the last commit, which may be this run's. sync.signature judges what that is put on top of.
		isRoot := source.Namespace == p.Source.Namespace && source.Name == p.Source.Name
		signedByRun := isRoot && p.Commits() && keys.TrustsAuthor(p.state.Author)
		if !signedByRun && !keys.TrustsHead(p.Commit.Base) {
			return fmt.Errorf("%s has spec.verify, and commit %.7s %w", name, p.Commit.Base.Commit(), ErrUntrustedCommit)
		}
	}
	return nil
}

// verifyFolder is verifyBranch for a folder, which Flux may also get from a signed artifact.
func (p *planner) verifyFolder(ctx context.Context, dir string) error {
	tree := prereq.TreeOf(p.decryptedBuilds(ctx))
	source := p.Source
	if build := prereq.BuildOf(p.Builds(), dir); build != nil {
		source = tree.SourceOf(build.Kustomization, p.Source)
	}
	if source != nil && source.Kind == sourcev1.OCIRepositoryKind && source.Spec.Verification != nil && !p.listsImages {
		return fmt.Errorf("OCIRepository %s/%s verifies an artifact; %w", source.Namespace, source.Name, ErrOtherSignature)
	}
	return p.verifyBranch(ctx, tree, source)
}

// keysOf takes keys from Git only if the cluster has none, since the commit to verify could have changed them.
func (p *planner) keysOf(ctx context.Context, tree prereq.Tree, signers scan.Ref) (gitrepo.Keyring, error) {
	keys, found, err := Lookup(p.read)(ctx, signers)
	if inGit := tree.Get(signers); !found && inGit != nil && !inGit.Encrypted {
		keys = scan.Data(inGit.Unstructured)
	}
	if p.state.Cluster.Err != nil { // it has a finding of its own
		err = nil
	}
	return gitrepo.NewKeyring(keys, p.planned[signers]), err
}
