package scan

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/kustomize"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// compiled is what kustomize makes of a path, before substitution.
type compiled struct {
	objects []Object
	err     error
	gaps    []string
	// remoteBase, inputs and usesSOPS are as in Build.
	remoteBase string
	inputs     []string
	usesSOPS   bool
	// seen is what the result depends on, besides its recipe.
	seen observations
	// substituted is its last substitution. All copies share it.
	substituted *atomic.Pointer[substituted]
}

// shape returns the part of a spec that kustomize sees.
func shape(s *kustomizev1.KustomizationSpec) *kustomizev1.KustomizationSpec {
	return &kustomizev1.KustomizationSpec{
		Path: cleanPath(s.Path), TargetNamespace: s.TargetNamespace, NamePrefix: s.NamePrefix, NameSuffix: s.NameSuffix,
		Patches: s.Patches, Images: s.Images, Components: s.Components, IgnoreMissingComponents: s.IgnoreMissingComponents,
		BuildMetadata: s.BuildMetadata,
	}
}

// run builds the job's path. The error is for failures that are not the repository's.
func (j job) run(ctx context.Context, g *globals) (compiled, error) {
	a := newView(j.key.artifact)
	out, err := compile(ctx, a, shape(j.spec), j.decryption, g)
	out.seen, out.substituted = a.seen, &atomic.Pointer[substituted]{}
	return out, err
}

func compile(
	ctx context.Context, a *view, spec *kustomizev1.KustomizationSpec, d decryption, g *globals,
) (out compiled, err error) {
	if what := a.opaqueAt(spec.Path); what != "" {
		return compiled{gaps: []string{spec.Path + " is in " + what}}, nil
	}
	if !a.hasDir(spec.Path) {
		return compiled{err: &PathError{spec.Path, cmp.Or(a.whyAbsent(spec.Path), "is not a folder")}}, nil
	}
	e, err := newExport(a, g)
	if err != nil {
		return compiled{}, err
	}
	// kustomize cannot be interrupted, and a second Ctrl-C ends the process at once. So the first removes the folder.
	e.cancelled = ctx.Err
	stop := context.AfterFunc(ctx, func() { _ = os.RemoveAll(e.root) })
	defer func() {
		stop()
		err = errors.Join(cmp.Or(ctx.Err(), e.failure), os.RemoveAll(e.root))
	}()

	if out.err = e.generate(spec); out.err != nil {
		return out, nil
	}
	if d.enabled {
		e.decryptSources(spec.Path, d.keys, map[string]bool{})
	}
	out.objects, out.err = e.build(spec.Path)
	if out.err != nil {
		if err := e.checkManifests(); err != nil {
			return compiled{err: err}, nil
		}
	}
	switch {
	case out.err != nil && e.decrypted.err != nil:
		e.decrypted.needed = true
		e.leaveOut("the build needs a file that cannot be decrypted: " + e.decrypted.err.Error())
	case out.err != nil && e.sealed != "":
		e.leaveOut(e.sealed + " is encrypted, and the build needs its content")
	}
	if out.err != nil && len(e.gaps) > 0 {
		// What was left out may be just what the build lacks, so it is tried without all that can depend on that.
		e.lenient = true
		out.objects, out.err = e.build(spec.Path)
		if e.isLocal(out.err) {
			e.gaps = nil
		} else {
			out.err = nil
		}
	}
	if e.limits.err != nil {
		return compiled{err: e.limits.err}, nil
	}
	out.gaps, out.remoteBase = e.gaps, e.remoteBase
	for _, name := range slices.Sorted(maps.Keys(e.contents)) {
		out.inputs = append(out.inputs, a.origin(name))
		out.usesSOPS = out.usesSOPS || bytes.Contains(e.contents[name], []byte(sopsMarker))
	}
	for i := range out.objects {
		out.usesSOPS = out.usesSOPS || out.objects[i].Encrypted // a Secret's data has its SOPS files in base64
		d.finish(&out.objects[i], &e.decrypted)
	}
	return out, nil
}

// generate has Flux's generator make the kustomization that the build starts from.
func (e *export) generate(spec *kustomizev1.KustomizationSpec) error {
	e.reach(spec.Path)
	e.manifests = e.reachManifests(spec.Path)
	for _, component := range spec.Components {
		e.reach(cleanPath(path.Join(spec.Path, component)))
	}
	for i, patch := range spec.Patches {
		e.limits.checkInline(fmt.Sprintf("spec.patches[%d] of the Kustomization for %s", i, spec.Path), patch.Patch)
	}
	if e.limits.err != nil {
		return e.limits.err
	}
	object, err := asUnstructured(&kustomizev1.Kustomization{Spec: *spec})
	if err != nil {
		return err
	}
	defer e.globals.acquire()()
	data, file, _, err := kustomize.NewGenerator(e.root, object).GenerateManifest(e.abs(spec.Path))
	if err == nil {
		e.generated[e.rel(file)] = data
		return nil
	}
	if file := e.kustomizationIn(spec.Path); file != "" {
		return e.kustomizationError(file, err)
	}
	return fmt.Errorf("%s: %w", e.artifact.origin(spec.Path), e.presentable(err))
}

// checkManifests returns the error of the first file that Flux's generator would refuse. The generator sees
// only empty files here, so that a build which succeeds parses each file once.
func (e *export) checkManifests() error {
	defer e.globals.acquire()()
	for _, name := range e.manifests {
		if err := e.checkManifest(name); err != nil {
			return err
		}
	}
	return nil
}

func asUnstructured(ks *kustomizev1.Kustomization) (unstructured.Unstructured, error) {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(ks)
	if err != nil {
		return unstructured.Unstructured{}, fmt.Errorf("encode Kustomization %s: %w", ks.Name, err)
	}
	return unstructured.Unstructured{Object: object}, nil
}

func (e *export) build(dir string) (objects []Object, err error) {
	defer e.globals.acquire()()
	defer func() {
		if err != nil {
			objects, err = nil, e.explain(dir, err)
		}
	}()
	defer recoverTo(&err)
	options := &krusty.Options{LoadRestrictions: types.LoadRestrictionsNone, PluginConfig: types.DisabledPluginConfig()}
	built, err := krusty.MakeKustomizer(options).Run(e, e.abs(dir))
	if err != nil {
		return nil, err
	}
	for _, res := range built.Resources() {
		obj, err := e.object(dir, res)
		if err != nil {
			return nil, err
		}
		if !ssautil.IsKustomization(obj.Unstructured) {
			objects = append(objects, obj)
		}
	}
	return objects, nil
}

func (e *export) object(dir string, res *resource.Resource) (Object, error) {
	name, err := e.originOf(dir, res)
	if err != nil {
		return Object{}, fmt.Errorf("read the origin of %s: %w", res.CurId(), err)
	}
	if err := errors.Join(res.PipeE(kyaml.ClearAnnotation(originKey)),
		kyaml.ClearEmptyAnnotations(&res.RNode)); err != nil {
		return Object{}, fmt.Errorf("remove the origin of %s: %w", res.CurId(), err)
	}
	obj := Object{File: e.artifact.origin(name)}
	obj.Unstructured, err = fromResource(res)
	if err == nil && !ssautil.IsKubernetesObject(obj.Unstructured) {
		err = errIncomplete
	}
	switch {
	case err != nil && e.artifact.hasFile(name):
		return Object{}, e.manifestError(name, e.presentable(err))
	case err != nil:
		return Object{}, fmt.Errorf("%s: %w", obj.File, err)
	}
	obj.Encrypted = IsSealed(obj.Unstructured)
	return obj, nil
}

// originKey is the annotation in which kustomize records an object's file, as YAML.
const originKey = "config.kubernetes.io/origin"

// originOf returns the artifact's path of an object's file. It parses the annotation once for each file.
func (e *export) originOf(dir string, res *resource.Resource) (string, error) {
	text := res.GetAnnotations(originKey)[originKey]
	if e.origins[text] == "" {
		origin, err := res.GetOrigin()
		if err != nil || origin == nil {
			return dir, err
		}
		e.origins[text] = path.Join(dir, filepath.ToSlash(cmp.Or(origin.Path, origin.ConfiguredIn)))
	}
	return e.origins[text], nil
}

func fromResource(res *resource.Resource) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	data, err := toJSON(res)
	if err == nil {
		err = utiljson.Unmarshal(data, &obj.Object)
	}
	if err != nil {
		return nil, fmt.Errorf("decode %s %s: %w", res.GetKind(), res.GetName(), err)
	}
	return obj, nil
}

// toJSON has the result of res.MarshalJSON, which first prints the object as YAML and parses that again.
// In yaml 3.0 that can add line breaks to a block of text, and Flux applies those too. Other objects skip it.
func toJSON(res *resource.Resource) ([]byte, error) {
	if hasBlock(res.YNode()) {
		return res.MarshalJSON()
	}
	var fields map[string]any
	if err := res.YNode().Decode(&fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func hasBlock(node *kyaml.Node) bool {
	return node.Style&kyaml.FoldedStyle != 0 || strings.Contains(node.Value, "\n") ||
		slices.ContainsFunc(node.Content, hasBlock)
}
