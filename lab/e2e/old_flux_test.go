package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/release"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
	labrelease "github.com/fluxstrap/fluxstrap/lab/release"
)

// The lab cannot run old controllers. So an old Flux is made from a working new one: its objects are created again
// under the old release's real CRDs, with their status. Its pods are only reported as running.

// flux0 stands for the last release before 2.0. Its CRDs are those of 2.2.3, without the versions that came later.
const flux0 = "v0.41.2"

// withPublishedReleases returns the world with every release of Flux from 2.2.3 on, and with no default version.
func (w *world) withPublishedReleases() *world {
	w.Helper()
	server := must(labrelease.ServePublished(w.Context(), shared.Tools))(w)
	w.Cleanup(server.Close)
	return w.with("FLUXSTRAP_MANIFESTS="+server.URL, "FLUXSTRAP_VERSION=")
}

// componentsOf returns the objects of a release's gotk-components.yaml.
func (w *world) componentsOf(version string, controllers ...string) []*unstructured.Unstructured {
	w.Helper()
	server := must(labrelease.ServePublished(w.Context(), shared.Tools))(w)
	defer server.Close()
	options := render.DefaultComponents(fluxNS)
	options.Version, options.Components = strings.Replace(version, flux0, "v2.2.3", 1), controllers
	source := release.Source{Release: config.Release{Manifests: server.URL}, HTTP: http.DefaultClient}
	objects := w.parse(strings.ReplaceAll(must(source.Generate(w.Context(), options))(w), options.Version, version))
	if version != flux0 {
		return objects
	}
	for _, o := range objects {
		editVersions(o, func(versions []map[string]any) []map[string]any {
			versions = slices.DeleteFunc(versions, func(v map[string]any) bool {
				return slices.Contains([]any{"v1", "v2beta2", "v1beta3"}, v["name"])
			})
			return storing(versions, len(versions)-1)
		})
	}
	return objects
}

func (w *world) parse(manifests string) []*unstructured.Unstructured {
	w.Helper()
	return must(ssautils.ReadObjects(strings.NewReader(manifests)))(w)
}

// editVersions changes the versions of an object that is a CRD. They are sorted, the oldest first.
func editVersions(o *unstructured.Unstructured, edit func([]map[string]any) []map[string]any) {
	if !ssautils.IsCRD(o) {
		return
	}
	spec := o.Object["spec"].(map[string]any)
	var versions []map[string]any
	for _, v := range spec["versions"].([]any) {
		versions = append(versions, v.(map[string]any))
	}
	slices.SortFunc(versions, func(a, b map[string]any) int {
		if upgrade.Newer(a["name"].(string), b["name"].(string)) {
			return 1
		}
		return -1
	})
	var edited []any
	for _, v := range edit(versions) {
		edited = append(edited, v)
	}
	spec["versions"] = edited
}

func storing(versions []map[string]any, stored int) []map[string]any {
	for i, v := range versions {
		v["storage"] = i == stored
	}
	return versions
}

// storingOldest returns copies of the CRDs among the objects, which store their oldest version.
func storingOldest(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	crds, _ := kube.OfKind(objects, "CustomResourceDefinition")
	for i := range crds {
		crds[i] = crds[i].DeepCopy()
		editVersions(crds[i], func(versions []map[string]any) []map[string]any { return storing(versions, 0) })
	}
	return crds
}

func apisOf(objects []*unstructured.Unstructured) upgrade.APIs {
	return upgrade.APIsOf(kube.AllAs[apiextensionsv1.CustomResourceDefinition](objects, "CustomResourceDefinition"))
}

var typeLines = regexp.MustCompile(`apiVersion: (\S+\.fluxcd\.io)/\w+\n *kind: (\w+)`)

// atVersionsOf gives each Flux object in a file the version that the CRDs store.
func atVersionsOf(apis upgrade.APIs, content string) string {
	return typeLines.ReplaceAllStringFunc(content, func(lines string) string {
		match := typeLines.FindStringSubmatch(lines)
		for kind := range apis {
			if kind.Group == match[1] && kind.Kind == match[2] {
				_, rest, _ := strings.Cut(lines, "\n")
				return fmt.Sprintf("apiVersion: %s\n%s", apis.Stored(kind).GroupVersion(), rest)
			}
		}
		return lines
	})
}

// fluxObjects returns the live objects of Flux's kinds, and their CRDs.
func (w *world) fluxObjects() (objects, crds []*unstructured.Unstructured) {
	w.Helper()
	for _, kind := range flux.Kinds() {
		if definition := w.get(crd(kind.CRD())); definition != nil {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(apisOf([]*unstructured.Unstructured{definition}).Stored(kind.GroupKind))
			w.check(w.cluster.Client.List(w.Context(), list))
			for i := range list.Items {
				objects = append(objects, &list.Items[i])
			}
			crds = append(crds, definition)
		}
	}
	return objects, crds
}

func refTo(o *unstructured.Unstructured) ref {
	return ref{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()}
}

func (w *world) applyAs(manager string, objects ...*unstructured.Unstructured) {
	w.Helper()
	for _, o := range objects {
		w.await(refTo(o).String()+" to be served", func() bool {
			err := w.cluster.Client.Apply(w.Context(), client.ApplyConfigurationFromUnstructured(o.DeepCopy()),
				client.FieldOwner(manager), client.ForceOwnership)
			w.expect(err == nil || kube.IsAbsent(err), "%s to be applied: %v", refTo(o), err)
			return err == nil
		})
	}
}

// age turns the running Flux into one of an older release, in the cluster and in Git.
// Every object is stored at the oldest version that the release serves. Edit, if given, changes each old file.
func (w *world) age(version string, edit func(content string) string) {
	w.Helper()
	controllers := slices.DeleteFunc(flux.Components(), func(name string) bool { return w.get(controller(name)) == nil })
	components := w.componentsOf(version, controllers...)
	oldest := storingOldest(components)
	for _, name := range slices.Concat([]string{flux.Kustomize}, controllers) {
		w.stop(name)
	}
	before, crds := w.fluxObjects()
	for _, o := range before {
		w.patch(refTo(o), `{"metadata":{"finalizers":null}}`)
	}
	for _, definition := range crds {
		w.check(w.cluster.Client.Delete(w.Context(), definition))
	}
	for _, definition := range crds {
		w.await(definition.GetName()+" to go", func() bool { return w.get(refTo(definition)) == nil })
	}
	w.applyAs(flux.Kustomize, oldest...)

	old := files{folder + "gotk-components.yaml": must(ssautils.ObjectsToYAML(components))(w)}
	for name, content := range w.files() {
		if old[name] != "" || !typeLines.MatchString(content) {
			continue
		}
		old[name] = atVersionsOf(apisOf(oldest), content)
		if edit != nil {
			old[name] = edit(old[name])
		}
		for _, o := range w.parse(old[name]) {
			w.restore(o, render.Find(before, o.GetKind(), o.GetName()), version)
		}
	}
	w.commit(old)

	for _, o := range components {
		o.SetLabels(withOwner(o.GetLabels()))
		if o.GetKind() == "Deployment" && !flux.Older(version, "v2.7.0") { // the lab has no program for this name
			o = w.parse(strings.Replace(ssautils.ObjectToYAML(o), "fluxcd/"+o.GetName(), "fluxcd/old", 1))[0]
		}
		w.applyAs(flux.Kustomize, o)
	}
	w.await("the old controllers to run", func() bool {
		return !slices.ContainsFunc(controllers, func(name string) bool { return kube.IsDown(w.deployment(name)) })
	})
}

func withOwner(labels map[string]string) map[string]string {
	labels[flux.OwnerNameLabel], labels[flux.OwnerNamespaceLabel] = fluxNS, fluxNS
	return labels
}

// restore creates an object from Git as the old controllers would have left it.
func (w *world) restore(o, before *unstructured.Unstructured, version string) {
	w.Helper()
	if before == nil {
		return
	}
	o.SetLabels(before.GetLabels())
	w.applyAs(flux.Kustomize, o)
	live := w.get(refTo(o))
	live.SetFinalizers(before.GetFinalizers())
	w.check(w.cluster.Client.Update(w.Context(), live, client.FieldOwner("gotk-controller")))
	status, found := before.Object["status"].(map[string]any)
	if !found {
		return
	}
	status["observedGeneration"] = live.GetGeneration()
	if version == flux0 && status["history"] != nil {
		status = map[string]any{"conditions": status["conditions"], "lastReleaseRevision": int64(1)}
	}
	live.Object["status"] = status
	w.check(w.cluster.Client.Status().Update(w.Context(), live, client.FieldOwner("gotk-controller")))
}
