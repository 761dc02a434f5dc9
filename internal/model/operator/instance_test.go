package operator

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

func fromValues(t *testing.T, text string) *Instance {
	t.Helper()
	var values map[string]any
	if err := yaml.Unmarshal([]byte(text), &values); err != nil {
		t.Fatal(err)
	}
	instance, err := FromValues(values, "flux-system")
	if err != nil {
		t.Fatal(err)
	}
	return instance
}

func TestLikelyVersion(t *testing.T) {
	for wanted, likely := range map[string]string{
		"": flux.DefaultVersion, "2.x": flux.DefaultVersion, "2.7.x": "v2.7.0", "2.8.3": "v2.8.3", "v2.8.3": "v2.8.3",
		"<2.9": "v2.8.0", "nonsense": flux.DefaultVersion,
	} {
		if got := fromValues(t, "instance: {distribution: {version: '"+wanted+"'}}").LikelyVersion(); got != likely {
			t.Errorf("%q gives %s, want %s", wanted, got, likely)
		}
	}
}

func TestPatchesReachTheSyncObjectsAndTheControllers(t *testing.T) {
	instance := fromValues(t, `
instance:
  sync: {name: fleet, kind: OCIRepository, url: "oci://registry/fleet", ref: stable, path: prod, pullSecret: login}
  kustomize:
    patches:
    - target: {kind: Deployment}
      patch: '- {op: replace, path: /spec/template/spec/containers/0/args/7, value: only-in-the-real-manifest}'
    - target: {kind: Deployment, name: helm-controller}
      patch: '- {op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent=9}'
    - target: {kind: Kustomization}
      patch: '- {op: add, path: /spec/decryption, value: {provider: sops}}'`)

	source, root, err := instance.SyncObjects()
	if err != nil {
		t.Fatal(err)
	}
	if source.Kind != "OCIRepository" || source.Spec.Reference.Tag != "stable" || source.Spec.SecretRef.Name != "login" {
		t.Errorf("the source is %+v", source)
	}
	if root.Name != "fleet" || root.Spec.SourceRef.Name != "fleet" || root.Spec.Decryption == nil {
		t.Errorf("the root is %+v", root)
	}
	controllers := kube.AllAs[appsv1.Deployment](instance.Controllers(), "Deployment")
	args := kube.Named(controllers, flux.Helm).Spec.Template.Spec.Containers[0].Args
	if len(controllers) != 4 || !slices.Contains(args, "--concurrent=9") {
		t.Errorf("%d controllers, and helm-controller has %v", len(controllers), args)
	}
}
