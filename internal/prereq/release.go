package prereq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/chart"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// ErrUnreadable marks an object whose real content is not known.
var ErrUnreadable = errors.New("is encrypted, or uses a variable whose value cannot be read")

// Resolver follows the references of a HelmRelease, as Flux would.
type Resolver struct {
	Tree
	// Root is the root's source, and Files is its content.
	Root  *kube.Source
	Files chart.Files
	// IsScanned reports whether a GitRepository has the same content.
	IsScanned func(*kube.Source) bool
	// Lookup reads what the tree does not have.
	Lookup scan.Lookup

	// Secrets collects the values that were read from Secrets. An error about the release may quote them.
	Secrets []secret.Value
	// Unverified collects the sources whose signatures Flux verifies, which fluxstrap does not.
	Unverified []scan.Ref
}

// Values returns a HelmRelease's values, merged with those that it refers to.
func (r *Resolver) Values(ctx context.Context, o scan.Object) (map[string]any, error) {
	hr, err := read[helmv2.HelmRelease](r, o)
	if err != nil {
		return nil, err
	}
	return chart.Values(ctx, hr, func(kind, name string) (map[string]string, bool, error) {
		return r.data(ctx, scan.Ref{Kind: kind, Namespace: hr.Namespace, Name: name})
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

// Origin returns where a HelmRelease's chart is.
func (r *Resolver) Origin(ctx context.Context, hr *helmv2.HelmRelease) (chart.Origin, error) {
	switch ref := hr.Spec.ChartRef; {
	case hr.Spec.KubeConfig != nil:
		return chart.Origin{}, errors.New("it has spec.kubeConfig, so it is for another cluster")
	case ref == nil && hr.Spec.Chart == nil:
		return chart.Origin{}, errors.New("it has neither spec.chart nor spec.chartRef")
	case ref == nil:
		t := hr.Spec.Chart.Spec
		source := scan.Ref{Kind: t.SourceRef.Kind, Namespace: cmp.Or(t.SourceRef.Namespace, hr.Namespace), Name: t.SourceRef.Name}
		spec := sourcev1.HelmChartSpec{
			Chart: t.Chart, Version: t.Version, ReconcileStrategy: t.ReconcileStrategy,
			ValuesFiles: t.ValuesFiles, IgnoreMissingValuesFiles: t.IgnoreMissingValuesFiles,
		}
		return r.ofChart(ctx, source, spec, t.Verify != nil)
	}

	ref := hr.Spec.ChartRef
	source := scan.Ref{Kind: ref.Kind, Namespace: cmp.Or(ref.Namespace, hr.Namespace), Name: ref.Name}
	switch ref.Kind {
	case sourcev1.OCIRepositoryKind:
		return r.ofArtifact(ctx, source)
	case sourcev1.HelmChartKind:
		c, err := get[sourcev1.HelmChart](r, source)
		if err != nil {
			return chart.Origin{}, err
		}
		source.Kind, source.Name = c.Spec.SourceRef.Kind, c.Spec.SourceRef.Name
		return r.ofChart(ctx, source, c.Spec, c.Spec.Verify != nil)
	}
	return chart.Origin{}, unsupported(source)
}

func unsupported(source scan.Ref) error {
	return fmt.Errorf("its chart is in %s, and fluxstrap reads only a HelmRepository, an OCIRepository, "+
		"or the branch that the cluster follows", source)
}

func (r *Resolver) ofArtifact(ctx context.Context, source scan.Ref) (chart.Origin, error) {
	repository, err := get[sourcev1.OCIRepository](r, source)
	if err != nil {
		return chart.Origin{}, err
	}
	spec := repository.Spec
	o := chart.Origin{
		URL: spec.URL, Artifact: cmp.Or(spec.Reference, &sourcev1.OCIRepositoryRef{}), MediaType: repository.GetLayerMediaType(),
	}
	if spec.Verify != nil {
		r.Unverified = append(r.Unverified, source)
	}
	o.Access, err = r.Access(ctx, source.Namespace, spec.SecretRef, spec.CertSecretRef)
	o.Access.PlainHTTP = spec.Insecure
	return o, err
}

func (r *Resolver) ofChart(
	ctx context.Context, source scan.Ref, spec sourcev1.HelmChartSpec, verified bool,
) (o chart.Origin, err error) {
	o = chart.Origin{
		Chart: spec.Chart, Version: spec.Version,
		ValuesFiles: spec.ValuesFiles, IgnoreMissingValuesFiles: spec.IgnoreMissingValuesFiles,
	}
	if verified {
		r.Unverified = append(r.Unverified, source)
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
		if source != (scan.Ref{Kind: r.Root.Kind, Namespace: r.Root.Namespace, Name: r.Root.Name}) {
			repository, err := get[kube.Source](r, source)
			if err != nil || !r.IsScanned(repository) {
				return o, cmp.Or(err, unsupported(source))
			}
		}
		o.Files, o.AddsCommit = r.Files, spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision
		o.Repositories = func(url string) chart.Access { return r.accessByURL(ctx, source.Namespace, url) }
		return o, nil
	}
	return o, unsupported(source)
}

func (r *Resolver) accessTo(ctx context.Context, repository *sourcev1.HelmRepository) (chart.Access, error) {
	spec := repository.Spec
	access, err := r.Access(ctx, repository.Namespace, spec.SecretRef, spec.CertSecretRef)
	access.PassCredentials, access.PlainHTTP = spec.PassCredentials, spec.Insecure
	return access, err
}

// accessByURL finds the HelmRepository of a chart's dependency. With none, the dependency is fetched with no credential.
func (r *Resolver) accessByURL(ctx context.Context, namespace, url string) (access chart.Access) {
	o := r.find(func(o scan.Object) bool {
		return o.GetKind() == sourcev1.HelmRepositoryKind && o.GetNamespace() == namespace &&
			strings.TrimSuffix(text(o, "spec", "url"), "/") == strings.TrimSuffix(url, "/")
	})
	if o == nil {
		return access
	}
	if repository, err := read[sourcev1.HelmRepository](r, *o); err == nil {
		access, _ = r.accessTo(ctx, repository) // the download reports a credential that is missing
	}
	return access
}

// Access reads a source's Secrets. Any of the references may be nil.
func (r *Resolver) Access(ctx context.Context, namespace string, refs ...*meta.LocalObjectReference) (chart.Access, error) {
	var a chart.Access
	for _, name := range refs {
		if name == nil {
			continue
		}
		ref := scan.Ref{Kind: "Secret", Namespace: namespace, Name: name.Name}
		data, found, err := r.data(ctx, ref)
		if err != nil || !found {
			return a, cmp.Or(err, fmt.Errorf("%s %w", ref, chart.ErrNotSupplied))
		}
		a.Username = cmp.Or(a.Username, data[corev1.BasicAuthUsernameKey])
		a.Password = cmp.Or(a.Password, secret.Value(data[corev1.BasicAuthPasswordKey]))
		a.DockerConfig = cmp.Or(a.DockerConfig, secret.Value(data[corev1.DockerConfigJsonKey]))
		a.CA = append(a.CA, cmp.Or(data["ca.crt"], data["caFile"])...)
		if certificate := data[corev1.TLSCertKey]; certificate != "" {
			a.Certificate, a.Key = []byte(certificate), secret.Value(data[corev1.TLSPrivateKeyKey])
		}
	}
	return a, nil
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
		return nil, false, fmt.Errorf("%s in %s %w", ref, o.File, ErrUnreadable)
	}
	if ref.Kind == "Secret" {
		r.Secrets = append(r.Secrets, SecretValues(data)...)
	}
	return data, found, err
}

// SecretValues returns a Secret's values. For one that is a YAML mapping, it returns the texts in that.
func SecretValues(data map[string]string) (values []secret.Value) {
	var collect func(any)
	collect = func(value any) {
		switch value := value.(type) {
		case string:
			values = append(values, secret.Value(value))
		case []any:
			for _, item := range value {
				collect(item)
			}
		case map[string]any:
			for _, item := range value {
				collect(item)
			}
		}
	}
	for name, content := range data {
		var mapping map[string]any
		if yaml.Unmarshal([]byte(content), &mapping) == nil && len(mapping) > 0 {
			collect(mapping)
		} else if name != corev1.BasicAuthUsernameKey {
			collect(content)
		}
	}
	return values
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
		return nil, fmt.Errorf("%s %s in %s %w", o.GetKind(), o.GetName(), o.File, ErrUnreadable)
	}
	r.Secrets = append(r.Secrets, o.Secrets...)
	return kube.As[T](o.Unstructured)
}
