package chart

import (
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrNotSupplied marks a Secret or ConfigMap that a release needs before Flux could create it.
var ErrNotSupplied = errors.New("is not in Git or in the cluster")

// Lookup returns the data of a Secret or ConfigMap in the HelmRelease's namespace.
type Lookup func(kind, name string) (data map[string]string, found bool, err error)

// Values merges a HelmRelease's values with those that it refers to, with helm-controller's own code.
func Values(ctx context.Context, hr *helmv2.HelmRelease, lookup Lookup) (map[string]any, error) {
	for _, ref := range hr.Spec.ValuesFrom { // chartutil 1.27 returns no values and no error for this in a ConfigMap
		data, found, _ := lookup(ref.Kind, ref.Name)
		if _, has := data[ref.GetValuesKey()]; found && !has && !ref.Optional {
			return nil, fmt.Errorf("valuesFrom: %s %s has no key %s", ref.Kind, ref.Name, ref.GetValuesKey())
		}
	}
	values, err := chartutil.ChartValuesFromReferences(ctx, logr.Discard(), lookupClient{lookup: lookup}, hr.Namespace,
		hr.GetValues(), hr.Spec.ValuesFrom...)
	invalid, isReference := errors.AsType[*chartutil.ErrValuesReference](err)
	switch {
	case isReference && errors.Is(err, chartutil.ErrResourceNotFound):
		return nil, fmt.Errorf("valuesFrom: %s %s %w", invalid.Kind, invalid.Name, ErrNotSupplied)
	case isReference && invalid.Kind == "Secret": // the parser's error could quote it
		return nil, fmt.Errorf("valuesFrom: Secret %s: %w", invalid.Name, invalid.Reason)
	}
	return values, err
}

// lookupClient has the one method of a client that chartutil calls.
type lookupClient struct {
	client.Client
	lookup Lookup
}

// Get implements client.Reader.
func (c lookupClient) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	secret, isSecret := object.(*corev1.Secret)
	kind := "ConfigMap"
	if isSecret {
		kind = "Secret"
	}
	data, found, err := c.lookup(kind, key.Name)
	switch {
	case err != nil:
		return err
	case !found:
		return apierrors.NewNotFound(corev1.Resource(kind), key.Name)
	case isSecret:
		secret.Data = map[string][]byte{}
		for name, value := range data {
			secret.Data[name] = []byte(value)
		}
	default:
		object.(*corev1.ConfigMap).Data = data
	}
	return nil
}
