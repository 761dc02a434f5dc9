package render

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"
	kustypes "sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

// Folder collects edits to Flux's folder, and keeps its kustomization file in step.
// After the first error it does nothing; Edits returns that error.
type Folder struct {
	Layout
	head  *gitrepo.Snapshot
	edits gitrepo.Edits
	err   error
}

// Edit starts from the files of head.
func (l Layout) Edit(head *gitrepo.Snapshot) *Folder {
	return &Folder{Layout: l, head: head, edits: gitrepo.Edits{}}
}

// Edits returns what has changed.
func (f *Folder) Edits() (gitrepo.Edits, error) { return f.head.Changes(f.edits), f.err }

func (f *Folder) files() *gitrepo.Snapshot { return f.head.With(f.edits) }

// Set adds edits to any files of the repository.
func (f *Folder) Set(edits gitrepo.Edits) { maps.Copy(f.edits, edits) }

// Write sets a file's content, and lists it.
func (f *Folder) Write(entry Entry, content []byte) {
	f.edits[f.File(entry.file)] = content
	f.list(f.Dir(), entry.AddTo)
}

// Remove deletes a file and its entry.
func (f *Folder) Remove(entry Entry) {
	f.edits[f.File(entry.file)] = nil
	f.list(f.Dir(), entry.RemoveFrom)
}

// Append adds objects to a file that may contain some already.
func (f *Folder) Append(entry Entry, objects []*unstructured.Unstructured) {
	if len(objects) == 0 {
		return
	}
	content := f.files().Content(f.File(entry.file))
	if content == nil {
		content = []byte("# Settings that " + SyncFile + " cannot hold, since it is generated. Edit them as you like.")
	}
	for _, object := range objects {
		content = fmt.Appendf(nil, "%s\n---\n%s", strings.TrimSpace(string(content)), strings.TrimSuffix(ssautils.ObjectToYAML(object), "---\n"))
	}
	f.Write(entry, content)
}

// Complete gives the folder a kustomization file if it has none. Like the flux
// CLI's, it lists the two generated files and whatever else the folder contains.
func (f *Folder) Complete() {
	if f.err != nil || Kustomization(f.files(), f.Dir()) != "" {
		return
	}
	k := kustypes.Kustomization{
		TypeMeta:  kustypes.TypeMeta{APIVersion: kustypes.KustomizationVersion, Kind: kustypes.KustomizationKind},
		Resources: []string{ComponentsFile, SyncFile},
	}
	for _, file := range f.head.Under(f.Dir()) {
		name := strings.TrimPrefix(file, f.Dir()+"/")
		if folder, _, nested := strings.Cut(name, "/"); nested && Kustomization(f.head, f.File(folder)) != "" {
			k.Resources = append(k.Resources, folder)
		} else if slices.Contains([]string{".yaml", ".yml"}, path.Ext(name)) {
			objects, err := Objects(f.head, file)
			if errors.Is(err, flux.ErrLimit) {
				f.err = err // Flux may have applied the file, and would prune its objects if the list left it out
				return
			}
			if len(objects) > 0 {
				k.Resources = append(k.Resources, name)
			}
		}
	}
	slices.Sort(k.Resources)
	k.Resources = slices.Compact(k.Resources)
	f.edits[f.File(konfig.DefaultKustomizationFileName())], f.err = yaml.Marshal(k)
}

// Link lists the folder in the kustomization file of the cluster's path, if there is one.
func (f *Folder) Link() { f.list(f.Path, Resource(f.Namespace).AddTo) }

// RemoveAll deletes the folder, and its entry in the cluster's path.
func (f *Folder) RemoveAll() {
	for _, file := range f.head.Under(f.Dir()) {
		f.edits[file] = nil
	}
	f.list(f.Path, Resource(f.Namespace).RemoveFrom)
}

// list edits a folder's kustomization file. Without one, Flux applies every file anyway.
func (f *Folder) list(dir string, edit func([]byte) ([]byte, error)) {
	file := Kustomization(f.files(), dir)
	if file == "" || f.err != nil {
		return
	}
	if f.edits[file], f.err = edit(f.files().Content(file)); f.err != nil {
		f.err = fmt.Errorf("%s: %w", file, f.err)
	}
}
