package desire

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"github.com/fluxcd/pkg/apis/kustomize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Handover is the move of a Flux from its files in Git to a FluxInstance. It has two stages, and a plan is for one.
//
// First the operator applies Flux's objects, and marks them so that kustomize-controller never prunes them.
// Only then does a commit remove the files. The cluster shows which stage is next, so a killed run continues.
type Handover struct {
	// Objects are those that must have the operator's marks before the files go.
	Objects []*unstructured.Unstructured
	// Protected says that they all have them. The Desired's edits then remove the files.
	Protected bool
	// Files are those that the second stage changes.
	Files []string
	// Lost describes what the files set, and the FluxInstance does not.
	Lost []string
}

// planHandover is for a cluster whose tree has both Flux's files and a FluxInstance.
func planHandover(ctx context.Context, r *request, d *Desired) error {
	h := &Handover{Protected: true}
	d.Operator.Handover = h
	if d.Tree.Root.Err != nil { // its check reports that
		h.Protected = false
		return nil
	}
	edits, after, err := withoutFluxFiles(ctx, r, d)
	if after == nil {
		return err
	}
	h.Files, h.Lost = edits.Paths(), lostInHandover(d, after)
	neighbours, err := findNeighbours(ctx, r, d)
	if err != nil {
		return err
	}
	for _, n := range neighbours {
		if i := slices.IndexFunc(h.Files, func(file string) bool { return n.Inputs[file] }); i >= 0 {
			d.Note(finding.FluxShared.
				Failf("the cluster in %s also reads %s, which the handover takes away", n.Path, h.Files[i]).
				Fixf("give that cluster a copy of its own first"))
		}
	}
	for _, o := range d.Tree.Root.Objects {
		component := o.GetLabels()[flux.ComponentLabel]
		isVital := o.IsFluxKind() ||
			slices.Contains([]string{"Namespace", "CustomResourceDefinition", "Deployment"}, o.GetKind())
		if !isGenerated(d, o) || !isVital || component != "" && !slices.Contains(d.Choice.Components, component) {
			continue
		}
		live, err := r.Cluster.Object(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
		d.FailedRead(err)
		h.Objects, h.Protected = append(h.Objects, o.Unstructured), h.Protected && operator.Protects(live)
	}
	if h.Protected {
		d.Edits, d.Tree = edits, after
	}
	return nil
}

func isGenerated(d *Desired, o scan.Object) bool {
	return o.File == d.Layout.File(render.ComponentsFile) || o.File == d.Layout.File(render.SyncFile)
}

// withoutFluxFiles returns the edits of the second stage, and their Tree. That is nil after an obstacle.
func withoutFluxFiles(ctx context.Context, r *request, d *Desired) (gitrepo.Edits, *model.Tree, error) {
	folder := d.Layout.Edit(d.Base)
	folder.RemoveFlux(d.Tree.Root.Inputs)
	var fault error
	for range 2 {
		edits, err := folder.Edits()
		if fault = cmp.Or(err, d.Base.CheckEdits(edits)); fault != nil {
			break
		}
		after, err := model.Load(ctx, d.Base.With(edits), d.Tree.Start, InputsOf(d, r.state, r.Cluster))
		if err != nil || after.Root.Err == nil {
			return edits, after, err
		}
		fault = after.Root.Err
		folder.RemoveUntargetedPatches()
	}
	d.Note(finding.BuildRoot.Failf("the cluster's path would not build without Flux's files: %v", fault).
		Fixf("give each patch for one of Flux's objects a target, so that it does nothing when the object is gone"))
	d.Flux = nil
	return nil, nil, nil
}

// lostInHandover compares the Flux that the files describe with the one that the operator will run.
func lostInHandover(d *Desired, after *model.Tree) (lost []string) {
	instance := d.Operator.Described
	if instance.SyncName() != d.Layout.Namespace {
		lost = append(lost, fmt.Sprintf("the name of the root Kustomization: sync.name must be %s", d.Layout.Namespace))
	}
	if flux.OlderMinor(instance.NewestVersion(), d.Installed.Version()) {
		lost = append(lost, fmt.Sprintf("the version %s: distribution.version selects an older one", d.Installed.Version()))
	}
	for _, name := range flux.Without(d.Installed.Components.Components, instance.Components()) {
		lost = append(lost, name+", with its CRDs: components does not list it")
	}
	lost = append(lost, lostOptions(*d.Installed.Components, instance)...)

	plain := kube.Where(d.Installed.Objects, func(o *unstructured.Unstructured) bool { return !ssautils.IsCRD(o) })
	customized := instance.Customize(plain)
	for _, o := range d.Tree.Root.Objects {
		original, next := render.Find(plain, o.GetKind(), o.GetName()), render.Find(customized, o.GetKind(), o.GetName())
		var fields []string
		switch {
		case !isGenerated(d, o):
			i := slices.IndexFunc(after.Root.Objects, func(kept scan.Object) bool { return kept.Ref() == o.Ref() })
			if i < 0 {
				lost = append(lost, ssautils.FmtUnstructured(o.Unstructured)+", from "+o.File)
			} else if !reflect.DeepEqual(o.Object, after.Root.Objects[i].Object) {
				lost = append(lost,
					"a patch of "+ssautils.FmtUnstructured(o.Unstructured)+": give it a target, or put it into "+o.File)
			}
		case o.GetKind() == d.Root.Kind:
			fields = lostInSpec(o, d.Root)
		case o.GetKind() == sourcev1.GitRepositoryKind:
			fields = lostInSpec(o, d.Source)
		case original != nil && next != nil:
			fields = lostFields(kube.SettingsOf(original.Object), kube.SettingsOf(o.Object), kube.SettingsOf(next.Object))
		}
		for _, field := range fields {
			if instance.Spec.Cluster.Type != "openshift" || !strings.Contains(field, "securityContext") {
				lost = append(lost, fmt.Sprintf("%s %s: %s", o.GetKind(), o.GetName(), field))
			}
		}
	}
	return lost
}

// lostFields returns what the patches have made of the original, and what next does not have.
func lostFields(original, patched, next kube.Settings) (fields []string) {
	for path, value := range patched {
		if !original.Has(path, value) && !next.Has(path, value) {
			fields = append(fields, strings.TrimSuffix(path+": "+value, ": "))
		}
	}
	for path, value := range original {
		if _, stays := patched[path]; !stays && next.Has(path, value) {
			fields = append(fields, "the removal of "+path)
		}
	}
	slices.Sort(fields)
	return fields
}

// lostInSpec compares a sync object with the operator's. It leaves out what the instance's sync says in its own way.
func lostInSpec(built scan.Object, next runtime.Object) []string {
	spec, _, _ := unstructured.NestedMap(built.Object, "spec")
	for _, name := range []string{"interval", "url", "ref", "path", "secretRef", "sourceRef", "provider"} {
		delete(spec, name)
	}
	wanted, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(next) // API types always convert
	have := kube.SettingsOf(wanted)
	fields := kube.SettingsOf(map[string]any{"spec": spec})
	maps.DeleteFunc(fields, func(path, value string) bool {
		own, isSet := have[path]
		was, errWas := time.ParseDuration(value)
		now, errNow := time.ParseDuration(own)
		return !isSet && value == "false" || errWas == nil && errNow == nil && was == now
	})
	return lostFields(nil, fields, have)
}

// lostOptions covers the options of gotk-components.yaml, which are no patches.
func lostOptions(installed install.Options, instance *operator.Instance) (lost []string) {
	defaults, spec := render.DefaultComponents(installed.Namespace), instance.Spec
	patches := func(text string) bool {
		return slices.ContainsFunc(spec.Kustomize.Patches,
			func(p kustomize.Patch) bool { return strings.Contains(p.Patch, text) })
	}
	if installed.Registry != defaults.Registry && installed.Registry != spec.Distribution.Registry {
		lost = append(lost, "the registry "+installed.Registry+": set distribution.registry")
	}
	if installed.ImagePullSecret != "" && spec.Distribution.ImagePullSecret == "" {
		lost = append(lost, "the image pull Secret "+installed.ImagePullSecret+": set distribution.imagePullSecret")
	}
	if installed.ClusterDomain != cmp.Or(spec.Cluster.Domain, defaults.ClusterDomain) {
		lost = append(lost, "the cluster domain "+installed.ClusterDomain+": set cluster.domain")
	}
	if !installed.WatchAllNamespaces && !patches("--watch-all-namespaces=false") {
		lost = append(lost, "the argument --watch-all-namespaces=false")
	}
	for _, key := range installed.TolerationKeys {
		if !patches(key) {
			lost = append(lost, "the toleration of the taint "+key)
		}
	}
	return lost
}
