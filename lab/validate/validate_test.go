// Package validate_test compares the verdicts of internal/model/validate with dry runs on the real API server.
package validate_test

import (
	"fmt"
	"os"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/fixture/apirules"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/validate"
	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

func TestVerdictsAgreeWithTheAPIServer(t *testing.T) {
	c := startCluster(t)
	crd := &apiextensionsv1.CustomResourceDefinition{}
	check(t, yaml.Unmarshal([]byte(apirules.CRD), crd))
	validator := validate.New(func(kind schema.GroupKind) []*apiextensionsv1.CustomResourceDefinition {
		if kind.Group != crd.Spec.Group {
			return nil
		}
		return []*apiextensionsv1.CustomResourceDefinition{crd}
	}, nil, validate.FluxVersions{})

	for _, rule := range apirules.All() {
		for value, want := range map[string]kube.Answer{rule.Valid: kube.Accepted, rule.Invalid: kube.Malformed} {
			o := apirules.Object(t, rule.Template, value)
			err := c.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(kube.AsFluxApplies(o)),
				client.FieldOwner("lab"), client.DryRunAll)
			v := validator.Judge(scan.Object{Unstructured: o})
			passes := len(v.Rejected)+len(v.Doubtful) == 0
			if kube.Classify(err) != want || passes != (err == nil) {
				t.Errorf("%s with %.80s:\nthe API server says %.300v\nfluxstrap says %+v", rule.Template, value, err, v)
			}
		}
	}
	t.Logf("compared %d pairs of objects", len(apirules.All()))
}

func TestImmutableFieldsAgreeWithTheAPIServer(t *testing.T) {
	c := startCluster(t)
	for i, u := range apirules.Updates() {
		apply := func(value string, options ...client.ApplyOption) error {
			o := kube.AsFluxApplies(apirules.Object(t, u.Template, value))
			o.SetName(fmt.Sprint("a", i))
			return c.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(o), append(options, client.FieldOwner("lab"))...)
		}
		check(t, apply(u.Old))
		accepted, rejected := apply(u.Accepted, client.DryRunAll), apply(u.Rejected, client.DryRunAll)
		if accepted != nil || !apierrors.IsInvalid(rejected) {
			t.Errorf("%+v:\nthe first change gives %v\nthe second gives %v", u, accepted, rejected)
		}
	}
	t.Logf("compared %d pairs of updates", len(apirules.Updates()))
}

func startCluster(t *testing.T) *cluster.Cluster {
	t.Helper()
	l, err := lab.Start(t.Context(), os.Stderr)
	check(t, err)
	t.Cleanup(l.Close)
	c, err := l.NewCluster(t.Context(), cluster.Options{NoNodes: true, NoControllerManager: true, NoScheduler: true})
	check(t, err)
	// A Pod needs its ServiceAccount. Applying a Widget waits until that kind is served.
	check(t, c.Apply(t.Context(), apirules.CRD+`---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: acme.test/v1, kind: Widget, metadata: {name: first}, spec: {size: 1}}`))
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
