package diagnose

import (
	"slices"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
)

func TestTheValuesOfAFailingReleaseAreReadOnceForEachMessage(t *testing.T) {
	var hidden []secret.Value
	api := &cluster.Client{Client: fake.NewFakeClient()}
	reader := SecretReader{Kube: api, Progress: func(e finding.Event) { hidden = append(hidden, e.Secrets...) }}
	name := metav1.ObjectMeta{Namespace: "shop", Name: "web"}
	release := &helmv2.HelmRelease{ObjectMeta: name}
	release.Spec.ValuesFrom = []helmv2.ValuesReference{{Kind: "Secret", Name: "web"}}
	see := func(status metav1.ConditionStatus, message string, want ...secret.Value) {
		t.Helper()
		release.Status.Conditions = []metav1.Condition{{Type: fluxmeta.ReadyCondition, Status: status, Message: message}}
		hidden = nil
		reader.Releases(t.Context(), withErrors([]*helmv2.HelmRelease{release}))
		if !slices.Equal(hidden, want) {
			t.Errorf("%s: got %d values, want %d", message, len(hidden), len(want))
		}
	}

	see(metav1.ConditionFalse, "the Secret is missing")
	data := map[string][]byte{"values.yaml": []byte("db: {password: hunter2}"), "unused": []byte("other")}
	if err := api.Create(t.Context(), &corev1.Secret{ObjectMeta: name, Data: data}); err != nil {
		t.Fatal(err)
	}
	see(metav1.ConditionFalse, "invalid value", "hunter2")
	see(metav1.ConditionFalse, "invalid value")
	see(metav1.ConditionTrue, "installed")
}

func TestTheSecretsOfAPodAreRead(t *testing.T) {
	for spec, want := range map[string][]secret.Value{
		"containers: [{env: [{valueFrom: {secretKeyRef: {name: db, key: password}}}]}]": {"hunter2"},
		"initContainers: [{envFrom: [{secretRef: {name: db}}]}]":                        {"hunter2", "robot"},
		"volumes: [{secret: {secretName: db}}]":                                         {"hunter2", "robot"},
		"volumes: [{projected: {sources: [{secret: {name: db}}]}}]":                     {"hunter2", "robot"},
		"containers: [{envFrom: [{configMapRef: {name: db}}]}]":                         nil,
	} {
		var hidden []secret.Value
		name := metav1.ObjectMeta{Namespace: "shop", Name: "db"}
		data := map[string][]byte{"password": []byte("hunter2"), "user": []byte("robot")}
		reader := SecretReader{
			Kube:     &cluster.Client{Client: fake.NewFakeClient(&corev1.Secret{ObjectMeta: name, Data: data})},
			Progress: func(e finding.Event) { hidden = append(hidden, e.Secrets...) },
		}
		pod := &corev1.Pod{ObjectMeta: name}
		if err := yaml.Unmarshal([]byte(spec), &pod.Spec); err != nil {
			t.Fatal(err)
		}
		reader.Pod(t.Context(), pod)
		if slices.Sort(hidden); !slices.Equal(hidden, want) {
			t.Errorf("%s: got %d values, want %d", spec, len(hidden), len(want))
		}
	}
}
