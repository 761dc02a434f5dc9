package impact_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/lab"
	labcluster "github.com/fluxstrap/fluxstrap/lab/cluster"
)

const namespaceWithContents = `
{apiVersion: v1, kind: Namespace, metadata: {name: team}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: team}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: elsewhere, namespace: default}}
---
{apiVersion: v1, kind: Event, metadata: {name: event, namespace: team}, involvedObject: {namespace: team}}
---
apiVersion: v1
kind: Secret
metadata:
  name: login
  namespace: team
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"data": {"password": "c2VjcmV0"}}'}
data: {password: c2VjcmV0}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader, namespace: team}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader, namespace: team}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: User, name: reader}]
`

func TestListingANamespace(t *testing.T) {
	l, err := lab.Start(t.Context(), os.Stderr)
	check(t, err)
	t.Cleanup(l.Close)
	c, err := l.NewCluster(t.Context(), labcluster.Options{NoControllerManager: true, NoScheduler: true})
	check(t, err)
	check(t, c.Apply(t.Context(), namespaceWithContents))

	objects, err := connect(t, c.Kubeconfig).InNamespace(t.Context(), "team")
	check(t, err)
	const rbac = "rbac.authorization.k8s.io/v1"
	expectObjects(t, objects,
		rbac+" Role reader", rbac+" RoleBinding reader", "v1 ConfigMap settings", "v1 Secret login")
	for _, object := range objects {
		if strings.Contains(fmt.Sprint(object.Object), "c2VjcmV0") {
			t.Errorf("%s contains the Secret's data", object.GetName())
		}
	}

	kubeconfig, err := c.UserKubeconfig("reader")
	check(t, err)
	objects, err = connect(t, kubeconfig).InNamespace(t.Context(), "team")
	if !apierrors.IsForbidden(err) {
		t.Errorf("a user who may list only ConfigMaps got the error %v, want Forbidden", err)
	}
	expectObjects(t, objects, "v1 ConfigMap settings")
}

func expectObjects(t *testing.T, objects []*unstructured.Unstructured, want ...string) {
	t.Helper()
	var got []string
	for _, object := range objects {
		got = append(got, object.GetAPIVersion()+" "+object.GetKind()+" "+object.GetName())
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
