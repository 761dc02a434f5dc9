package desire

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Operator is a Flux that the Flux Operator runs, or is to run.
type Operator struct {
	// Described is the FluxInstance as Git has it in File. Only an install has these.
	Described *operator.Instance
	File      string
	// Live is the FluxInstance in the cluster, or nil.
	Live *operator.Instance
	// Handover is nil unless Git still has Flux's own files.
	Handover *Handover
}

// lacksInstance reports whether the cluster does not have the FluxInstance that Git describes.
// That is so after an uninstall, and after the instance was corrected in Git because Flux could not start.
func (o *Operator) lacksInstance(synced bool) bool {
	return o.Live == nil || !synced && !equality.Semantic.DeepDerivative(o.Described.Spec, o.Live.Spec)
}

// readLiveInstance returns the cluster's FluxInstance, or nil.
func readLiveInstance(ctx context.Context, r *request, d *Desired) *operator.Instance {
	if r.state.Cluster.Err != nil {
		return nil
	}
	live, err := r.Cluster.Object(ctx, operator.InstanceKind(), d.Layout.Namespace, operator.InstanceName)
	if live == nil {
		d.FailedRead(err)
		return nil
	}
	instance, err := kube.As[operator.Instance](live)
	d.FailedRead(err)
	return instance
}

// runByOperator reports whether the operator applied any of Flux's objects in the cluster.
func runByOperator(s *state.State) bool {
	return slices.ContainsFunc(s.Cluster.Parts.Value,
		func(o *unstructured.Unstructured) bool { return operator.Manages(o) })
}

// noticeOperator lets the commands that do not install know that the operator runs this Flux.
func noticeOperator(ctx context.Context, r *request, d *Desired) {
	if live := readLiveInstance(ctx, r, d); live != nil {
		d.Operator = &Operator{Live: live}
	}
}

// followInstance takes the sync objects and the controllers from the FluxInstance, if the cluster's tree has one.
func followInstance(ctx context.Context, r *request, d *Desired) error {
	hasFiles := d.Installed.Objects != nil
	keepsFiles := hasFiles && !r.cfg.Force && !runByOperator(r.state)
	if keepsFiles || len(d.Base.Under(d.Layout.Path)) == 0 || !model.MentionsInstance(d.Base) {
		return nil
	}
	withSetup := *d
	setupErr := chooseSetup(r, &withSetup)
	tree, err := findInstance(ctx, r, &withSetup)
	unreadable, isUnreadable := errors.AsType[*model.InstanceError](err)
	if !isUnreadable && (err != nil || tree.Flux.Instance == nil) {
		return err
	}
	*d = withSetup
	d.Operator = &Operator{Live: readLiveInstance(ctx, r, d)}
	if isUnreadable {
		d.Note(unreadable.Finding())
		return setupErr
	}
	d.Tree, d.Operator.Described, d.Operator.File = tree, tree.Flux.Instance, tree.Flux.InstanceFile
	d.Source, d.Root, err = tree.Flux.Instance.SyncObjects()
	if err := cmp.Or(setupErr, err); err != nil {
		return err
	}
	if r.comparesProfiles {
		all := *tree.Flux.Instance
		all.Spec.Components = sizing.Of(config.Full)
		d.Choice, d.Flux = sizing.Choice{Components: all.Spec.Components, Size: config.DefaultSize}, all.Controllers()
		return nil
	}
	d.Choice = sizing.Choice{Components: tree.Flux.Instance.Components()}
	d.Components.Components, d.Components.Version = d.Choice.Components, tree.Flux.Version
	obstacles := instanceFaults(r.cfg, tree, d.Layout)
	if obstacles.Err() == nil {
		obstacles = append(obstacles, targetConflicts(r, d)...)
	}
	d.Note(obstacles...)
	if obstacles.Err() != nil {
		return nil
	}
	d.Flux = scan.Plain(tree.Flux.Objects)
	if hasFiles {
		return planHandover(ctx, r, d)
	}
	if r.cfg.Force && runByOperator(r.state) {
		d.Note(finding.FluxTakeover.Passf("the Flux Operator keeps this Flux, because %s describes it", d.Operator.File).
			With("To take Flux over from the operator, first suspend the FluxInstance, and remove it from Git."))
	}
	return nil
}

func findInstance(ctx context.Context, r *request, d *Desired) (*model.Tree, error) {
	r.announceBuild()
	search := model.Search{Keys: func(tree *model.Tree) []sops.Key { return decryptionKeys(ctx, r, *d, tree) }}
	if running := kube.Named(r.state.Install.Deployments, flux.Kustomize); running != nil && operator.Manages(running) {
		search.Running = running.Labels[manifestgen.VersionLabelKey]
	}
	root := model.PlainRoot(d.Layout, r.state.Target.Repo.HTTPS(), r.state.Target.Branch)
	return model.FindInstance(ctx, d.Base, root, InputsOf(d, r.state, r.Cluster), search)
}

// addInputsForOperator adds the Secrets and ConfigMaps of the config. No file is written for them.
func addInputsForOperator(ctx context.Context, r *request, d *Desired) error {
	d.editInput(scan.RefTo("Namespace", "", d.Layout.Namespace))
	err := addInputs(ctx, r, d)
	if err == nil && takesKeys(r, d) {
		err = addKeys(ctx, r, d)
	}
	if err != nil || len(d.Given) == 0 {
		return err
	}
	return loadAgain(ctx, r, d)
}

// addOwnNamespace creates Flux's namespace as Git describes it. The Secrets need it before any prerequisite does.
func addOwnNamespace(ctx context.Context, r *request, d *Desired, described prereq.Tree) {
	namespace := described.Namespace(d.Layout.Namespace)
	if live, _ := r.Cluster.Object(ctx, namespace.GroupVersionKind(), "", namespace.GetName()); live == nil {
		d.editInput(scan.RefOf(namespace)).Unstructured = kube.AsDesired(namespace)
	}
}
