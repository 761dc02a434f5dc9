package flux

import (
	"slices"
	"testing"
)

func TestOlder(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"v2.9.5", "v2.10.0"}: true, {"1.32.9+k3s1", "v1.33.0"}: true,
		{"v1.33.0-eks-1", "v1.33.0"}: false, {"v2.9.0", "v2.8.8"}: false, {"", "v2.8.0"}: false,
	} {
		if got := Older(pair[0], pair[1]); got != want {
			t.Errorf("%q: got %t", pair, got)
		}
	}
}

func TestKubernetesRange(t *testing.T) {
	for version, want := range map[string][2]uint{"v2.8.8": {33, 35}, "v2.9.5": {34, 36}, "v2.12.0": {37, 39}} {
		if got := ReleaseOf(version).Kubernetes; [2]uint{got.First, got.Last()} != want {
			t.Errorf("%s: got %+v", version, got)
		}
	}
}

func TestKindsForIncludesWatchedKinds(t *testing.T) {
	var got []string
	for _, kind := range KindsFor([]string{Helm}) {
		got = append(got, kind.CRD())
	}
	want := []string{"ocirepositories.source.toolkit.fluxcd.io", "helmcharts.source.toolkit.fluxcd.io", "helmreleases.helm.toolkit.fluxcd.io"}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestControllerOf(t *testing.T) {
	for deployment, want := range map[string]string{Kustomize: Kustomize, Helm + "-tenants": Helm, "source-controllers": "", "source": "", "": ""} {
		if got := ControllerOf(deployment); got != want {
			t.Errorf("%q: got %q", deployment, got)
		}
	}
}
