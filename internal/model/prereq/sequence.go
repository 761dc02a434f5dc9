package prereq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Charts works with Helm charts, as in chart.Client.
type Charts interface {
	RenderChart(ctx context.Context, release chart.Release, crds []*unstructured.Unstructured) (*chart.Rendered, error)
	ReleaseState(release *helmv2.HelmRelease) (chart.State, error)
	FindArtifact(ctx context.Context, origin chart.Origin) error
}

// Site is the cluster that the prerequisites are for.
type Site struct {
	// Live is nil if the cluster was not reached.
	Live     kube.Lister
	Charts   Charts
	Progress finding.Progress
	// Resolver returns a new one for each release.
	Resolver func() *Resolver
	// Verify says why Flux would not accept the commit that a prerequisite is from.
	Verify func(context.Context, *Prerequisite) error
	Gates  chart.Gates
	Login  config.OCILogin

	// FluxObjects are the cluster's objects of Flux's kinds. Synced says that Flux has ever applied the repository.
	FluxObjects []*unstructured.Unstructured
	Synced      bool
	// Namespaces describes the namespaces that a prerequisite may need. OwnNamespace is created before all of them.
	Namespaces   Tree
	OwnNamespace string
	// RendersAll renders every chart, also one that is installed already.
	RendersAll bool
}

// Sequence completes prerequisites in their order, since a chart may ask for the CRDs of those before it.
type Sequence struct {
	Site
	finding.Notes
	Done []*Prerequisite
}

// Add completes a prerequisite that Find has returned.
func (s *Sequence) Add(ctx context.Context, q *Prerequisite) {
	s.Done = append(s.Done, q)
	switch {
	case q.Path == "":
		q.Err = s.completeRelease(ctx, q, false)
	case q.Err == nil:
		q.Err = s.completeFolder(ctx, q)
	}
}

func (s *Sequence) completeFolder(ctx context.Context, q *Prerequisite) error {
	q.Images = Images(scan.Plain(q.Built))
	for _, o := range q.Built {
		if !o.Encrypted {
			s.needNamespace(ctx, q, o.GetNamespace())
			s.claim(ctx, q, o.Unstructured)
		} else if live, _ := s.live(ctx, o.Unstructured); live == nil && !s.RendersAll {
			return Unreadable(o)
		}
	}
	return s.verifyWrites(ctx, q)
}

// verifyWrites verifies the commit only if one of its objects is to be applied.
func (s *Sequence) verifyWrites(ctx context.Context, q *Prerequisite) error {
	if s.RendersAll || !slices.ContainsFunc(q.Objects, func(o Object) bool { return o.Writable }) {
		return nil
	}
	return s.Verify(ctx, q)
}

func (s *Sequence) live(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if s.Live == nil {
		return nil, nil
	}
	return s.Live.Object(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
}

// needNamespace adds a namespace as Git describes it, since its labels may be what admits the pods.
func (s *Sequence) needNamespace(ctx context.Context, q *Prerequisite, name string) {
	if name != "" && name != s.OwnNamespace {
		s.claim(ctx, q, s.Namespaces.Namespace(name))
	}
}

// Namespace returns a Namespace as the tree describes it, or else with only its name.
func (t Tree) Namespace(name string) *unstructured.Unstructured {
	if o := t.Get(scan.RefTo("Namespace", "", name)); o != nil && !o.Encrypted {
		return o.Unstructured
	}
	return kube.New(corev1.SchemeGroupVersion.WithKind("Namespace"), "", name)
}

// claim adds an object to a prerequisite, unless that or an earlier one has it.
func (s *Sequence) claim(ctx context.Context, q *Prerequisite, wanted *unstructured.Unstructured) {
	same := func(other Object) bool { return scan.RefOf(other.Unstructured) == scan.RefOf(wanted) }
	for _, earlier := range s.Done {
		if slices.ContainsFunc(earlier.Objects, same) || slices.ContainsFunc(earlier.Contents, same) {
			return
		}
	}
	live, err := s.live(ctx, wanted)
	s.FailedRead(err)
	writable := s.Live != nil && err == nil && MayApply(live, s.Synced)
	q.Objects = append(q.Objects, Object{kube.AsDesired(wanted), live, writable})
}

// completeRelease fetches a chart only if there is work to do. Again installs a release that Helm has installed.
func (s *Sequence) completeRelease(ctx context.Context, q *Prerequisite, again bool) error {
	name := q.Prerequisite.Release()
	isLive := func(o *unstructured.Unstructured) bool {
		return o.GetKind() == helmv2.HelmReleaseKind && o.GetNamespace()+"/"+o.GetName() == name
	}
	if slices.ContainsFunc(s.FluxObjects, isLive) {
		q.InPlace = "Flux manages it"
		if !s.RendersAll || q.CRDsOf != "" {
			return nil
		}
	}
	r := s.Resolver()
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
	if hr != nil && q.HelmRelease != "" && s.isInstalled(q, hr, again) && !s.RendersAll {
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
	release.Origin, err = r.Origin(ctx, hr, *described)
	q.ChartSource = r.ChartSource
	if err == nil && !s.RendersAll { // before the fetch, which sends a credential to an address from that commit
		err = s.Verify(ctx, q)
	}
	if err != nil {
		return err
	}
	return s.render(ctx, q, release)
}

// isInstalled reads Helm's storage, and notes in q what it shows.
func (s *Sequence) isInstalled(q *Prerequisite, hr *helmv2.HelmRelease, again bool) bool {
	if s.Live == nil || q.InPlace != "" {
		return q.InPlace != ""
	}
	state, err := s.Charts.ReleaseState(hr)
	s.FailedRead(err)
	q.Unfinished = state == chart.Unfinished
	if state == chart.Installed && !again {
		q.InPlace = installedAlready
	}
	return q.InPlace != ""
}

func (s *Sequence) render(ctx context.Context, q *Prerequisite, release chart.Release) error {
	release.Gates = s.Gates
	// --oci-creds is for a source that has no credential, if it is for that source's registry.
	if access := &release.Origin.Access; access.Password == "" && access.DockerConfigs == nil &&
		s.Login.Host != "" && RegistryOf(release.Origin.URL) == s.Login.Host {
		access.Username, access.Password = s.Login.Username, s.Login.Password
	}
	s.Progress.Startf("fetching the chart of %s/%s", release.Namespace, release.Name)
	rendered, err := s.Charts.RenderChart(ctx, release, kube.Where(NewObjects(s.Done), ssautils.IsCRD))
	if err != nil && (q.CRDsOf == "" || rendered == nil || len(rendered.CRDs) == 0) {
		return ChartError{err}
	}
	if q.CRDsOf != "" {
		crds := slices.Concat(rendered.CRDs, rendered.TemplatedCRDs())
		if len(crds) == 0 {
			return fmt.Errorf("chart %s has no CRDs with these values", rendered.Chart)
		}
		for _, crd := range crds {
			s.claim(ctx, q, crd)
		}
		return nil
	}

	contents := slices.Concat(rendered.Objects, rendered.Hooks)
	q.Images = Images(contents)
	if q.InPlace != "" || s.Live == nil {
		return nil
	}
	q.Release = rendered
	s.needNamespace(ctx, q, release.GetReleaseNamespace())
	s.needNamespace(ctx, q, release.GetStorageNamespace())
	if chart.InstallsCRDs(release.HelmRelease) {
		for _, crd := range rendered.CRDs {
			s.claim(ctx, q, crd)
		}
	}
	q.Contents = make([]Object, len(contents))
	return kube.ForEach(contents, func(i int, o *unstructured.Unstructured) error {
		o = o.DeepCopy()
		o.SetNamespace(cmp.Or(o.GetNamespace(), release.GetReleaseNamespace())) // a cluster-wide kind ignores it
		q.Contents[i] = Object{Unstructured: o, Writable: true}
		if i < len(rendered.Objects) { // Helm deletes an earlier copy of a hook
			q.Contents[i].Live, _ = s.live(ctx, o) // Helm reports an object that it cannot read
		}
		return nil
	})
}

// RegistryOf returns the host of an oci:// address, or else nothing.
func RegistryOf(url string) string {
	address, isOCI := strings.CutPrefix(url, "oci://")
	host, _, _ := strings.Cut(address, "/")
	if !isOCI {
		return ""
	}
	return host
}
