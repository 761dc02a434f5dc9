package prereq

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

func objects(t *testing.T, manifests ...string) (tree Tree) {
	t.Helper()
	parsed, err := ssautils.ReadObjects(strings.NewReader("---\n" + strings.Join(manifests, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	for _, o := range parsed {
		tree = append(tree, scan.Object{Unstructured: o})
	}
	return tree
}

func core(kind, name, body string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, namespace: apps}, %s}", kind, name, body)
}

// originOf resolves a HelmRelease whose OCIRepository has that spec.
func originOf(t *testing.T, spec string) (chart.Origin, error) {
	inGit := objects(t,
		"{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: app, namespace: apps}, spec: {"+spec+"}}",
		core("ServiceAccount", "in-git", "imagePullSecrets: [{name: later}, {name: second}]"),
		core("Secret", "first", "stringData: {.dockerconfigjson: one}"),
		core("Secret", "second", "stringData: {.dockerconfigjson: two}"),
		core("Secret", "proxy", "stringData: {address: 'http://proxy.example.com:3128', username: me, password: 'a@b'}"),
		core("Secret", "service", "stringData: {address: 'http://proxy.egress.svc.cluster.local'}"),
		core("Secret", "empty", "type: Opaque"))
	live := objects(t, core("ServiceAccount", "live", "imagePullSecrets: [{name: first}]"))
	r := &Resolver{
		Tree:   inGit,
		Lookup: func(context.Context, scan.Ref) (map[string]string, bool, error) { return nil, false, nil },
		Live: func(_ context.Context, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
			if o := live.Get(scan.RefTo(kind.Kind, namespace, name)); o != nil {
				return o.Unstructured, nil
			}
			return nil, nil
		},
	}
	hr := &helmv2.HelmRelease{}
	hr.Namespace, hr.Spec.ChartRef = "apps", &helmv2.CrossNamespaceSourceReference{Kind: "OCIRepository", Name: "app"}
	origin, err := r.Origin(t.Context(), hr, inGit[0])

	// From Flux 2.10, the same spec can be in the HelmRelease itself.
	inline := objects(t, "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app, namespace: apps}, "+
		"spec: {chart: {kind: OCIRepository, spec: {"+spec+"}}}}")
	if same, _ := r.Origin(t.Context(), &helmv2.HelmRelease{}, inline[0]); !reflect.DeepEqual(same, origin) {
		t.Errorf("%s: got %+v from spec.chart, and %+v from spec.chartRef", spec, same, origin)
	}
	return origin, err
}

func TestTheAccessToAnOCIRepository(t *testing.T) {
	for spec, want := range map[string]chart.Access{
		"secretRef: {name: first}, serviceAccountName: in-git": {DockerConfigs: []secret.Value{"one", "two"}},

		"serviceAccountName: live":                     {DockerConfigs: []secret.Value{"one"}},
		"serviceAccountName: default":                  {},
		"proxySecretRef: {name: proxy}":                {Proxy: "http://me:a%40b@proxy.example.com:3128"},
		"proxySecretRef: {name: service}":              {},
		"insecure: true":                               {MayBePlainHTTP: true, AnyCertificate: true},
		"insecure: true, certSecretRef: {name: empty}": {MayBePlainHTTP: true},
	} {
		if got, err := originOf(t, spec); err != nil || !reflect.DeepEqual(got.Access, want) {
			t.Errorf("%s: want %+v, got %+v and %v", spec, want, got.Access, err)
		}
	}
}

func TestMissingKeysNeverMeanKeylessSigning(t *testing.T) {
	if _, err := originOf(t, "verify: {secretRef: {name: gone}}"); !errors.Is(err, chart.ErrNotSupplied) {
		t.Errorf("want the Secret to be asked for, got %v", err)
	}
	if o, err := originOf(t, "verify: {secretRef: {name: empty}}"); err != nil || o.Verify.Secret == nil {
		t.Errorf("want a policy with no keys, got %+v and %v", o.Verify, err)
	}
	if _, err := originOf(t, "verify: {trustedRootSecretRef: {name: empty}}"); err == nil {
		t.Error("want an empty trusted root not to fall back to the public one")
	}
}
