package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/behaviour"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Upgrade is what a run does because the new release has other APIs than the cluster uses.
type Upgrade struct {
	behaviour.Versions
	// Effects are what the new version does differently in this cluster.
	Effects    []behaviour.Effect
	Migrations []Migration
	// Stalled lists the objects from elsewhere that a Kustomization or a Helm release could no longer apply.
	// Outside lists the others that were written with a removed version or field.
	Stalled, Outside []string
	// StopsFlux says that the controllers are stopped for the migration, because they use a version that is removed.
	StopsFlux bool
}

// Migration is a step.Migration, with the questions that planning asks about it.
type Migration step.Migration

// From returns the kind at the version that the cluster stores now.
func (m Migration) From() schema.GroupVersionKind {
	return schema.GroupVersionKind{
		Group: m.Live.Spec.Group, Version: upgrade.StorageVersion(m.Live), Kind: m.Live.Spec.Names.Kind,
	}
}

// Removes reports whether the new CRD lacks a version.
func (m Migration) Removes(version string) bool { return !kube.HasVersion(m.Next, version) }

// upgradeOf compares the live CRDs with the new ones. It does not look at Flux's version, so it also finds
// what a killed run, a merged pull request or an upgrade by another tool has left to do.
func upgradeOf(ctx context.Context, r *run, p *Plan) (u Upgrade) {
	for _, next := range p.CRDs() {
		m := Migration{Live: liveCRD(r, next.Name), Next: next}
		if m.Live == nil || !strings.HasSuffix(next.Spec.Group, ".fluxcd.io") {
			continue
		}
		m.Objects = liveObjects(ctx, r, p, m.From())
		removed := func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return m.Removes(v.Name) }
		converts := m.From().Version != upgrade.StorageVersion(next) && slices.ContainsFunc(m.Objects, needsConversion)
		stale := slices.ContainsFunc(m.Objects, func(o *unstructured.Unstructured) bool { return m.OldWriters(o) != nil })
		if converts || stale || slices.ContainsFunc(m.Live.Spec.Versions, removed) {
			u.Migrations = append(u.Migrations, m)
			u.StopsFlux = u.StopsFlux || converts || m.Removes(m.From().Version) || m.usedByControllers()
		}
	}
	// Flux 0.x does not serve the API of the root Kustomization that the run waits on.
	tooOld := !flux.Has(r.state.Install.Version(), flux.StableAPIs)
	unfinished := slices.ContainsFunc(r.state.Install.Deployments, kube.StoppedByFluxstrap)
	rewrites := len(p.Conversion.Rewritten) > 0 && len(r.state.Install.Deployments) > 0
	u.StopsFlux = u.StopsFlux || tooOld || unfinished || rewrites
	u.Stalled, u.Outside = findOutside(ctx, r, p, u.Migrations)
	u.Versions = behaviour.Versions{
		From: cmp.Or(r.state.Install.Version(), p.Installed.Version()), To: p.Components.Version,
	}
	return u
}

// effectsOf fetches the charts of the installed releases, if a change of the upgrade depends on them.
func effectsOf(ctx context.Context, r *run, p *Plan) (effects []behaviour.Effect, err error) {
	s := r.state
	u := behaviour.Upgrade{Versions: p.Upgrade.Versions, Tree: p.Tree, Live: s.Cluster.Objects.Value}
	if u.ReadsCharts() {
		if u.Tree, err = p.Tree.WithCharts(ctx, installedCharts{r.Previews, impact.ReleasesAmong(u.Live)}); err != nil {
			return nil, err
		}
	}
	u.Before = func(controller string) flux.Arguments {
		if running := kube.Named(s.Install.Deployments, controller); running != nil {
			return flux.ArgumentsOf(running)
		}
		return p.Tree.Flux.Arguments(controller)
	}
	u.Secret = func(ref scan.Ref) map[string]string {
		data, _, _ := model.Inputs{Live: r.Cluster, Given: p.Given}.Lookup(ctx, ref) // the effect then says that it is unsure
		return data
	}
	return behaviour.Effects(u), nil
}

// liveCRD also finds the CRD of a kind that is newer than fluxstrap.
func liveCRD(r *run, name string) *apiextensionsv1.CustomResourceDefinition {
	if crd := r.state.Cluster.CRD(name); crd != nil {
		return crd
	}
	parts := kube.Where(r.state.Cluster.Parts.Value,
		func(o *unstructured.Unstructured) bool { return o.GetName() == name })
	return kube.Named(kube.AllAs[apiextensionsv1.CustomResourceDefinition](parts, "CustomResourceDefinition"), name)
}

func liveObjects(ctx context.Context, r *run, p *Plan, kind schema.GroupVersionKind) []*unstructured.Unstructured {
	if _, known := flux.KindOf(kind.GroupKind()); known {
		objects, _ := kube.OfKind(r.state.Cluster.Objects.Value, kind.Kind)
		return objects
	}
	objects, err := r.Cluster.List(ctx, kind)
	p.FailedRead(err)
	return objects
}

func needsConversion(object *unstructured.Unstructured) bool {
	converted, _ := upgrade.ConvertFields(object)
	return converted != object
}

// OldWriters returns the entries of an object's managedFields at a version that the new CRD lacks.
func (m Migration) OldWriters(object *unstructured.Unstructured) (entries []metav1.ManagedFieldsEntry) {
	for _, entry := range object.GetManagedFields() {
		if group, version, _ := strings.Cut(entry.APIVersion, "/"); group == m.Next.Spec.Group && m.Removes(version) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// usedByControllers reports whether a running Flux could write a removed version again, after the migration.
func (m Migration) usedByControllers() bool {
	return slices.ContainsFunc(m.Objects, func(o *unstructured.Unstructured) bool {
		return slices.ContainsFunc(m.OldWriters(o), func(entry metav1.ManagedFieldsEntry) bool {
			_, version, _ := strings.Cut(entry.APIVersion, "/")
			return flux.ControllerOf(entry.Manager) != "" && kube.HasVersion(m.Live, version)
		})
	})
}

// withUpgrade adds the backup, the migrations, and the stop and start of the controllers around them.
func withUpgrade(r *run, p *Plan, w writes) writes {
	u, in := &p.Upgrade, &r.state.Install
	saved := slices.Clone(r.state.Cluster.Objects.Value)
	var migrations []step.Migration
	for _, m := range u.Migrations {
		migrations = append(migrations, step.Migration(m))
		if _, known := flux.KindOf(m.From().GroupKind()); !known {
			saved = append(saved, m.Objects...)
		}
	}
	w.migrate = step.Migrate(migrations)
	if p.Takeover.Instance != nil {
		saved = append(saved, p.Takeover.Instance)
	}
	changesVersion := flux.Older(in.Version(), p.Components.Version) || p.Rollback != nil && p.Commits()
	if u.Migrations != nil || p.Takeover.Tool != "" || changesVersion {
		w.backup = step.Backup(r.cfg.BackupDir, r.state.Cluster.Context, saved)
	}
	if u.StopsFlux {
		running := kube.Where(in.Deployments, func(d *appsv1.Deployment) bool { return flux.ControllerOf(d.Name) != "" })
		w.stop, w.start = step.ScaleDown(running), step.ScaleUp(running)
	}
	return w
}

// WayBack returns the version to which --rollback would go after the run. It is empty if Git has no earlier one
// that fluxstrap can install.
func (p *Plan) WayBack() string {
	version := p.Installed.Version()
	if version == p.Upgrade.To { // an earlier commit has changed it
		version = p.Upgrade.From
	}
	if p.Installed.Objects == nil || !flux.Older(version, p.Upgrade.To) || !flux.Has(version, flux.StableAPIs) {
		return ""
	}
	return version
}
