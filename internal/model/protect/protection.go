// Package protect finds the edits to a base commit after which a change deletes no data.
//
// It only proposes. The caller predicts the change again with the edits, and asks for more until nothing is left.
package protect

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/manifests/edit"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Protection is one edit to one object.
type Protection struct {
	Object scan.Ref
	// Name says what the edit sets, such as "prune: false". Note is what the user must know about its effect.
	Name, Note string
	field      edit.Field
}

func (p Protection) is(other Protection) bool {
	return p.Object == other.Object && p.Name == other.Name
}

func orphan(k scan.Ref) Protection {
	return Protection{
		k, "deletionPolicy: Orphan", "", edit.Field{Path: []string{"spec", "deletionPolicy"}, Value: "Orphan"},
	}
}

func stopPruning(k scan.Ref) Protection {
	const note = "While it is set, Flux also leaves the other objects that your change takes from that Kustomization."
	return Protection{k, "prune: false", note, edit.Field{Path: []string{"spec", "prune"}, Value: "false"}}
}

func annotate(o scan.Ref) Protection {
	const key = "kustomize.toolkit.fluxcd.io/prune"
	return Protection{
		o, key + ": disabled", "", edit.Field{Path: []string{"metadata", "annotations", key}, Value: "disabled"},
	}
}

func annotateMembers(set scan.Ref) Protection {
	const note = "While it is set, the operator leaves every object of that ResourceSet."
	path := []string{"spec", "commonMetadata", "annotations", operator.PruneAnnotation}
	return Protection{
		set, operator.PruneAnnotation + ": disabled on its objects", note, edit.Field{Path: path, Value: "disabled"},
	}
}

const keepRenderer = `
- kustomize:
    patches:
      - target:
          %s
        patch: |
          apiVersion: v1
          kind: any
          metadata:
            name: any
            annotations:
              helm.sh/resource-policy: keep
`

// keep marks the objects of some kinds in a release, or all of its objects if no kind is given.
func keep(release scan.Ref, kinds []string) Protection {
	what, target := "every object", "name: .*"
	note := "A new release adopts a kept object only if it has the same name. " +
		"Delete the others when you no longer need them."
	if len(kinds) > 0 {
		what, target = strings.Join(kinds, " and "), "kind: "+strconv.Quote(strings.Join(kinds, "|"))
	}
	field := edit.Field{Path: []string{"spec", "postRenderers"}, Value: fmt.Sprintf(keepRenderer, target), Append: true}
	return Protection{release, "a post-renderer with Helm's keep for " + what, note, field}
}

func skipHooks(release scan.Ref) Protection {
	path := []string{"spec", "uninstall", "disableHooks"}
	return Protection{release, "uninstall.disableHooks: true", "", edit.Field{Path: path, Value: "true"}}
}

// In makes the edit in the file from which a Tree has the object. It returns no edit if the Tree lacks the object.
// The files may already have other edits than those of the Tree.
func (p Protection) In(tree *model.Tree, files model.Files) (gitrepo.Edits, error) {
	file := FileOf(tree, p.Object)
	if file == "" {
		return nil, nil
	}
	line := model.NewPlaces(files).OfField(file, p.Object, "")
	if line == 0 {
		return nil, fmt.Errorf("%s is generated, and has no manifest in %s", p.Object, file)
	}
	content, err := files.Read(file)
	if err == nil {
		content, err = p.field.Apply(content, line)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return gitrepo.Edits{file: content}, nil
}

// FileOf returns the file from which a Kustomization of a Tree has an object; empty if none has it.
func FileOf(tree *model.Tree, ref scan.Ref) string {
	for _, o := range tree.Objects() {
		if isNamedBy(ref, o) {
			return o.File
		}
	}
	return ""
}

// isNamedBy ignores the namespace that kustomize gives to a cluster-wide object of a kind that it does not know.
func isNamedBy(ref scan.Ref, o scan.Object) bool {
	got := o.Ref()
	return got == ref || ref.Namespace == "" && got.Name == ref.Name && got.ID().GroupKind == ref.ID().GroupKind
}
