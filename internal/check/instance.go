package check

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// instance is the part of a FluxInstance's spec that decides how the repository is read.
type instance struct {
	Distribution struct{ Version json.RawMessage }
	Sync         struct{ Kind, URL, Ref, Path, PullSecret, Name string }
	Kustomize    struct{ Patches []kustomize.Patch }
}

// instancesIn finds the FluxInstances in a file: plain ones, those in the values of a HelmRelease, and a file of values.
func instancesIn(file string, content []byte) (roots []Root) {
	has := func(text string) bool { return bytes.Contains(content, []byte(text)) }
	if !has("sync") || !has("FluxInstance") && !has("instance:") {
		return nil
	}
	if _, err := flux.CheckYAML(file, content); err != nil {
		return nil
	}
	decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(content))
	for {
		var text json.RawMessage
		if decoder.Decode(&text) != nil {
			return roots
		}
		var document struct {
			Kind     string
			Metadata struct{ Namespace string }
			Instance instance
			Spec     struct {
				instance
				Values struct{ Instance instance }
			}
		}
		_ = json.Unmarshal(text, &document) // a field of another type is skipped, and the rest are still filled
		found := map[string]instance{
			"FluxInstance": document.Spec.instance, "HelmRelease": document.Spec.Values.Instance, "": document.Instance,
		}[document.Kind]
		if found.Sync.Path != "" && !strings.ContainsAny(found.Sync.Path, "{<") {
			roots = append(roots, found.root(file, document.Metadata.Namespace))
		}
	}
}

var (
	// fixedMinor matches a version, or a range that stays within one minor version.
	fixedMinor = regexp.MustCompile(`^"?[v~]?(\d+\.\d+)(\.\d+|\.x|\.\*)?"?$`)
	ageSecret  = regexp.MustCompile(`--sops-age-secret=([\w.-]+)`)
	strictGate = regexp.MustCompile(`StrictPostBuildSubstitutions=(true|false)`)
)

// root returns the source and the Kustomization that the operator makes.
func (in instance) root(file, namespace string) Root {
	root := Assume(&config.Config{Target: config.Target{Namespace: namespace}})
	root.File, root.Operator, root.Flux = file, true, ""
	if match := fixedMinor.FindSubmatch(in.Distribution.Version); match != nil {
		root.Flux = "v" + string(match[1]) + strings.TrimRight(string(match[2]), ".x*")
	}
	ks, source := root.Kustomization, root.Source
	ks.APIVersion, ks.Kind = kustomizev1.GroupVersion.String(), kustomizev1.KustomizationKind
	source.APIVersion, source.Kind = sourcev1.GroupVersion.String(), cmp.Or(in.Sync.Kind, sourcev1.GitRepositoryKind)
	ks.Name = cmp.Or(in.Sync.Name, ks.Name)
	source.Name, source.Spec.URL = ks.Name, in.Sync.URL
	source.Spec.Reference = &sourcev1.GitRepositoryRef{Name: cmp.Or(in.Sync.Ref, "refs/heads/main")}
	source.Spec.SecretRef.Name = in.Sync.PullSecret
	ks.Spec.Path, ks.Spec.SourceRef.Kind, ks.Spec.SourceRef.Name = in.Sync.Path, source.Kind, source.Name

	var patches []kustomize.Patch
	for _, patch := range in.Kustomize.Patches {
		if gate := strictGate.FindStringSubmatch(patch.Patch); gate != nil {
			root.strict = new(gate[1] == "true")
		}
		if argument := ageSecret.FindStringSubmatch(patch.Patch); argument != nil {
			root.ageSecret = argument[1]
		}
		if patch.Target != nil {
			patches = append(patches, patch)
		}
	}
	return patched(root, patches)
}

// patched applies the patches of a FluxInstance, which is where a root gets its decryption and its ignore rules.
// If they do not apply, the root stays as it is.
func patched(root Root, patches []kustomize.Patch) Root {
	encode := func(value any) []byte {
		text, _ := json.Marshal(value) // these types always encode
		return text
	}
	objects, _ := scan.Folder(memoryFiles{
		"root.yaml": encode(root.Kustomization), "source.yaml": encode(root.Source),
		"kustomization.yaml": encode(struct {
			Resources []string          `json:"resources"`
			Patches   []kustomize.Patch `json:"patches"`
		}{[]string{"root.yaml", "source.yaml"}, patches}),
	}, ".")
	for _, o := range objects {
		if scan.IsKustomization(o) {
			ks, _ := kube.As[kustomizev1.Kustomization](o.Unstructured)
			root.Kustomization = cmp.Or(ks, root.Kustomization)
		} else {
			source, _ := kube.As[kube.Source](o.Unstructured)
			root.Source = cmp.Or(source, root.Source)
		}
	}
	return root
}

// memoryFiles is a repository that exists only for one build.
type memoryFiles map[string][]byte

func (m memoryFiles) Paths() []string      { return slices.Sorted(maps.Keys(m)) }
func (m memoryFiles) Submodules() []string { return nil }

func (m memoryFiles) Read(name string) ([]byte, error) {
	if content, found := m[name]; found {
		return content, nil
	}
	return nil, fs.ErrNotExist
}
