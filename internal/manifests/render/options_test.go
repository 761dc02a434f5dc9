package render

import (
	"reflect"
	"testing"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestOnlyTheOptionsThatTheUserSetReplaceTheInstalledOnes(t *testing.T) {
	installed := *ReadComponents(parse(t, components), "ns")
	want := installed
	want.LogLevel = "error"
	want.NetworkPolicy = true
	want.TolerationKeys = []string{}
	got := WithComponents(installed, config.Components{
		LogLevel: "error", NetworkPolicy: new(true), TolerationKeys: []string{},
	})
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}

	installedSync := Sync{}.Options("ns")
	installedSync.RecurseSubmodules = true
	installedSync.SparseCheckout = []string{"prod"}
	wantSync := installedSync
	wantSync.Interval = time.Hour
	wantSync.RecurseSubmodules = false
	gotSync := WithSync(installedSync, config.Sync{Interval: time.Hour, RecurseSubmodules: new(false)})
	if !reflect.DeepEqual(gotSync, wantSync) {
		t.Errorf("got %+v, want %+v", gotSync, wantSync)
	}
}

func TestTheAPIServersDefaultsAreNotTakenForEdits(t *testing.T) {
	for timeout, wantPatches := range map[time.Duration]int{time.Minute: 0, time.Hour: 1} {
		options := Sync{}.Options("ns")
		options.URL = "https://git.test/acme/fleet.git"
		options.Branch = "main"
		_, live, err := GenerateSync(options)
		check(t, err)
		live.Source.Spec.Timeout = &metav1.Duration{Duration: timeout}
		live.Source.Spec.Provider = sourcev1.GitProviderGeneric
		live.Source.ResourceVersion = "7"
		live.Root.Finalizers = []string{"finalizers.fluxcd.io"}
		live.Root.Status.LastAppliedRevision = "main@sha1:1111111"
		patches, err := FromCluster(live.Source, live.Root).HandEdits("ns")
		if err != nil || len(patches) != wantPatches {
			t.Errorf("with the timeout %s: got %v, %v", timeout, patches, err)
		}
	}
}

func TestTheUsersFilesAreNotCountedAsGenerated(t *testing.T) {
	for file, want := range map[string]bool{
		"prod/ns/gotk-sync.yaml": true, "prod/ns/kustomization.yml": true, "prod/ns/fluxstrap-ca/objects.yaml": true,
		"prod/ns/sync-patch.yaml": false, "prod/kustomization.yaml": false, "prod/ns2/gotk-sync.yaml": false,
	} {
		if got := testLayout.Writes(file); got != want {
			t.Errorf("%s: got %t", file, got)
		}
	}
}
