package render

import (
	"cmp"
	"strings"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Sync is the two objects by which Flux follows the repository. Both are named for the namespace; either may be nil.
type Sync struct {
	Source *sourcev1.GitRepository
	Root   *kustomizev1.Kustomization
	// Others are the objects that a person added beside them.
	Others []*unstructured.Unstructured
}

// ReadSync picks the two objects out of a file or a build.
func ReadSync(objects []*unstructured.Unstructured, namespace string) (s Sync, err error) {
	for _, object := range objects {
		switch named := object.GetName() == namespace && object.GetNamespace() == namespace; {
		case named && object.GetKind() == sourcev1.GitRepositoryKind:
			s.Source, err = kube.As[sourcev1.GitRepository](object)
		case named && object.GetKind() == kustomizev1.KustomizationKind:
			s.Root, err = kube.As[kustomizev1.Kustomization](object)
		default:
			s.Others = append(s.Others, object)
		}
		if err != nil {
			return Sync{}, err
		}
	}
	return s, nil
}

// FromCluster returns live objects as a person would have written them, without what the server added.
func FromCluster(source *sourcev1.GitRepository, root *kustomizev1.Kustomization) (s Sync) {
	if source != nil {
		s.Source = &sourcev1.GitRepository{TypeMeta: source.TypeMeta, Spec: source.Spec}
		s.Source.Name, s.Source.Namespace = source.Name, source.Namespace
		if timeout := source.Spec.Timeout; timeout != nil && timeout.Duration == time.Minute {
			s.Source.Spec.Timeout = nil
		}
		if source.Spec.Provider == sourcev1.GitProviderGeneric {
			s.Source.Spec.Provider = ""
		}
	}
	if root != nil {
		s.Root = &kustomizev1.Kustomization{TypeMeta: root.TypeMeta, Spec: root.Spec}
		s.Root.Name, s.Root.Namespace = root.Name, root.Namespace
		s.Root.Spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: sourcev1.GitRepositoryKind, Name: root.Name}
	}
	return s
}

// Options works out the options that would generate the two objects.
func (s Sync) Options(namespace string) sync.Options {
	options := sync.MakeDefaultOptions()
	options.Name, options.Namespace, options.Branch = namespace, namespace, ""
	if s.Source != nil {
		spec := s.Source.Spec
		options.URL, options.Branch, options.Interval, options.Provider = spec.URL, Branch(s.Source), spec.Interval.Duration, spec.Provider
		options.RecurseSubmodules, options.SparseCheckout, options.Secret = spec.RecurseSubmodules, spec.SparseCheckout, ""
		if spec.SecretRef != nil {
			options.Secret = spec.SecretRef.Name
		}
	}
	if s.Root != nil {
		options.TargetPath = TargetPath(Path(s.Root))
	}
	return options
}

// WithSync overrides the installed options with those that the user set.
func WithSync(options sync.Options, named config.Sync) sync.Options {
	options.Interval = cmp.Or(named.Interval, options.Interval)
	options.Secret = cmp.Or(named.SecretName, options.Secret)
	options.RecurseSubmodules = *cmp.Or(named.RecurseSubmodules, &options.RecurseSubmodules)
	if named.SparseCheckout != nil {
		options.SparseCheckout = named.SparseCheckout
	}
	return options
}

// GenerateSync returns gotk-sync.yaml, and its objects.
func GenerateSync(options sync.Options) ([]byte, Sync, error) {
	manifest, err := sync.Generate(options)
	if err != nil {
		return nil, Sync{}, err
	}
	// The generator always refers to a Secret, and a public repository needs none.
	content := strings.Replace(manifest.Content, "  secretRef:\n    name: \"\"\n", "", 1)
	objects, err := ssautils.ReadObjects(strings.NewReader(content))
	if err != nil {
		return nil, Sync{}, err
	}
	s, err := ReadSync(objects, options.Namespace)
	return []byte(content), s, err
}
