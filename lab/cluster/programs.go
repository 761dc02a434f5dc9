package cluster

import (
	"context"
	"path"
	"path/filepath"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/lab/tools"
)

const (
	sourceController       = "source-controller"
	helmController         = "helm-controller"
	notificationController = "notification-controller"
	// ofNewest follows the name of an image in the key of a program of Flux 2.10.
	ofNewest = " of the newest release"
)

// findPrograms returns the real programs by the names of their images.
func findPrograms(ctx context.Context, set *tools.Set, options Options) (map[string]string, error) {
	programs := map[string]string{
		sourceController:       set.SourceController,
		"kustomize-controller": set.KustomizeController,
	}
	if options.HelmController || options.Pace != nil && options.Pace.HelmController {
		helm, err := set.HelmController(ctx)
		if err != nil {
			return nil, err
		}
		programs[helmController] = helm
	}
	if options.NewestFlux {
		dir, err := set.NewestControllers(ctx)
		if err != nil {
			return nil, err
		}
		for _, name := range []string{sourceController, "kustomize-controller", helmController, notificationController} {
			programs[name+ofNewest] = filepath.Join(dir, name)
		}
	}
	if options.Pace == nil {
		return programs, nil
	}
	for name, program := range programs {
		local, err := set.WithLocalNamespaceFile(ctx, program)
		if err != nil {
			return nil, err
		}
		programs[name] = local
	}
	return programs, nil
}

// imageName returns the name of the pod's image, without its registry and tag.
func (p *pod) imageName() string {
	name := path.Base(p.object.Spec.Containers[0].Image)
	if end := strings.IndexAny(name, ":@"); end >= 0 {
		name = name[:end]
	}
	return name
}

// program returns the real program behind the pod's image, or "" if the lab has none.
// The programs of Flux 2.9 also stand for those of 2.7 and 2.8. They do not start on older CRDs.
func (p *pod) program() string {
	name := p.imageName()
	switch minor, isKnown := flux.ReleaseOfImage(name, p.object.Spec.Containers[0].Image); {
	case isKnown && minor >= 10:
		return p.kubelet.programs[name+ofNewest]
	case isKnown && minor < 7:
		return ""
	}
	return p.kubelet.programs[name]
}
