package teardown

import (
	"context"
	"fmt"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

// Run carries the plan out. A controller that still ran when its objects went
// would prune what they applied, so each step is confirmed before the next.
// flux2's pkg/uninstall is not used: it ignores failed lists, and never waits.
func Run(ctx context.Context, f *facts.Facts, p *Plan) error {
	for _, step := range []func(context.Context, *facts.Facts) error{p.stopControllers, p.removeCRDs, p.removeRest, p.removeCredential, p.removeFromGit} {
		if err := step(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) stopControllers(ctx context.Context, f *facts.Facts) error {
	deployments := p.parts(func(o *unstructured.Unstructured) bool { return o.GetKind() == "Deployment" })
	if root := f.Install.Root; root != nil && !root.Spec.Suspend && len(deployments) > 0 {
		if err := f.Kube.Suspend(ctx, client.ObjectKeyFromObject(root)); err != nil {
			return err
		}
	}
	f.Progress.Startf("stopping the controllers")
	// An apply that is under way could bring the others back, so kustomize-controller and its shards go first.
	first := p.parts(func(o *unstructured.Unstructured) bool {
		return slices.Contains(deployments, o) && flux.ControllerOf(o.GetName()) == flux.Kustomize
	})
	for _, group := range [][]*unstructured.Unstructured{first, deployments} {
		if err := f.Kube.Stop(ctx, group, f.Config.Timeout); err != nil {
			return err
		}
	}
	// The pods of an earlier, interrupted run's Deployments may still be at work.
	ctx, cancel := context.WithTimeout(ctx, f.Config.Timeout)
	defer cancel()
	pods := cluster.Selection{Resource: cluster.Resource("", "pods"), Namespace: f.Install.Namespace}
	err := cluster.Until(ctx, f.Kube, pods, func(pods []*unstructured.Unstructured) bool {
		return !slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool {
			return flux.ControllerOf(pod.GetLabels()["app"]) != ""
		})
	})
	if err == nil && len(deployments) > 0 {
		f.Progress.Changef("stopped the controllers")
	}
	return err
}

func (p *Plan) removeCRDs(ctx context.Context, f *facts.Facts) error {
	crds := p.parts(ssautils.IsCRD)
	if len(crds) == 0 {
		return nil
	}
	f.Progress.Startf("removing Flux's objects and CRDs")
	if err := cluster.ForEach(crds, func(_ int, crd *unstructured.Unstructured) error { return clearFinalizers(ctx, f.Kube, crd) }); err != nil {
		return err
	}
	if err := f.Kube.Remove(ctx, crds); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, f.Config.Timeout)
	defer cancel()
	err := cluster.Until(ctx, f.Kube, cluster.CRDs(cluster.PartOfFlux), func(left []*unstructured.Unstructured) bool {
		return !slices.ContainsFunc(crds, func(crd *unstructured.Unstructured) bool { return facts.Named(left, crd.GetName()) != nil })
	})
	if err == nil {
		f.Progress.Changef("removed Flux's objects and CRDs")
	}
	return err
}

func clearFinalizers(ctx context.Context, kube *cluster.Client, definition *unstructured.Unstructured) error {
	crd, err := cluster.As[apiextensionsv1.CustomResourceDefinition](definition)
	if err != nil {
		return err
	}
	objects, err := cluster.List[unstructured.Unstructured](ctx, kube, cluster.Instances(crd))
	if err != nil {
		return fmt.Errorf("listing %s: %w", crd.Name, err)
	}
	return kube.ClearFinalizers(ctx, objects)
}

func (p *Plan) removeRest(ctx context.Context, f *facts.Facts) error {
	return f.Kube.Remove(ctx, p.parts(func(o *unstructured.Unstructured) bool { return !ssautils.IsCRD(o) && o.GetKind() != "Deployment" }))
}

func (p *Plan) removeCredential(ctx context.Context, f *facts.Facts) error {
	if err := p.Webhook.Change(ctx, f); err != nil {
		return err
	}
	for _, key := range p.Keys {
		if err := f.Forge.DeleteKey(ctx, key); err != nil {
			return fmt.Errorf("deleting deploy key %q: %w", key.Title, err)
		}
		f.Progress.Changef("deleted deploy key %s", key.Fingerprint())
	}
	if p.Secret != nil {
		if err := client.IgnoreNotFound(f.Kube.Delete(ctx, p.Secret)); err != nil {
			return fmt.Errorf("deleting Secret %s: %w", p.Secret.Name, err)
		}
	}
	if p.Namespace != nil {
		if err := client.IgnoreNotFound(f.Kube.Delete(ctx, p.Namespace)); err != nil {
			return fmt.Errorf("deleting namespace %s: %w", p.Namespace.Name, err)
		}
		f.Progress.Changef("deleted namespace %s", p.Namespace.Name)
	}
	return nil
}

func (p *Plan) removeFromGit(ctx context.Context, f *facts.Facts) error {
	if len(p.Edits) == 0 {
		return nil
	}
	head, err := f.Git.Push(ctx, p.Head, gitrepo.Change{Author: f.Author, Message: f.Author.Message("Remove Flux", ""), Edits: p.removeFiles})
	if err != nil {
		return fmt.Errorf("removing %s from Git: %w", p.layout.Dir(), err)
	}
	f.Progress.Changef("pushed %.7s, which removes %s", head.Commit(), p.layout.Dir())
	return nil
}
