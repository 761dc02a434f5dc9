package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/chart"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/prereq"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Charts is the part of a Reader that works with Helm charts, as in chart.Client.
type Charts interface {
	RenderChart(ctx context.Context, release chart.Release, crds []*unstructured.Unstructured) (*chart.Rendered, error)
	ReleaseState(release *helmv2.HelmRelease) (chart.State, error)
	FindArtifact(ctx context.Context, origin chart.Origin) error
}

// Prerequisite is something that is installed before Flux, and what this run does about it.
type Prerequisite struct {
	config.Prerequisite
	// Subject names it in messages, and File is where the user changes it.
	Subject, File string
	// Err is why its content is not known.
	Err error
	// InPlace says why the run does nothing for a HelmRelease. It is empty if there is work.
	InPlace string

	// Objects are those that fluxstrap applies: a folder's objects, a chart's CRDs, and the namespaces for them.
	Objects []*Object
	// Release is what Helm then installs, or nil. Unfinished says that an earlier install of it did not end.
	Release    *chart.Rendered
	Unfinished bool
	// Contents are the objects of the release, and its hooks.
	Contents []*Object

	// Secrets are the values that it took from Secrets.
	Secrets []secret.Value

	// Built is what a folder builds to.
	Built []scan.Object

	// makesInstance marks the release of the chart flux-instance.
	makesInstance bool
	// images are those of its pods.
	images []string
}

// Changed returns what the run creates or updates for the prerequisite.
func (q *Prerequisite) Changed() []*Object {
	return append(where(q.Objects, func(o *Object) bool { return o.Action != Keep }), q.Contents...)
}

// Pending reports whether the run has work to do for the prerequisite.
func (q *Prerequisite) Pending() bool {
	return q.Err != nil || q.Release != nil || len(q.Changed()) > 0
}

// InstallsPrerequisites reports whether any prerequisite is pending.
func (d *Desired) InstallsPrerequisites() bool {
	return slices.ContainsFunc(d.Prerequisites, (*Prerequisite).Pending)
}

// prerequisiteObjects returns all that the prerequisites planned so far will create or update.
func (d *Desired) prerequisiteObjects() (objects []*Object) {
	for _, q := range d.Prerequisites {
		objects = append(objects, q.Changed()...)
	}
	return objects
}

// planPrerequisites works out what each prerequisite needs. It builds the tree again if Flux will see more because
// of them.
func (p *planner) planPrerequisites(ctx context.Context) error {
	if len(p.Setup.Prerequisites) == 0 || !p.Rendered {
		return nil
	}
	listed, supplied := p.buildFolders(ctx, p.Setup.Prerequisites)
	if supplied {
		if err := p.render(ctx, p.Choice, p.Setup); err != nil || !p.Rendered {
			return err
		}
	}
	return p.completePrerequisites(ctx, listed)
}

// buildFolders builds the folders among the prerequisites. It reports whether they supply a Secret or a ConfigMap.
func (p *planner) buildFolders(ctx context.Context, wanted []config.Prerequisite) (listed []*Prerequisite, supplied bool) {
	before := maps.Clone(p.planned)
	for _, w := range wanted {
		q := &Prerequisite{Prerequisite: w}
		if w.Path != "" {
			q.Subject, q.File = "folder "+w.Path, w.Path
			q.Built, q.Err = p.buildPrerequisite(ctx, w.Path)
			p.supplyData(ctx, q)
		}
		listed = append(listed, q)
	}
	return listed, !maps.EqualFunc(before, p.planned, maps.Equal)
}

// completePrerequisites plans each in its order, since a chart may ask for the CRDs of those before it.
func (p *planner) completePrerequisites(ctx context.Context, listed []*Prerequisite) error {
	namespaces := slices.Clone(p.Built())
	for _, q := range listed {
		namespaces = slices.Concat(q.Built, namespaces)
	}
	for _, q := range listed {
		if q.Built != nil {
			q.Err = p.planFolder(ctx, q, namespaces)
			if q.Err == nil && q.Pending() {
				q.Err = p.verifyFolder(ctx, q.Path)
			}
		} else if q.Path == "" {
			q.Err = p.planRelease(ctx, q, namespaces)
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		p.Prerequisites = append(p.Prerequisites, q)
	}
	return nil
}

// hasSynced reports whether Flux has ever applied the repository.
func (p *planner) hasSynced() bool {
	return p.state.Install.Root != nil && p.state.Install.Root.Status.LastAppliedRevision != ""
}

// appliesFirst reports whether one of Flux's objects is applied before the prerequisites, which may need it.
func (p *planner) appliesFirst(o *Object) bool {
	return p.InstallsPrerequisites() && (p.isInput(o) || p.AppliesDirectly() && ssautils.IsNamespace(o.Unstructured))
}

// prerequisiteSteps installs the prerequisites, after the Secrets and ConfigMaps from environment variables.
func (p *planner) prerequisiteSteps() []step.Step {
	return append([]step.Step{p.applyInputs(p.appliesFirst)}, p.installEach()...)
}

func (p *planner) applyInputs(keep func(*Object) bool) step.Step {
	objects := where(p.Changed(), keep)
	what := "the Secrets and ConfigMaps"
	if !slices.ContainsFunc(objects, func(o *Object) bool { return !ssautils.IsNamespace(o.Unstructured) }) {
		what = "Flux's namespace"
	}
	return step.ApplyObjects(what, unwrap(objects), describe(objects))
}

func (p *planner) installEach() (steps []step.Step) {
	for _, q := range p.Prerequisites {
		changed := where(q.Objects, func(o *Object) bool { return o.Action != Keep })
		what, objects := q.Subject, unwrap(changed)
		if q.HelmRelease != "" {
			what = "the namespaces and CRDs for " + q.Subject
		}
		steps = append(steps, step.ApplyPrerequisite(what, q.File, objects, prereq.Workloads(objects), describe(changed)))
		if q.Release != nil {
			steps = append(steps, step.InstallRelease(q.Release, q.File, q.details()))
		}
	}
	return steps
}

func (q *Prerequisite) details() (details []string) {
	if q.Unfinished {
		return []string{"finishes an install that failed or was interrupted"}
	}
	for _, o := range q.Contents {
		if o.Live != nil && !ssautils.IsCRD(o.Live) {
			details = append(details, fmt.Sprintf("takes over and updates %s", ssautils.FmtUnstructured(o.Live)))
		}
	}
	return details
}

// PrerequisiteImages lists the images of the prerequisites' pods. It fails if the list would not be complete.
func (d *Desired) PrerequisiteImages() (images []Image, err error) {
	for _, q := range d.Prerequisites {
		if q.Err != nil {
			err = cmp.Or(err, fmt.Errorf("the images of %s are not known: %w", q.Subject, q.Err))
		}
		for _, name := range q.images {
			if !slices.Contains(images, Image{Name: name}) {
				images = append(images, Image{Name: name})
			}
		}
	}
	return images, err
}

// ForImages plans as far as Flux's objects, and renders the chart of every prerequisite.
func ForImages(ctx context.Context, cfg *config.Config, s *state.State, read Reader) (*Plan, error) {
	p := newPlanner(cfg, s, read)
	p.listsImages = true
	p.readInstalled()
	if described, err := p.planForOperator(ctx); described || err != nil {
		return p.Plan, cmp.Or(err, p.Findings.Waive([]finding.ID{finding.InputVariable}).Err())
	}
	return p.Plan, p.desire(ctx)
}

// SuggestPrerequisites returns the lines of a config for the repository's network plugin, if the config has none.
func SuggestPrerequisites(ctx context.Context, cfg *config.Config, s *state.State, read Reader) []string {
	if cfg.Prerequisites != nil || s.Repo.Head.Err != nil || s.Target.Path == "" {
		return nil
	}
	p := newPlanner(cfg, s, read)
	_, _ = p.findInstance(ctx) // it builds the tree; without one there is only no suggestion
	return p.SuggestedPrerequisites()
}
