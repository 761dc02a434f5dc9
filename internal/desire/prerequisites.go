package desire

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// addPrerequisites works out what each prerequisite needs. Under the Flux Operator, the last two are the operator
// and the FluxInstance. It builds the tree again if Flux will see more because of them.
func addPrerequisites(ctx context.Context, r *request, d *Desired) error {
	wanted, objects := d.Setup.Prerequisites, prereq.TreeOf(d.Tree.Builds())
	instance := objects.Instance()
	switch {
	case d.Operator == nil && len(wanted) == 0:
		return nil
	case d.Operator != nil && instance == nil: // the root does not build, which its check reports
		return nil
	case d.Operator != nil: // a list that was copied from a helmfile ends with the instance
		wanted = kube.Where(wanted, func(w config.Prerequisite) bool { return w.HelmRelease != prereq.Name(*instance) })
	}

	// The Tree is decrypted only if a prerequisite needs it, and again after each new build.
	decrypt := func() func() *model.Tree {
		return sync.OnceValue(func() *model.Tree {
			tree, err := d.Tree.Decrypted(ctx, decryptionKeys(ctx, r, *d, d.Tree))
			d.FailedRead(err)
			return cmp.Or(tree, d.Tree)
		})
	}
	decrypted, before := decrypt(), d.Given
	listed := prereq.Find(wanted, objects, func(dir string) ([]scan.Object, error) {
		return decrypted().Folder(ctx, dir, decryptionKeys(ctx, r, *d, d.Tree))
	})
	namespaces := d.Tree.Objects()
	for _, q := range listed {
		supplyData(ctx, r, d, q)
		namespaces = slices.Concat(q.Built, namespaces)
	}
	if !maps.EqualFunc(before, d.Given, maps.Equal) {
		if err := loadAgain(ctx, r, d); err != nil || !d.Installs() {
			return err
		}
		decrypted, namespaces = decrypt(), append(namespaces, d.Tree.Objects()...)
	}

	controller := kube.Named(kube.AllAs[appsv1.Deployment](d.Flux, "Deployment"), flux.Helm)
	sequence := prereq.Sequence{Site: prereq.Site{
		Charts: r.Charts, Progress: r.Progress, Resolver: func() *prereq.Resolver { return decrypted().Resolver() },
		Gates: chart.GatesOf(d.Components.Version, controller), Login: r.cfg.OCILogin(),
		FluxObjects: r.state.Cluster.Objects.Value, Synced: r.state.Install.HasSynced(),
		Namespaces: namespaces, OwnNamespace: d.Layout.Namespace, RendersAll: r.rendersAll,
	}}
	sequence.Verify = func(ctx context.Context, q *prereq.Prerequisite) error {
		return verifyPrerequisite(ctx, r, d, decrypted(), q)
	}
	if r.state.Cluster.Err == nil {
		sequence.Live = r.Cluster
	}
	for _, q := range listed {
		sequence.Add(ctx, q)
	}
	if d.Operator != nil {
		own := objects.OfChart(operator.Name)
		if own == nil || !slices.Contains(wanted, config.Prerequisite{HelmRelease: prereq.Name(*own)}) {
			sequence.AddOperator(ctx, own, cmp.Or(r.cfg.OperatorChart, operator.PublishedChart))
		}
		described := cmp.Or(prereq.TreeOf(decrypted().Builds()).Instance(), instance)
		sequence.AddInstance(ctx, *described, d.Operator.lacksInstance(sequence.Synced))
		addOwnNamespace(ctx, r, d, namespaces)
	}
	d.Prerequisites = sequence.Done
	d.FailedRead(sequence.FailedReads...)
	return context.Cause(ctx)
}

// loadAgain builds the same files with the Secrets and ConfigMaps that have been given since.
func loadAgain(ctx context.Context, r *request, d *Desired) (err error) {
	if d.Operator == nil {
		return renderFiles(ctx, r, d, d.Choice, d.Setup)
	}
	d.Tree, err = d.Tree.With(ctx, d.Given)
	return err
}

// supplyData lets the builds see a folder's Secrets and ConfigMaps.
//
// An apply removes the keys that an earlier one set. One may be the only copy of a value, so all are applied again.
func supplyData(ctx context.Context, r *request, d *Desired, q *prereq.Prerequisite) {
	for i, o := range q.Built {
		q.Secrets = append(q.Secrets, o.Secrets...)
		ref := o.Ref()
		if ref.Group != "" || ref.Kind != "Secret" && ref.Kind != "ConfigMap" || o.Encrypted {
			continue
		}
		if ref.Kind == "Secret" {
			q.Secrets = append(q.Secrets, secret.ValuesOf(scan.Data(o.Unstructured))...)
		}
		live, _ := r.Cluster.Object(ctx, o.GroupVersionKind(), ref.Namespace, ref.Name) // the Sequence records the error
		if !prereq.MayApply(live, r.state.Install.HasSynced()) {
			continue
		}
		data := map[string]string{}
		maps.Copy(data, r.stored(ctx, d, ref))
		for key, value := range scan.Data(o.Unstructured) {
			data[key] = withStoredAgeKeys(key, value, data[key])
		}
		d.give(ref, data)
		if len(data) > 0 {
			q.Built[i].Unstructured = o.DeepCopy()
			setData(q.Built[i].Unstructured, data)
		}
	}
}
