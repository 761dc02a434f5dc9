package render

import (
	"cmp"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

const branchPrefix = "refs/heads/"

// Branch returns the branch that a source names; with no ref at all, Flux takes master.
func Branch(source *sourcev1.GitRepository) string {
	ref := source.Spec.Reference
	if ref == nil || *ref == (sourcev1.GitRepositoryRef{}) {
		return "master"
	}
	if branch, ok := strings.CutPrefix(ref.Name, branchPrefix); ok {
		return branch
	}
	return ref.Branch
}

// Pin describes what a source follows instead of a branch's head, such as "tag v1"; empty for nothing.
// The cases are in source-controller's order of precedence.
func Pin(source *sourcev1.GitRepository) string {
	switch ref := cmp.Or(source.Spec.Reference, &sourcev1.GitRepositoryRef{}); {
	case ref.Commit != "":
		return "commit " + ref.Commit
	case strings.HasPrefix(ref.Name, branchPrefix):
		return ""
	case ref.Name != "":
		return "ref " + ref.Name
	case ref.SemVer != "":
		return "semver range " + ref.SemVer
	case ref.Tag != "":
		return "tag " + ref.Tag
	}
	return ""
}

// Path returns the folder that a Kustomization applies, in the form of config.CleanPath.
func Path(k *kustomizev1.Kustomization) string {
	clean, err := config.CleanPath(k.Spec.Path)
	if err != nil {
		return "." // kustomize-controller, too, goes no higher than the root
	}
	return clean
}

// TargetPath gives a path as the flux CLI hands it to the generator.
func TargetPath(path string) string {
	if path == "." {
		return ""
	}
	return "./" + path
}
