package render

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Setup is all that fluxstrap's own files are made from.
type Setup struct {
	config.Features
	Notifying
	Size     config.Size
	Platform config.Platform

	Namespace, ClusterDomain string
	// Provider is the kind of Git host. StatusAddress is the repository's address for commit statuses.
	Provider      config.Provider
	StatusAddress string
	// TolerationKeys are in gotk-components.yaml. A patch replaces that whole list, so it repeats them.
	TolerationKeys []string
	// AgeSecret is where the root finds its age key. CA is the content of the private CA's file.
	AgeSecret, CA string
}

// part is what one option renders to. Patches alone make one file of transformers, and objects alone
// one file of resources. Kustomize takes no file with both, so those make a component, which is a folder.
type part struct {
	name string
	// from is the piece of the config that it comes from. Its file's header repeats that, so that Git says how it was made.
	from    Recorded
	patches []config.Patch
	objects []string
	// folders are kustomizations of its own, by name.
	folders map[string]kustomizationFile
	// needsAPI says that the run treats the host as plain Git, and so cannot write this part again.
	needsAPI bool
}

// Recorded is the config that the headers of fluxstrap's files hold.
type Recorded struct {
	config.Features `yaml:",inline"`
	Size            config.Size     `yaml:"size,omitempty"`
	Platform        config.Platform `yaml:"platform,omitempty"`
}

type kustomizationFile struct {
	APIVersion string         `yaml:"apiVersion"`
	Kind       string         `yaml:"kind"`
	Resources  []string       `yaml:"resources"`
	NameSuffix string         `yaml:"nameSuffix,omitempty"`
	Patches    []config.Patch `yaml:"patches"`
}

// parts lists every option, on or off, in the order in which their patches apply.
func (s Setup) parts() []part {
	return []part{
		s.size(), s.shards(), s.storage(), s.nodes(), s.proxy(), s.privateCA(), s.lockdown(), s.sops(), s.signedCommits(), s.sync(),
		s.webhook(), s.commitStatus(), s.alerts(), s.inputs(), s.prerequisites(), s.tuning(), s.platform(),
		{name: "patches", from: features(config.Features{Patches: s.Patches}), patches: s.Patches},
	}
}

func features(f config.Features) Recorded { return Recorded{Features: f} }

func (p part) file() string   { return "fluxstrap-" + p.name + ".yaml" }
func (p part) folder() string { return "fluxstrap-" + p.name }
func (p part) on() bool       { return !reflect.ValueOf(p.from).IsZero() }

// entries returns every way in which the part may be listed.
func (p part) entries() []Entry {
	return []Entry{smallPatch(p.file()), {list: "transformers", file: p.file()}, Resource(p.file()), {list: "components", file: p.folder()}}
}

const recordPrefix = "#   "

// render returns the part's files, by their paths in Flux's folder, and its entry if it has one.
func (p part) render() (files map[string][]byte, entry *Entry, err error) {
	encode := func(documents ...any) []byte {
		var text bytes.Buffer
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		for _, document := range documents {
			err = errors.Join(err, encoder.Encode(document))
		}
		return text.Bytes()
	}
	header := "# Written by fluxstrap from this part of its config. Change it there: edits here are overwritten.\n#\n"
	for line := range strings.Lines(string(encode(p.from))) {
		header += recordPrefix + line
	}
	head := func(body []byte) []byte { return append([]byte(header), body...) }
	objects := []byte("---\n" + strings.Join(p.objects, "---\n"))

	switch entries := p.entries(); {
	case p.from.Size == config.Small: // as one plain patch at the head of the list, it gives way to the user's own
		return map[string][]byte{p.file(): head([]byte(p.patches[0].Patch))}, &entries[0], err
	case p.patches == nil && p.objects == nil:
		return map[string][]byte{p.file(): head(nil)}, nil, err
	case p.patches == nil:
		return map[string][]byte{p.file(): head(objects)}, &entries[2], err
	case p.objects == nil && p.folders == nil:
		return map[string][]byte{p.file(): head(encode(p.transformers()...))}, &entries[1], err
	default:
		component := kustomizationFile{APIVersion: "kustomize.config.k8s.io/v1alpha1", Kind: "Component", Patches: p.patches, Resources: slices.Sorted(maps.Keys(p.folders))}
		files = map[string][]byte{}
		for name, k := range p.folders {
			files[path.Join(p.folder(), name, "kustomization.yaml")] = encode(k)
		}
		if p.objects != nil {
			component.Resources, files[path.Join(p.folder(), "objects.yaml")] = []string{"objects.yaml"}, objects
		}
		files[path.Join(p.folder(), "kustomization.yaml")] = head(encode(component))
		return files, &entries[3], err
	}
}

func (p part) transformers() []any {
	type named struct{ Name string }
	type transformer struct {
		APIVersion   string `yaml:"apiVersion"`
		Kind         string
		Metadata     named
		config.Patch `yaml:",inline"`
	}
	var documents []any
	for i, patch := range p.patches {
		documents = append(documents, transformer{"builtin", "PatchTransformer", named{fmt.Sprint(p.folder(), "-", i+1)}, patch})
	}
	return documents
}

func (l Layout) filesOf(files *gitrepo.Snapshot, p part) []string {
	return append(files.Under(l.File(p.folder())), l.File(p.file()))
}

// Recorded reads the config back from the headers of fluxstrap's files.
func (l Layout) Recorded(files *gitrepo.Snapshot) (Recorded, error) {
	recorded := Recorded{Size: config.DefaultSize, Platform: config.NoPlatform}
	for _, p := range (Setup{}).parts() {
		for _, file := range []string{l.File(p.file()), l.File(p.folder() + "/kustomization.yaml")} {
			var record string
			for line := range strings.Lines(string(files.Content(file))) {
				if !strings.HasPrefix(line, "#") {
					break
				} else if text, ok := strings.CutPrefix(line, recordPrefix); ok {
					record += text
				}
			}
			if _, err := flux.CheckYAML("the header of "+file, []byte(record)); err != nil {
				return recorded, err
			}
			if err := yaml.Unmarshal([]byte(record), &recorded); err != nil {
				return recorded, fmt.Errorf("the header of %s: %w", file, err)
			}
		}
	}
	return recorded, nil
}

// Configure makes fluxstrap's files those of the setup. An option that is as recorded keeps its files, unless refresh is set.
func (f *Folder) Configure(s Setup, refresh bool) {
	recorded, _ := f.Recorded(f.head) // a header that does not parse is reported by whoever read it first
	was := Setup{Features: recorded.Features, Size: recorded.Size, Platform: recorded.Platform}.parts()
	var transformers []Entry
	reorder := false
	for i, p := range s.parts() {
		if refresh && !p.needsAPI || !reflect.DeepEqual(p.from, was[i].from) {
			reorder = f.write(p) || reorder
		}
		if entry := p.entries()[1]; entry.In(f.files().Content(Kustomization(f.files(), f.Dir()))) {
			transformers = append(transformers, entry)
		}
	}
	// An entry goes to the head of its list, and the order of transformers matters.
	for _, entry := range slices.Backward(transformers) {
		if reorder {
			f.list(f.Dir(), entry.RemoveFrom)
			f.list(f.Dir(), entry.AddTo)
		}
	}
}

// write replaces a part's files and entry, and reports whether it added an entry.
func (f *Folder) write(p part) (listed bool) {
	for _, file := range f.filesOf(f.head, p) {
		f.edits[file] = nil
	}
	var wanted *Entry
	if p.on() && f.err == nil {
		var files map[string][]byte
		files, wanted, f.err = p.render()
		for name, content := range files {
			f.edits[f.File(name)] = content
		}
	}
	for _, entry := range p.entries() {
		switch in := entry.In(f.files().Content(Kustomization(f.files(), f.Dir()))); {
		case wanted != nil && entry == *wanted && !in:
			f.list(f.Dir(), entry.AddTo)
			listed = true
		case in && (wanted == nil || entry != *wanted):
			f.list(f.Dir(), entry.RemoveFrom)
		}
	}
	return listed
}
