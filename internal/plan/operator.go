package plan

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/prereq"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Operator is a Flux that the Flux Operator runs, or is to run.
type Operator struct {
	// Described is the FluxInstance as Git has it in File. Only the plan of an install has these.
	Described *operator.Instance
	File      string
	// Live is the FluxInstance in the cluster, or nil.
	Live *operator.Instance

	// parts are the prerequisites that install the operator and the instance.
	parts []*Prerequisite
}

// readLiveInstance returns the cluster's FluxInstance, or nil.
func (p *planner) readLiveInstance(ctx context.Context) *operator.Instance {
	if p.state.Cluster.Err != nil {
		return nil
	}
	live, err := p.read.Object(ctx, operator.InstanceKind(), p.Layout.Namespace, operator.InstanceName)
	if live == nil {
		p.failedRead(err)
		return nil
	}
	instance, err := kube.As[operator.Instance](live)
	p.failedRead(err)
	return instance
}

// runByOperator reports whether the operator applied any of Flux's objects in the cluster.
func (p *planner) runByOperator() bool {
	return slices.ContainsFunc(p.state.Cluster.Parts.Value, func(o *unstructured.Unstructured) bool { return operator.Manages(o) })
}

// noticeOperator lets the commands that do not install know that the operator runs this Flux.
func (p *planner) noticeOperator(ctx context.Context) {
	if p.runByOperator() || p.Kind == Uninstall && len(p.state.Cluster.Parts.Value) == 0 {
		if live := p.readLiveInstance(ctx); live != nil {
			p.Operator = &Operator{Live: live}
		}
	}
}

// planForOperator makes the whole plan if the cluster's tree describes Flux with a FluxInstance, and reports whether it does.
func (p *planner) planForOperator(ctx context.Context) (described bool, err error) {
	takesOver := p.cfg.Force && p.runByOperator()
	if p.Installed.Objects != nil || takesOver || !p.mentionsInstance() {
		return false, nil
	}
	before := p.Build
	found, err := p.findInstance(ctx)
	if !found || err != nil {
		p.Build = before
		return false, err
	}
	p.Operator = &Operator{Live: p.readLiveInstance(ctx)}
	p.Kind = Restore
	if err := errors.Join(p.planSetup(), p.describeByInstance(ctx)); err != nil || !p.Rendered {
		return true, err
	}
	if p.OtherBranch(&p.state.Target) != "" { // the run plans again on that branch
		return true, nil
	}
	if err := p.planOperatorParts(ctx); err != nil || p.listsImages {
		return true, err
	}
	if err := p.planRootCredential(ctx, false); err != nil {
		return true, err
	}
	p.compareObjects(ctx)
	p.Kind = p.operatorKind()
	if p.readsGit() {
		if err := p.predictDeletions(ctx); err != nil {
			return true, err
		}
	}
	p.Steps = p.operatorSteps()
	p.findUndecryptable(ctx)
	p.askServer(ctx)
	return true, nil
}

// mentionsInstance spares other repositories a build.
func (p *planner) mentionsInstance() bool {
	head := p.Commit.Base
	return len(head.Under(p.Layout.Path)) > 0 && slices.ContainsFunc(head.Paths(), func(file string) bool {
		if extension := path.Ext(file); extension != ".yaml" && extension != ".yml" {
			return false
		}
		found, err := scan.Mentions(head, file, operator.Kind, operator.InstanceChart)
		return found || err != nil // the build reports the error
	})
}

// findInstance builds the path, and reports whether it leads to a FluxInstance.
//
// The instance says what the root's source is called, and only with that name can the tree be followed to the
// instance. So each source that the tree reads and does not define is tried as the root's.
func (p *planner) findInstance(ctx context.Context) (bool, error) {
	guesses := []scan.Ref{{Kind: sourcev1.GitRepositoryKind, Namespace: p.Layout.Namespace, Name: p.Layout.Namespace}}
	var plainest Build
	for i := 0; i < len(guesses); i++ {
		if err := p.buildFrom(ctx, guesses[i]); err != nil {
			return false, err
		}
		tree := prereq.TreeOf(p.Builds())
		if tree.Instance() != nil {
			return true, nil
		}
		if i > 0 {
			continue
		}
		plainest = p.Build
		for _, b := range p.Tree.Children {
			source := scan.SourceOf(b.Kustomization)
			if b.SourceUnknown && tree.Get(source) == nil && !slices.Contains(guesses, source) {
				guesses = append(guesses, source)
			}
		}
	}
	p.Build = plainest
	return false, nil
}

// buildFrom builds the path as the plainest root Kustomization would, which reads the given source.
func (p *planner) buildFrom(ctx context.Context, source scan.Ref) (err error) {
	t := &p.state.Target
	p.Source = &kube.Source{Spec: sourcev1.GitRepositorySpec{
		URL: t.Repo.HTTPS(), Reference: &sourcev1.GitRepositoryRef{Branch: t.Branch},
	}}
	p.Source.Kind, p.Source.Namespace, p.Source.Name = source.Kind, source.Namespace, source.Name
	p.Root = &kustomizev1.Kustomization{ObjectMeta: p.Source.ObjectMeta, Spec: kustomizev1.KustomizationSpec{
		Path: p.Layout.Path, SourceRef: kustomizev1.CrossNamespaceSourceReference{Kind: source.Kind, Name: source.Name},
	}}
	options := p.scanOptions(p.Source, p.Root)
	options.Strict, options.Live = false, nil
	p.Tree, err = p.scan(ctx, p.Commit.Base, options)
	return err
}

// describeByInstance takes the sync objects and the controllers from the instance, and builds the tree with them.
func (p *planner) describeByInstance(ctx context.Context) error {
	// The first reading gives the root's patches. They may substitute in the instance, or decrypt its values.
	for range 2 {
		described := prereq.TreeOf(p.decryptedBuilds(ctx)).Instance()
		if described == nil { // the root no longer builds, which its check reports
			break
		}
		if err := p.readInstance(ctx, *described); err != nil {
			p.note(finding.OperatorInstance.Failf("the FluxInstance in %s cannot be read", described.File).
				With(err.Error()).Fixf("correct it; if it is encrypted, give the key with --sops-age-key-file"))
			return ctx.Err()
		}
		if err := p.buildWithInstance(ctx); err != nil {
			return err
		}
		if !p.dependsOnRoot(*described) {
			break
		}
	}
	refusals := slices.Concat(p.instanceConflicts(), p.optionsOfInstance())
	p.Findings = append(p.Findings, refusals...)
	p.Rendered = refusals.Err() == nil
	return nil
}

// dependsOnRoot reports whether the instance changed when the tree was built with the real root Kustomization.
func (p *planner) dependsOnRoot(before scan.Object) bool {
	after := prereq.TreeOf(p.Builds()).Instance()
	return after != nil && !equality.Semantic.DeepEqual(after.Object, before.Object)
}

func (p *planner) readInstance(ctx context.Context, described scan.Object) error {
	instance, err := p.resolver(ctx).Instance(ctx, described)
	if err != nil {
		return err
	}
	p.Operator.Described, p.Operator.File = instance, described.File
	source, root, err := instance.SyncObjects()
	if err != nil {
		return err
	}
	p.Source, p.Root, p.Objects = source, root, nil
	p.Choice = sizing.Choice{Components: instance.Components()}
	p.Components.Components, p.Components.Version = p.Choice.Components, instance.LikelyVersion()
	if running := kube.Named(p.state.Install.Deployments, flux.Kustomize); running != nil && operator.Manages(running) {
		p.Components.Version = cmp.Or(running.Labels[manifestgen.VersionLabelKey], p.Components.Version)
	}
	for _, outline := range instance.Controllers() { // the operator applies them, so the run keeps them as they are
		live := render.Find(p.state.Cluster.Parts.Value, outline.GetKind(), outline.GetName())
		p.Objects = append(p.Objects, &Object{Unstructured: outline, Live: live, Action: Keep})
	}
	return nil
}

// buildWithInstance builds the cluster's path, also if the instance specifies another: that is refused.
func (p *planner) buildWithInstance(ctx context.Context) (err error) {
	root := p.Root.DeepCopy()
	root.Spec.Path = p.Layout.Path
	p.Tree, err = p.scan(ctx, p.Commit.Base, p.scanOptions(p.Source, root))
	return err
}

func (p *planner) readsGit() bool { return p.Source.Kind == sourcev1.GitRepositoryKind }

func (p *planner) operatorKind() Kind {
	switch {
	case p.Operator.Live == nil:
		return Restore
	case !p.hasSynced(), p.InstallsPrerequisites(), p.lacksControllers():
		return Repair
	}
	return Update
}

// lacksControllers reports whether something that the operator makes is missing or stopped.
func (p *planner) lacksControllers() bool {
	in := &p.state.Install
	return in.Root == nil || in.Source == nil || slices.ContainsFunc(flux.Core(), func(name string) bool {
		return kube.IsDown(kube.Named(in.Deployments, name))
	})
}
