package desire

import (
	"context"
	"errors"
	"fmt"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// The reasons for which a prerequisite is not taken from the branch, although it builds.
var (
	ErrUntrustedCommit = errors.New("is not signed with a key that the source trusts")
	ErrOtherSignature  = errors.New("fluxstrap reads the branch, which that signature does not cover")
)

// verifyPrerequisite returns nil if Flux would accept the commit that a prerequisite is read from. The root's source
// must accept it, and so must the others through which Flux will get the prerequisite.
func verifyPrerequisite(ctx context.Context, r *request, d *Desired, tree *model.Tree, q *prereq.Prerequisite) error {
	objects := prereq.TreeOf(tree.Builds())
	sources := []*kube.Source{d.Source, q.ChartSource}
	if release := objects.HelmRelease(q.Prerequisite.Release()); q.Path == "" && release != nil {
		sources = append(sources, objects.SourceOfObject(tree.Builds(), *release, d.Source))
	}
	if q.Path != "" {
		sources = sourcesOfFolder(tree, objects, d.Source, q.Path)
		if i := slices.IndexFunc(sources, verifiesArtifact); i >= 0 {
			name := sources[i].Namespace + "/" + sources[i].Name
			return fmt.Errorf("OCIRepository %s verifies an artifact; %w", name, ErrOtherSignature)
		}
		sources = append(sources, d.Source)
	}
	if live := r.state.Install.GitSource(); kube.HasVerified(live) { // an untrusted commit may have removed spec.verify
		sources = append(sources, live)
	}
	for _, source := range sources {
		if err := verifyHead(ctx, r, d, objects, source); err != nil {
			return err
		}
	}
	return nil
}

// sourcesOfFolder returns the sources of the Kustomizations that read a folder, or else the root's.
func sourcesOfFolder(tree *model.Tree, objects prereq.Tree, root *kube.Source, dir string) []*kube.Source {
	var reading, packaging []*kube.Source
	for _, b := range tree.Builds() {
		source, own := objects.SourceOf(b.Kustomization, root), render.Path(b.Kustomization)
		isOtherRepository := source == nil ||
			source.Kind == sourcev1.GitRepositoryKind && !model.SameName(source.Spec.URL, root.Spec.URL)
		switch {
		case slices.ContainsFunc(b.Inputs, func(file string) bool { return model.Within(file, dir) }):
			reading = append(reading, source)
		// An artifact that has one of this repository's folders is probably made from it.
		case b.SourceUnknown && !isOtherRepository && own != "." && model.Within(dir, own):
			packaging = append(packaging, source)
		}
	}
	switch {
	case reading != nil:
		return reading
	case packaging != nil:
		return packaging
	}
	return []*kube.Source{root}
}

func verifiesArtifact(source *kube.Source) bool {
	return source != nil && source.Kind == sourcev1.OCIRepositoryKind && source.Spec.Verification != nil
}

// verifyHead returns nil if a source, which may be nil, accepts the last commit of the branch.
func verifyHead(ctx context.Context, r *request, d *Desired, objects prereq.Tree, source *kube.Source) error {
	if source == nil || source.Spec.Verification == nil || source.Kind == sourcev1.OCIRepositoryKind {
		return nil
	}
	name := "GitRepository " + source.Namespace + "/" + source.Name
	if !kube.VerifiesCommits(source) {
		return fmt.Errorf("%s verifies a tag; %w", name, ErrOtherSignature)
	}
	signers := scan.SignersOf(source)
	stored, found, err := model.Inputs{Live: r.Cluster}.Lookup(ctx, signers)
	if err != nil && r.state.Cluster.Err == nil { // a cluster that was not reached has a finding of its own
		return fmt.Errorf("the keys of %s: %w", name, err)
	}
	// Keys in Git count only if the cluster has none, since the commit to verify could have changed them.
	if inGit := objects.Get(signers); !found && inGit != nil && !inGit.Encrypted {
		stored = scan.Data(inGit.Unstructured)
	}
	keys := gitrepo.NewKeyring(stored, d.Given[signers])
	// Flux verifies the last commit, which may be this run's. sync.signature judges what that is put on top of.
	isRoot := source.Namespace == d.Source.Namespace && source.Name == d.Source.Name
	if isRoot && d.Commits() && keys.TrustsAuthor(r.state.Author) || keys.TrustsHead(d.Base) {
		return nil
	}
	return fmt.Errorf("%s has spec.verify, and commit %.7s %w", name, d.Base.Commit(), ErrUntrustedCommit)
}
