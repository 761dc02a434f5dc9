package prereq

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// ErrUnreadable marks an object whose real content is not known.
var ErrUnreadable = errors.New("is encrypted, or uses a variable whose value cannot be read")

// Resolver follows the references of a HelmRelease, as Flux would.
type Resolver struct {
	Tree
	// Root is the root's source, and Files is its content.
	Root  *kube.Source
	Files scan.Files
	// IsScanned reports whether a GitRepository has the same content.
	IsScanned func(*kube.Source) bool
	// Lookup and Live read what the tree does not have. Live returns nil for an object that does not exist.
	Lookup scan.Lookup
	Live   func(
		ctx context.Context, kind schema.GroupVersionKind, namespace, name string,
	) (*unstructured.Unstructured, error)

	// Anonymous leaves out every credential, proxy and signature of a source.
	Anonymous bool

	// Secrets collects the values that were read from Secrets. An error about the release may quote them.
	Secrets []secret.Value
	// ChartSource is the GitRepository that Origin found a chart in, or nil.
	ChartSource *kube.Source
}

// Values returns a HelmRelease's values, merged with those that it refers to.
func (r *Resolver) Values(ctx context.Context, o scan.Object) (map[string]any, error) {
	hr, err := read[helmv2.HelmRelease](r, o)
	if err != nil {
		return nil, err
	}
	return chart.Values(ctx, hr, func(kind, name string) (map[string]string, bool, error) {
		return r.data(ctx, scan.RefTo(kind, hr.Namespace, name))
	})
}

// Instance reads the object that Tree.Instance returns.
func (r *Resolver) Instance(ctx context.Context, o scan.Object) (*operator.Instance, error) {
	if operator.IsInstance(o.Unstructured) {
		return read[operator.Instance](r, o)
	}
	values, err := r.Values(ctx, o)
	if err != nil {
		return nil, err
	}
	return operator.FromValues(values, cmp.Or(text(o, "spec", "targetNamespace"), o.GetNamespace()))
}

// Origin returns where a HelmRelease's chart is. It also needs the manifest, which may be newer than the Go type.
func (r *Resolver) Origin(ctx context.Context, hr *helmv2.HelmRelease, manifest scan.Object) (chart.Origin, error) {
	switch ref, own := hr.Spec.ChartRef, scan.OwnSource(manifest); {
	case hr.Spec.KubeConfig != nil:
		return chart.Origin{}, errors.New("it has spec.kubeConfig, so it is for another cluster")
	case own != nil:
		repository, err := kube.As[sourcev1.OCIRepository](own)
		if err != nil {
			return chart.Origin{}, fmt.Errorf("its spec.chart cannot be read: %w", err)
		}
		return r.ofArtifact(ctx, repository)
	case ref == nil && hr.Spec.Chart == nil:
		return chart.Origin{}, errors.New("it has neither spec.chart nor spec.chartRef")
	case ref == nil:
		t := hr.Spec.Chart.Spec
		source := scan.RefTo(t.SourceRef.Kind, cmp.Or(t.SourceRef.Namespace, hr.Namespace), t.SourceRef.Name)
		spec := sourcev1.HelmChartSpec{
			Chart: t.Chart, Version: t.Version, ReconcileStrategy: t.ReconcileStrategy,
			ValuesFiles: t.ValuesFiles, IgnoreMissingValuesFiles: t.IgnoreMissingValuesFiles,
		}
		if t.Verify != nil {
			spec.Verify = &sourcev1.HelmChartVerification{Provider: t.Verify.Provider, SecretRef: t.Verify.SecretRef}
		}
		return r.ofChart(ctx, source, spec)
	}

	ref := hr.Spec.ChartRef
	source := scan.RefTo(ref.Kind, cmp.Or(ref.Namespace, hr.Namespace), ref.Name)
	switch ref.Kind {
	case sourcev1.OCIRepositoryKind:
		repository, err := get[sourcev1.OCIRepository](r, source)
		if err != nil {
			return chart.Origin{}, err
		}
		return r.ofArtifact(ctx, repository)
	case sourcev1.HelmChartKind:
		c, err := get[sourcev1.HelmChart](r, source)
		if err != nil {
			return chart.Origin{}, err
		}
		source.Kind, source.Name = c.Spec.SourceRef.Kind, c.Spec.SourceRef.Name
		return r.ofChart(ctx, source, c.Spec)
	}
	return chart.Origin{}, unsupported(source)
}

func unsupported(source scan.Ref) error {
	return fmt.Errorf("its chart is in %s, and fluxstrap reads only a HelmRepository, an OCIRepository, "+
		"or the branch that the cluster follows", source)
}

func (r *Resolver) ofArtifact(ctx context.Context, repository *sourcev1.OCIRepository) (o chart.Origin, err error) {
	spec := repository.Spec
	o = chart.Origin{
		URL: spec.URL, Artifact: cmp.Or(spec.Reference, &sourcev1.OCIRepositoryRef{}),
		MediaType: repository.GetLayerMediaType(),
	}
	if r.Anonymous {
		o.Access.MayBePlainHTTP = spec.Insecure
		o.Access.Private = isCloudProvider(spec.Provider) || spec.ServiceAccountName != "" ||
			cmp.Or(spec.SecretRef, spec.CertSecretRef, spec.ProxySecretRef) != nil
		return o, nil
	}
	o.Verify, err = r.policy(ctx, repository.Namespace, spec.Verify)
	if err != nil {
		return o, err
	}
	o.Access, err = r.accessToRegistry(ctx, repository)
	return o, err
}

// ofChart follows a HelmChart, which is in the namespace of its source.
func (r *Resolver) ofChart(
	ctx context.Context, source scan.Ref, spec sourcev1.HelmChartSpec,
) (o chart.Origin, err error) {
	o = chart.Origin{
		Chart: spec.Chart, Version: spec.Version,
		ValuesFiles: spec.ValuesFiles, IgnoreMissingValuesFiles: spec.IgnoreMissingValuesFiles,
	}
	if v := spec.Verify; v != nil && !r.Anonymous {
		o.Verify, err = r.policy(ctx, source.Namespace, &sourcev1.OCIRepositoryVerification{
			Provider: v.Provider, SecretRef: v.SecretRef, MatchOIDCIdentity: v.MatchOIDCIdentity,
		})
		if err != nil {
			return o, err
		}
	}
	switch source.Kind {
	case sourcev1.HelmRepositoryKind:
		repository, err := get[sourcev1.HelmRepository](r, source)
		if err != nil {
			return o, err
		}
		o.URL = repository.Spec.URL
		o.Access, err = r.accessTo(ctx, repository)
		return o, err
	case sourcev1.GitRepositoryKind:
		r.ChartSource = r.Root
		if source != (scan.RefTo(r.Root.Kind, r.Root.Namespace, r.Root.Name)) {
			r.ChartSource, err = get[kube.Source](r, source)
			if err != nil || !r.IsScanned(r.ChartSource) {
				return o, cmp.Or(err, unsupported(source))
			}
		}
		o.Files, err = scan.InArtifact(r.Files, &r.ChartSource.Spec)
		if err != nil {
			return o, err
		}
		o.AddsCommit = spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision
		o.Repositories = func(url string) chart.Access { return r.accessByURL(ctx, source.Namespace, url) }
		return o, nil
	}
	return o, unsupported(source)
}

// data prefers Git to the cluster, since Flux will apply Git.
func (r *Resolver) data(ctx context.Context, ref scan.Ref) (data map[string]string, found bool, err error) {
	o := r.Get(ref)
	if o != nil && !o.Encrypted {
		data, found = scan.Data(o.Unstructured), true
		r.Secrets = append(r.Secrets, o.Secrets...)
	} else {
		data, found, err = r.Lookup(ctx, ref)
	}
	if o != nil && !found {
		return nil, false, Unreadable(*o)
	}
	if ref.Kind == "Secret" {
		r.Secrets = append(r.Secrets, secret.ValuesOf(data)...)
	}
	return data, found, err
}

func get[T any](r *Resolver, ref scan.Ref) (*T, error) {
	o := r.Get(ref)
	if o == nil {
		return nil, fmt.Errorf("it refers to %s, which is not in the cluster's tree", ref)
	}
	return read[T](r, *o)
}

func read[T any](r *Resolver, o scan.Object) (*T, error) {
	if o.Encrypted {
		return nil, Unreadable(o)
	}
	r.Secrets = append(r.Secrets, o.Secrets...)
	return kube.As[T](o.Unstructured)
}
