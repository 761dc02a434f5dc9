package prereq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sops"
)

// BuildOf returns the build of the Kustomization that has a folder as its path, or nil.
func BuildOf(builds []scan.Build, dir string) *scan.Build {
	ofFolder := func(b scan.Build) bool { return !b.SourceUnknown && render.Path(b.Kustomization) == dir }
	if i := slices.IndexFunc(builds, ofFolder); i >= 0 {
		return &builds[i]
	}
	return nil
}

// Folder returns the objects of a folder: as the Kustomization that has it as its path builds it, or else by itself.
// By itself it is decrypted with the keys, as by a Kustomization that has spec.decryption.
func Folder(
	ctx context.Context, files scan.Files, builds []scan.Build, dir string, keys ...sops.Key,
) ([]scan.Object, error) {
	build := BuildOf(builds, dir)
	if build == nil {
		alone := &kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{Path: dir}}
		alone.Spec.Decryption = &kustomizev1.Decryption{Provider: "sops"}
		tree, err := scan.Run(ctx, files, scan.Options{
			Root: alone, Source: &kube.Source{}, RootOnly: true, Decrypt: true, Keys: keys,
		})
		if err != nil {
			return nil, err
		}
		build = &tree.Root
	}
	switch {
	case build.Err != nil:
		return nil, build.Err
	case build.RemoteBase != "":
		return nil, fmt.Errorf("it has a remote base, which fluxstrap does not fetch: %s", build.RemoteBase)
	case len(build.Objects) == 0:
		return nil, errors.New(cmp.Or(build.Unknown, "it contains no manifest"))
	}
	return slices.Clone(build.Objects), nil
}
