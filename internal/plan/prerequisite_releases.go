package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/chart"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/prereq"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

const installedAlready = "it is installed already"

// ErrNoHelmRelease says that a prerequisite names a HelmRelease that no Kustomization builds.
var ErrNoHelmRelease = errors.New("no Kustomization of this cluster builds it")

// ChartError is the failure to fetch or to render a chart.
type ChartError struct{ error }

// Unwrap returns the cause.
func (e ChartError) Unwrap() error { return e.error }

// planRelease plans a prerequisite that names a HelmRelease. It fetches a chart only if there is work to do.
func (p *planner) planRelease(ctx context.Context, q *Prerequisite, namespaces []scan.Object) error {
	name := q.Prerequisite.Release()
	q.Subject = "HelmRelease " + name
	if q.CRDsOf != "" {
		q.Subject = "the CRDs of " + q.Subject
	}
	if p.isLiveHelmRelease(name) {
		q.InPlace = "Flux manages it"
		if !p.listsImages || q.CRDsOf != "" {
			return nil
		}
	}
	r := p.resolver(ctx)
	defer func() { q.Secrets = r.Secrets }()
	described := r.HelmRelease(name)
	if described == nil {
		return ErrNoHelmRelease
	}
	q.File = described.File
	hr, err := kube.As[helmv2.HelmRelease](described.Unstructured)
	if err != nil && !described.Encrypted {
		return err
	}
	if hr != nil && q.HelmRelease != "" && p.isInstalled(q, hr) && !p.listsImages {
		return nil
	}

	release := chart.Release{HelmRelease: hr}
	release.Values, err = r.Values(ctx, *described)
	// The Secrets of a release that comes much later may not exist yet, and its CRDs rarely depend on them.
	if err != nil && q.CRDsOf != "" && hr != nil {
		release.Values, err = hr.GetValues(), nil
	}
	if err != nil {
		return err
	}
	release.Origin, err = r.Origin(ctx, hr)
	if err != nil {
		return err
	}
	if err := p.verifyBranch(ctx, r.Tree, r.ChartSource, r.SourceOfObject(p.decryptedBuilds(ctx), *described, p.Source)); err != nil {
		return err
	}
	return p.planChart(ctx, q, release, namespaces)
}

func (p *planner) isLiveHelmRelease(name string) bool {
	return slices.ContainsFunc(p.state.Cluster.Objects.Value, func(o *unstructured.Unstructured) bool {
		return o.GetKind() == helmv2.HelmReleaseKind && o.GetNamespace()+"/"+o.GetName() == name
	})
}

// isInstalled reads Helm's storage, and notes in q what it shows.
func (p *planner) isInstalled(q *Prerequisite, hr *helmv2.HelmRelease) bool {
	if p.state.Cluster.Err != nil || q.InPlace != "" {
		return q.InPlace != ""
	}
	state, err := p.read.ReleaseState(hr)
	p.failedRead(err)
	q.Unfinished = state == chart.Unfinished
	if state == chart.Installed && !p.lacksInstanceOf(q) {
		q.InPlace = installedAlready
	}
	return q.InPlace != ""
}

func (p *planner) resolver(ctx context.Context) *prereq.Resolver {
	t := &p.state.Target
	return &prereq.Resolver{
		Tree: prereq.TreeOf(p.decryptedBuilds(ctx)), Root: p.Source, Files: p.Commit.Files(), Lookup: p.lookup,
		Live: p.read.Object,
		IsScanned: func(s *kube.Source) bool {
			return t.Is(s.Spec.URL) && render.Pin(s) == "" && render.Branch(s) == t.Branch
		},
	}
}

// planChart renders a release, and tries its objects in dry runs.
func (p *planner) planChart(ctx context.Context, q *Prerequisite, release chart.Release, namespaces []scan.Object) error {
	controller := kube.Named(kube.AllAs[appsv1.Deployment](p.Wanted(), "Deployment"), flux.Helm)
	release.Gates = chart.GatesOf(p.Components.Version, controller)
	p.addOCILogin(&release.Origin)
	p.read.Startf("fetching the chart of %s/%s", release.Namespace, release.Name)
	earlier := where(unwrap(p.prerequisiteObjects()), ssautils.IsCRD)
	rendered, err := p.read.RenderChart(ctx, release, earlier)
	if err != nil && (q.CRDsOf == "" || rendered == nil || len(rendered.CRDs) == 0) {
		return ChartError{err}
	}
	if q.CRDsOf != "" {
		crds := slices.Concat(rendered.CRDs, rendered.TemplatedCRDs())
		if len(crds) == 0 {
			return fmt.Errorf("chart %s has no CRDs with these values", rendered.Chart)
		}
		for _, crd := range crds {
			p.claim(ctx, q, crd)
		}
		return nil
	}

	contents := slices.Concat(rendered.Objects, rendered.Hooks)
	q.images = prereq.Images(contents)
	if q.InPlace != "" || p.state.Cluster.Err != nil {
		return nil
	}
	q.Release = rendered
	p.needNamespace(ctx, q, release.GetReleaseNamespace(), namespaces)
	p.needNamespace(ctx, q, release.GetStorageNamespace(), namespaces)
	if install := release.GetInstall(); install.CRDs != helmv2.Skip && (install.CRDs != "" || !install.SkipCRDs) {
		for _, crd := range rendered.CRDs {
			p.claim(ctx, q, crd)
		}
	}
	for _, object := range contents {
		o := &Object{Unstructured: object.DeepCopy(), Action: Create}
		o.SetNamespace(cmp.Or(o.GetNamespace(), release.GetReleaseNamespace())) // a cluster-wide kind ignores it
		q.Contents = append(q.Contents, o)
	}
	return kube.ForEach(q.Contents, func(i int, o *Object) error {
		if i >= len(rendered.Objects) { // Helm deletes an earlier copy of a hook
			return nil
		}
		o.Live, o.Err = p.read.Object(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
		if o.Live == nil && !ssautils.IsSecret(o.Unstructured) { // an error would quote a Secret
			_, o.Rejection = p.read.DryRun(ctx, kube.AsFluxApplies(o.Unstructured))
		}
		return nil
	})
}

// addOCILogin uses --oci-creds for a source that has no credential, if it is for that source's registry.
func (p *planner) addOCILogin(o *chart.Origin) {
	login := p.cfg.OCILogin()
	if o.Access.Password == "" && o.Access.DockerConfigs == nil && login.Host != "" && registryOf(o.URL) == login.Host {
		o.Access.Username, o.Access.Password = login.Username, login.Password
	}
}

// registryOf returns the host of an oci:// address, or else nothing.
func registryOf(url string) string {
	address, isOCI := strings.CutPrefix(url, "oci://")
	host, _, _ := strings.Cut(address, "/")
	if !isOCI {
		return ""
	}
	return host
}

// lastArgument returns the group of a pattern's last match in a controller's arguments, or nothing.
func (p *planner) lastArgument(controller, pattern string) (value string) {
	if d := kube.Named(kube.AllAs[appsv1.Deployment](p.Wanted(), "Deployment"), controller); d != nil {
		for _, c := range d.Spec.Template.Spec.Containers {
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(strings.Join(c.Args, " "), -1) {
				value = match[1]
			}
		}
	}
	return value
}
