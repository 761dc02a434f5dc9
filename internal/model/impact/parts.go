package impact

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// A part stands for objects that the files do not show, such as those of a remote base. It has the form of an object,
// so that the rules for pruning, finalizers and marks apply to it too. Its name describes it to the user.
// Only a cluster from Apply has parts: a real one has inventories.
var partKind = schema.GroupKind{Group: "fluxstrap.invalid", Kind: "Part"}

// newPart returns a part of an owner. If its inputs differ in two commits, its objects may differ too.
func newPart(owner object.ObjMetadata, what string, inputs any, mayHoldData bool) scan.Object {
	part := kube.New(partKind.WithVersion("v1"), owner.String(), what)
	text, _ := json.Marshal(inputs) // they are all parsed from YAML
	part.Object["version"], part.Object["mayHoldData"] = fmt.Sprintf("%x", sha256.Sum256(text)), mayHoldData
	return scan.Object{Unstructured: part}
}

func isPart(o scan.Object) bool {
	return o.GetKind() == partKind.Kind && o.GroupVersionKind().Group == partKind.Group
}

func versionOfPart(part *unstructured.Unstructured) any { return part.Object["version"] }

// partsOf returns the parts of what a Kustomization applies. The build is empty if there is none for this spec.
func (x *index) partsOf(ks *kustomizev1.Kustomization, b scan.Build) (parts []scan.Object) {
	owner, dir := kustomizationID(ks.Namespace, ks.Name), path.Join(".", ks.Spec.Path)
	switch {
	case b.Err != nil && b.Ref() == x.Root.Ref() && x.filesIn(dir) == nil: // the cluster does not exist yet
	case b.Err != nil:
		parts = append(parts, newPart(owner, brokenBuild, nil, true))
	case ks.Spec.KubeConfig != nil || b.SourceUnknown:
		source := scan.SourceOf(ks)
		inputs := []any{source, x.specOf(source), ks.Spec.Patches, ks.Spec.Components, x.variablesOf(ks)}
		what := "the path " + dir + " of another source"
		if source == x.SourceRef() {
			what, inputs = "the path "+dir+", which was not built", append(inputs, x.filesFrom(dir))
		}
		parts = append(parts, newPart(owner, what+x.namingOf(ks, nil), inputs, true))
	}
	parts = append(parts, x.partsOfGaps(ks, b)...)
	if values := x.variablesInNames(ks, b); values != nil {
		parts = append(parts, newPart(owner, "the names that come from hidden variables", values, false))
	}
	if common := ks.Spec.CommonMetadata; common != nil {
		ssautils.SetCommonMetadata(scan.Plain(parts), common.Labels, common.Annotations)
	}
	return parts
}

// partsOfGaps returns one part for each remote base or other gap, and each way in which its objects are named.
func (x *index) partsOfGaps(ks *kustomizev1.Kustomization, b scan.Build) (parts []scan.Object) {
	if len(b.Gaps) == 0 {
		return nil
	}
	parents, inputs := x.parentsAmong(b.Inputs), map[string][]any{}
	for _, gap := range b.Gaps {
		file, address, isRemote := strings.Cut(gap, scan.ListsRemote)
		what, chains := "the remote base "+revision.ReplaceAllString(address, ""), [][]*overlay{nil}
		if !isRemote {
			what, address = "what could not be read ("+gap+")", fmt.Sprint(x.filesIn(x.Files.Submodules()...))
		} else if listing := x.overlayIn(path.Dir(file)); listing != nil {
			chains = chainsTo([]*overlay{listing}, parents)
		}
		for _, chain := range chains {
			name := what + x.namingOf(ks, chain)
			inputs[name] = append(inputs[name], address, ks.Spec.Patches)
			components := componentsOf(ks)
			for _, o := range chain {
				components = append(components, o.resolve(o.Components...)...)
			}
			for _, o := range x.withComponents(slices.Clone(chain), components, nil) {
				inputs[name] = append(inputs[name], x.patchesOf(o)...)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		parts = append(parts, newPart(kustomizationID(ks.Namespace, ks.Name), name, inputs[name], true))
	}
	return parts
}

// brokenBuild is the part of a Kustomization that does not build. Its cluster still has what it applied before.
const brokenBuild = "what it applied before its build broke"

// revision matches what selects a version in the address of a remote base,
// so that an update is not taken for a removal.
var revision = regexp.MustCompile(`\?.*|/(v?\d+(\.\d+)+[^/]*|[a-z-]*v?\d+\.\d+[^/]*|[0-9a-f]{40}|main|master|latest)\b|-v?\d+(\.\d+)+`)

// variablesOf returns what Git has of the variables of a Kustomization.
func (x *index) variablesOf(ks *kustomizev1.Kustomization) []any {
	if ks.Spec.PostBuild == nil {
		return nil
	}
	variables := []any{ks.Spec.PostBuild}
	for _, from := range ks.Spec.PostBuild.SubstituteFrom {
		if source, inGit := x.objects[scan.RefTo(from.Kind, ks.Namespace, from.Name)]; inGit {
			variables = append(variables, scan.Data(source.Unstructured))
		}
	}
	return variables
}

var variable = regexp.MustCompile(`\$\{(\w+)`)

// variablesInNames returns what Git has for the variables that are left in the names of a build's objects.
// SOPS keeps the ciphertext of a value that an edit does not change.
func (x *index) variablesInNames(ks *kustomizev1.Kustomization, b scan.Build) (values []string) {
	if ks.Spec.PostBuild == nil {
		return nil
	}
	for _, o := range b.Objects {
		for _, match := range variable.FindAllStringSubmatch(o.GetNamespace()+o.GetName(), -1) {
			for _, from := range ks.Spec.PostBuild.SubstituteFrom {
				value := from.Kind + "/" + from.Name
				if source, inGit := x.objects[scan.RefTo(from.Kind, ks.Namespace, from.Name)]; inGit {
					value += source.Field("stringData."+match[1]) + source.Field("data."+match[1])
				}
				values = append(values, match[1]+value)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// foldParts replaces the deletion of each part with a statement about its owner.
func (p *prediction) foldParts() {
	isOfPart := func(d Deletion) bool { return d.ID.GroupKind == partKind }
	parts := kube.Where(p.Deletions, isOfPart)
	p.Deletions = slices.DeleteFunc(p.Deletions, isOfPart)
	for _, part := range parts {
		owner, what := part.Ways[0].From, part.ID.Name
		i := slices.IndexFunc(p.Deletions, func(d Deletion) bool { return d.ID == owner })
		// The fix of a build usually keeps what it applied.
		isFixed := what == brokenBuild && !slices.ContainsFunc(part.Ways, func(w Way) bool { return w.Cause == Finalized })
		switch {
		case part.Object.Object["mayHoldData"] != true || isFixed:
			p.Unknown = append(p.Unknown, Unknown{owner, what})
		case i >= 0:
			p.Deletions[i].Data, p.Deletions[i].Takes = true, cmp.Or(p.Deletions[i].Takes, what)
		default:
			part.ID, part.Object = owner, p.before.imagined.objects[owner]
			part.Cause, part.Takes, part.Data, part.Certain = PartRemoved, what, true, false
			part.Via = slices.DeleteFunc(part.Via, func(id object.ObjMetadata) bool { return id == owner })
			p.Deletions = append(p.Deletions, part)
		}
	}
}
