package render

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

// SOPSFile tells the sops program which key to encrypt a file with.
const SOPSFile = ".sops.yaml"

// Starter is one cluster's part of a new repository. It has three layers, and each waits until the one before is
// healthy, so that a CRD and its objects can arrive in one push. A layer has a base, and an overlay for each cluster.
type Starter struct {
	Layout
	// AgeSecret is the Secret with the key that decrypts SOPS files. It is empty without SOPS.
	AgeSecret string
	// Recipients are the public keys that the cluster's files are encrypted with.
	Recipients []string
}

// Layer is a folder of the starter, and the Kustomization that applies it.
type Layer struct{ Name, Dir, purpose string }

// Base returns the folder that all clusters share.
func (l Layer) Base() string { return path.Join(l.Dir, "base") }

// Layers returns the layers in the order in which Flux applies them.
func Layers() []Layer {
	return []Layer{
		{"infra-controllers", "infrastructure/controllers", "CRDs, and the controllers that serve them"},
		{"infra-configs", "infrastructure/configs", "Objects that need those CRDs, such as issuers and policies"},
		{"apps", "apps", "Applications"},
	}
}

// Overlay names the cluster's overlays: staging for clusters/staging, and eu-prod for clusters/eu/prod.
func (s Starter) Overlay() string {
	_, name, nested := strings.Cut(s.Path, "/")
	if !nested {
		return s.Path
	}
	return strings.ReplaceAll(name, "/", "-")
}

const kustomizationHead = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"

// SharedFiles returns the bases, which are the same for every cluster.
func (Starter) SharedFiles() gitrepo.Edits {
	files := gitrepo.Edits{}
	for _, layer := range Layers() {
		files[path.Join(layer.Base(), "kustomization.yaml")] = fmt.Appendf(nil,
			"# %s, for every cluster.\n# Put manifests in this folder, and list them under resources.\n%sresources: []\n",
			layer.purpose, kustomizationHead)
	}
	return files
}

// OwnFiles returns the cluster's Kustomizations and overlays.
// The Kustomizations use Flux's own ServiceAccount, because under lockdown they would otherwise have no permissions.
func (s Starter) OwnFiles() gitrepo.Edits {
	files, before := gitrepo.Edits{}, ""
	for _, layer := range Layers() {
		overlay := path.Join(layer.Dir, s.Overlay())
		files[path.Join(overlay, "kustomization.yaml")] = fmt.Appendf(nil,
			"# What differs on this cluster: list its own manifests under resources, and change the base with patches.\n"+
				"%sresources:\n  - ../base\n", kustomizationHead)

		var optional string
		if before != "" {
			optional += "dependsOn: [{name: " + before + "}], "
		}
		if s.AgeSecret != "" {
			optional += "decryption: {provider: sops, secretRef: {name: %[4]s}}, "
		}
		files[path.Join(s.Path, layer.Name+".yaml")] = []byte(manifest(`{
			apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %[1]s, namespace: %[2]s},
			spec: {path: %[3]s, sourceRef: {kind: GitRepository, name: %[2]s}, `+optional+`
			interval: 10m, retryInterval: 1m, timeout: 5m, prune: true, wait: true,
			serviceAccountName: kustomize-controller}}`, layer.Name, s.Namespace, Dotted(overlay), s.AgeSecret))
		before = layer.Name
	}
	return files
}

type sopsRule struct {
	Path   string `yaml:"path_regex"`
	Fields string `yaml:"encrypted_regex"`
	Age    string `yaml:"age"`
}

const newSOPSFile = `# Each cluster has its own key, so its encrypted Secrets go in its own overlays.
# For a Secret in a base, add a rule that lists the keys of all clusters.
creation_rules: []
`

// WithSOPSRule returns a .sops.yaml, or a new one, with a rule for the cluster's folders.
// The rule goes first, because sops uses the first rule that matches.
func (s Starter) WithSOPSRule(existing []byte) ([]byte, error) {
	folders := []string{regexp.QuoteMeta(s.Path)}
	for _, layer := range Layers() {
		folders = append(folders, regexp.QuoteMeta(path.Join(layer.Dir, s.Overlay())))
	}
	// Flux needs apiVersion, kind and metadata in clear text.
	rule := sopsRule{"(^|/)(" + strings.Join(folders, "|") + ")/", "^(data|stringData)$", strings.Join(s.Recipients, ",")}
	if len(bytes.TrimSpace(existing)) == 0 {
		existing = []byte(newSOPSFile)
	}
	var document, added yaml.Node
	if err := errors.Join(yaml.Unmarshal(existing, &document), added.Encode(rule)); err != nil {
		return nil, fmt.Errorf("%s: %w", SOPSFile, err)
	}
	rules := creationRules(&document)
	if rules == nil {
		return nil, fmt.Errorf("%s has no creation_rules list; add one, or remove the file", SOPSFile)
	}
	for _, node := range rules.Content {
		var other sopsRule
		if node.Decode(&other) == nil && other.Path == rule.Path {
			return existing, nil
		}
	}
	rules.Style, rules.Content = 0, append([]*yaml.Node{&added}, rules.Content...)

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(&document)
	return text.Bytes(), err
}

func creationRules(document *yaml.Node) *yaml.Node {
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return nil
	}
	top := document.Content[0].Content
	for i := 0; i < len(top); i += 2 {
		if top[i].Value == "creation_rules" && top[i+1].Kind == yaml.SequenceNode {
			return top[i+1]
		}
	}
	return nil
}
