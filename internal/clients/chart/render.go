package chart

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	helmchartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	kubefake "helm.sh/helm/v4/pkg/kube/fake"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Rendered is what a release would put in the cluster.
type Rendered struct {
	Release
	// Chart is the chart's name and version.
	Chart string
	// CRDs are those in the chart's crds folder. They are not part of the release, and are created before it.
	CRDs []*unstructured.Unstructured
	// BesideCRDs names the other objects in that folder. From Flux 2.8.8, they are not applied.
	BesideCRDs []string
	// Objects have no namespace if the chart gives them none. Hooks are those that run on an install.
	Objects, Hooks []*unstructured.Unstructured
	// HasDeleteHooks says that an uninstall runs something.
	HasDeleteHooks bool
	// SkippedSchemas says which values schemas were not applied, because they refer to a URL or a file.
	SkippedSchemas []string

	loaded *helmchart.Chart
}

// Render fetches a release's chart and renders it, as if the given CRDs were installed. It writes nothing.
// If only the templates fail, the result is not nil, and has the chart's CRDs.
func (c *Client) Render(ctx context.Context, r Release, crds []*unstructured.Unstructured) (*Rendered, error) {
	chart, err := c.load(ctx, r)
	if err != nil {
		return nil, err
	}
	cfg := newDryRun()
	if c.Cluster != nil {
		cfg.RESTClientGetter = c.connect(r.GetReleaseNamespace())
		if err := readCapabilities(cfg); err != nil {
			return nil, fmt.Errorf("the cluster's list of APIs %w: %w", ErrUnreachable, err)
		}
	}
	cfg.Capabilities.APIVersions = slices.Concat(cfg.Capabilities.APIVersions, APIsOf(crds))
	return renderChart(ctx, cfg, r, chart)
}

// newDryRun has a stand-in for the cluster and for Helm's storage, and may be given a cluster for lookups.
// Helm's own dry run either has no cluster for those, or fails on a kind that is not served yet.
func newDryRun() *action.Configuration {
	cfg := action.NewConfiguration()
	cfg.KubeClient, cfg.Releases = &kubefake.PrintingKubeClient{Out: io.Discard}, storage.Init(driver.NewMemory())
	cfg.Capabilities = common.DefaultCapabilities.Copy()
	return cfg
}

func renderChart(
	ctx context.Context, cfg *action.Configuration, r Release, chart *helmchart.Chart,
) (out *Rendered, err error) {
	out = &Rendered{Release: r, Chart: chart.Name() + " " + chart.Metadata.Version, loaded: chart}
	if err := out.readCRDs(); err != nil {
		return nil, err
	}
	if !r.GetInstall().DisableSchemaValidation {
		out.SkippedSchemas, err = dropExternalSchemas(chart)
		if err != nil {
			return out, err
		}
	}
	if out.SkippedSchemas != nil && r.Gates.RejectsExternalSchemas {
		return out, fmt.Errorf("%s, and %w", out.SkippedSchemas[0], ErrExternalSchema)
	}

	cfg.Capabilities.APIVersions = slices.Concat(cfg.Capabilities.APIVersions, APIsOf(out.CRDs))
	install := newInstall(cfg, r)
	install.DryRunStrategy = action.DryRunServer
	result, err := install.RunWithContext(ctx, chart, r.Values)
	if err != nil {
		return out, err
	}
	return out, out.readRelease(result.(*helmrelease.Release))
}

func (r *Rendered) readCRDs() error {
	if err := helmchartutil.ProcessDependencies(r.loaded, r.Values); err != nil {
		return err
	}
	for _, file := range r.loaded.CRDObjects() {
		objects, err := parse(file.Filename, file.File.Data)
		if err != nil {
			return err
		}
		for _, o := range objects {
			if !ssautils.IsCRD(o) {
				r.BesideCRDs = append(r.BesideCRDs, ssautils.FmtUnstructured(o))
				continue
			}
			o.SetLabels(labels.Merge(o.GetLabels(), originLabels(r.HelmRelease)))
			r.CRDs = append(r.CRDs, o)
		}
	}
	return nil
}

func (r *Rendered) readRelease(release *helmrelease.Release) (err error) {
	// The post-renderers have formatted the manifest, and parse would skip such an object.
	for document := range strings.SplitSeq("\n"+release.Manifest, "\n---") {
		if _, kind, hasKind := strings.Cut(document, "\nkind: "); hasKind && !strings.Contains(document, "\napiVersion: ") {
			kind, _, _ = strings.Cut(kind, "\n")
			return fmt.Errorf("the chart makes a %s with no apiVersion", kind)
		}
	}
	r.Objects, err = parse("the rendered chart", []byte(release.Manifest))
	r.HasDeleteHooks = slices.ContainsFunc(release.Hooks, func(hook *helmrelease.Hook) bool {
		return slices.Contains(hook.Events, helmrelease.HookPreDelete) ||
			slices.Contains(hook.Events, helmrelease.HookPostDelete)
	})
	if err != nil || r.GetInstall().DisableHooks {
		return err
	}
	for _, hook := range release.Hooks {
		if slices.Contains(hook.Events, helmrelease.HookPreInstall) ||
			slices.Contains(hook.Events, helmrelease.HookPostInstall) {
			objects, err := parse(hook.Path, []byte(hook.Manifest))
			if err != nil {
				return err
			}
			r.Hooks = append(r.Hooks, objects...)
		}
	}
	return nil
}

// TemplatedCRDs returns the CRDs that are part of the release, marked so that Helm accepts them as its own later.
func (r *Rendered) TemplatedCRDs() (crds []*unstructured.Unstructured) {
	for _, o := range r.Objects {
		if ssautils.IsCRD(o) {
			crd := o.DeepCopy()
			ssautils.SetCommonMetadata([]*unstructured.Unstructured{crd}, map[string]string{flux.ManagedByLabel: "Helm"},
				map[string]string{
					"meta.helm.sh/release-name":      ReleaseName(r.HelmRelease),
					"meta.helm.sh/release-namespace": r.GetReleaseNamespace(),
				})
			crds = append(crds, crd)
		}
	}
	return crds
}

func parse(name string, text []byte) ([]*unstructured.Unstructured, error) {
	if _, err := flux.CheckYAML(name, text); err != nil {
		return nil, err
	}
	objects, err := ssautils.ReadObjects(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return objects, nil
}
