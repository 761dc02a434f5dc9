package plan

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// Lookup reads the data of Secrets and ConfigMaps from the cluster.
func Lookup(read Reader) scan.Lookup {
	return func(ctx context.Context, ref scan.Ref) (map[string]string, bool, error) {
		live, err := read.Object(ctx, corev1.SchemeGroupVersion.WithKind(ref.Kind), ref.Namespace, ref.Name)
		if live == nil {
			return nil, false, err
		}
		return dataOf(live), true, nil
	}
}

// lookup answers as the cluster will once the plan's Secrets and ConfigMaps are written.
func (p *planner) lookup(ctx context.Context, ref scan.Ref) (map[string]string, bool, error) {
	if data, planned := p.planned[ref]; planned {
		return data, true, nil
	}
	return Lookup(p.read)(ctx, ref)
}

// stored is lookup for a decision about a write, which must not take a failed read for a missing object.
func (p *planner) stored(ctx context.Context, ref scan.Ref) map[string]string {
	data, _, err := p.lookup(ctx, ref)
	p.failedRead(err)
	return data
}

func (p *planner) secretRef(name string) scan.Ref {
	return scan.Ref{Kind: "Secret", Namespace: p.Layout.Namespace, Name: name}
}

func dataOf(object *unstructured.Unstructured) map[string]string {
	if object == nil {
		return nil
	}
	return scan.Data(object)
}
