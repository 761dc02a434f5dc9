package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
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
			s.Source, err = cluster.As[sourcev1.GitRepository](object)
		case named && object.GetKind() == kustomizev1.KustomizationKind:
			s.Root, err = cluster.As[kustomizev1.Kustomization](object)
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

// Branch returns the branch that a source names; with no ref at all, Flux takes master.
func Branch(source *sourcev1.GitRepository) string {
	if ref := source.Spec.Reference; ref != nil && *ref != (sourcev1.GitRepositoryRef{}) {
		return cmp.Or(ref.Branch, strings.TrimPrefix(onlyIf(strings.HasPrefix(ref.Name, "refs/heads/"), ref.Name), "refs/heads/"))
	}
	return "master"
}

func onlyIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// Pin describes what a source follows in place of a branch's head, such as "tag v1"; empty for nothing.
// Each of these wins over a branch beside it.
func Pin(source *sourcev1.GitRepository) string {
	switch ref := cmp.Or(source.Spec.Reference, &sourcev1.GitRepositoryRef{}); {
	case ref.Commit != "":
		return "commit " + ref.Commit
	case ref.Name != "":
		return onlyIf(ref.Name != "refs/heads/"+Branch(source), "ref "+ref.Name)
	case ref.SemVer != "":
		return "semver range " + ref.SemVer
	default:
		return onlyIf(ref.Tag != "", "tag "+ref.Tag)
	}
}

// Path returns the folder that a Kustomization applies, in the form of config.CleanPath.
func Path(k *kustomizev1.Kustomization) string {
	clean, err := config.CleanPath(k.Spec.Path)
	if err != nil {
		return "." // kustomize-controller, too, goes no higher than the root
	}
	return clean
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

// TargetPath gives a path as the flux CLI hands it to the generator.
func TargetPath(path string) string { return onlyIf(path != ".", "./"+path) }

// WithSync lays the options that the user named over the installed ones.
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

// HandEdits returns patches for all that the two objects hold beyond their options, such as SOPS settings.
func (s Sync) HandEdits(namespace string) ([]*unstructured.Unstructured, error) {
	_, pristine, err := GenerateSync(s.Options(namespace))
	if err != nil {
		return nil, err
	}
	// Another spelling of an option is no edit: as a patch, it would override the option for good.
	var pairs [][2]client.Object
	if s.Source != nil {
		source := s.Source.DeepCopy()
		source.Spec.Reference = cmp.Or(source.Spec.Reference, &sourcev1.GitRepositoryRef{})
		source.Spec.Reference.Branch = pristine.Source.Spec.Reference.Branch
		pairs = append(pairs, [2]client.Object{pristine.Source, source})
	}
	if s.Root != nil {
		root := s.Root.DeepCopy()
		root.Spec.Path = pristine.Root.Spec.Path
		pairs = append(pairs, [2]client.Object{pristine.Root, root})
	}

	var patches []*unstructured.Unstructured
	for _, pair := range pairs {
		patch, err := mergePatch(pair[0], pair[1])
		if err != nil {
			return nil, fmt.Errorf("comparing %s with its generated form: %w", SyncFile, err)
		}
		if patch != nil {
			patches = append(patches, patch)
		}
	}
	return patches, nil
}

func mergePatch(from, to client.Object) (*unstructured.Unstructured, error) {
	to.GetObjectKind().SetGroupVersionKind(from.GetObjectKind().GroupVersionKind())
	to.SetCreationTimestamp(metav1.Time{})
	before, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(to)
	if err != nil {
		return nil, err
	}
	difference, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return nil, err
	}
	patch := &unstructured.Unstructured{}
	if err := json.Unmarshal(difference, &patch.Object); err != nil || len(patch.Object) == 0 {
		return nil, err
	}
	patch.SetGroupVersionKind(from.GetObjectKind().GroupVersionKind())
	patch.SetName(from.GetName())
	patch.SetNamespace(from.GetNamespace())
	return patch, nil
}
