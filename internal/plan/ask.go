package plan

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// Answers is what the API server said when asked about the plan. Asking changes nothing.
type Answers struct {
	// Lacking are the rights that the run uses and the caller does not have.
	Lacking facts.Fact[[]cluster.Permission]
	// Flux holds the dry runs of Flux's changed objects and of their pods.
	Flux []Answer
	// Root holds those of the user's objects in the cluster's path.
	Root []Answer
	// PodsUnasked says that some pods cannot be tried until their namespace, quota and ServiceAccount exist.
	PodsUnasked bool
	// Unsigned says that the source checks signatures, and would not accept our commit's.
	Unsigned bool
}

// Answer is the result of one dry run.
type Answer struct {
	scan.Object
	Err error
}

// Ask puts the plan to the API server, by dry runs and reviews of the given rights.
func (p *Plan) Ask(ctx context.Context, f *facts.Facts, rights []cluster.Permission) {
	if f.Kube == nil {
		return
	}
	var reviews sync.WaitGroup
	defer reviews.Wait()
	reviews.Go(func() { p.Answers.Lacking.Value, p.Answers.Lacking.Err = f.Kube.MissingPermissions(ctx, rights) })

	if len(p.Edits) > 0 {
		p.Answers.Unsigned = !f.Accepts(ctx, p.Source) || f.Install.FromGit() && !f.Accepts(ctx, f.Install.Source)
	}

	changed := p.Changed()
	changed = append(changed, p.pods(changed)...)
	p.Answers.Flux = make([]Answer, len(changed))
	_ = cluster.ForEach(changed, func(i int, o *Object) error {
		p.Answers.Flux[i].Unstructured = o.Unstructured
		o.Leftovers, p.Answers.Flux[i].Err = f.Kube.DryRun(ctx, o.Unstructured)
		return nil
	})

	p.Answers.Root = p.untried(f)
	_ = cluster.ForEach(p.Answers.Root, func(i int, a Answer) error {
		_, err := f.Kube.DryRun(ctx, a.Unstructured)
		if cluster.Classify(err) == cluster.Malformed { // it may only clash with fields that Flux would remove
			live, _ := f.Kube.Live(ctx, a.Unstructured)
			cluster.InheritOwnerLabels(a.Unstructured, live)
			_, err = f.Kube.DryRun(ctx, a.Unstructured)
		}
		p.Answers.Root[i].Err = err
		return nil
	})
}

// pods returns a pod of each changed Deployment for which admission would give a true answer.
func (p *Plan) pods(changed []*Object) []*Object {
	missing := func(kind, name string) bool {
		return slices.ContainsFunc(changed, func(o *Object) bool {
			return o.Action == Create && o.GetKind() == kind && (name == "" || o.GetName() == name)
		})
	}
	var pods []*Object
	for _, o := range changed {
		for _, d := range typed[appsv1.Deployment]([]*unstructured.Unstructured{o.Unstructured}, "Deployment") {
			template := d.Spec.Template
			if missing("Namespace", "") || missing("ResourceQuota", "") || missing("ServiceAccount", template.Spec.ServiceAccountName) {
				p.Answers.PodsUnasked = true
				continue
			}
			template.Name, template.Namespace = d.Name, d.Namespace
			pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			if fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod); err == nil {
				pods = append(pods, &Object{Unstructured: &unstructured.Unstructured{Object: fields}})
			}
		}
	}
	return pods
}

// untried returns the user's objects in the root path that Flux has not shown to apply.
// Secrets stay out of it: an error would quote them.
func (p *Plan) untried(f *facts.Facts) []Answer {
	if p.Scan == nil {
		return nil
	}
	var applied []kustomizev1.ResourceRef
	if root := f.Install.Root; root != nil && root.Status.Inventory != nil && p.Head.Commit() != "" &&
		strings.HasSuffix(root.Status.LastAppliedRevision, p.Head.Commit()) {
		applied = root.Status.Inventory.Entries
	}
	var answers []Answer
	for _, o := range p.Scan.Root.Objects {
		id := object.UnstructuredToObjMetadata(o.Unstructured).String()
		if !o.Encrypted && !ssautils.IsSecret(o.Unstructured) && !isIgnoredByFlux(o.Unstructured) && !p.isFlux(o) &&
			!slices.ContainsFunc(applied, func(ref kustomizev1.ResourceRef) bool { return ref.ID == id }) {
			answers = append(answers, Answer{Object: o})
		}
	}
	return answers
}

// Permissions returns what carrying out the plan takes, apart from watching Flux at work.
func (p *Plan) Permissions() []cluster.Permission {
	namespace := p.Layout.Namespace
	rights := cluster.Permissions("", "secrets", namespace, "get")
	if p.Empty() {
		return rights
	}
	rights = append(rights, cluster.InstallLease().Permissions()...)
	if p.Credential.During != nil || p.Credential.After != nil {
		rights = append(rights, cluster.Permissions("", "secrets", namespace, "create", "patch")...)
	}
	if len(p.Credential.Discard) > 0 {
		rights = append(rights, cluster.Permissions("", "secrets", namespace, "delete")...)
	}
	for _, o := range p.Changed() {
		if p.ByHand() || slices.Contains(p.Inputs, o) || o == p.SourceObject() {
			rights = append(rights, cluster.PermissionsOn(o.Unstructured, "create", "patch")...)
		}
	}
	for _, o := range p.Remove {
		rights = append(rights, cluster.PermissionsOn(o, "delete")...)
	}
	for _, crd := range p.Migrate {
		rights = append(rights, cluster.Permissions(crd.Spec.Group, crd.Spec.Names.Plural, "", "list", "patch")...)
	}
	if len(p.Restart) > 0 {
		rights = append(rights, cluster.Permissions("", "pods", namespace, "delete")...)
	}
	return rights
}

// SourceObject returns the root's GitRepository among the plan's objects, or nil.
func (p *Plan) SourceObject() *Object {
	source := render.Find(p.Wanted(), "GitRepository", p.Layout.Namespace)
	if i := slices.Index(p.Wanted(), source); i >= 0 {
		return p.Objects[i]
	}
	return nil
}

// Overtaken reports whether the Git Secret has changed since it was planned on, as it has if another run got there first.
func (p *Plan) Overtaken(ctx context.Context, f *facts.Facts) bool {
	c := p.Credential
	if c.During == nil {
		return false
	}
	now, err := cluster.Get[corev1.Secret](ctx, f.Kube, c.During.Namespace, c.During.Name)
	return err == nil && now != nil && (c.Before == nil || now.ResourceVersion != c.Before.ResourceVersion)
}
