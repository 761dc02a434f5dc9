package render

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

const buildableComponents = `apiVersion: v1
kind: Namespace
metadata:
  name: ns
  labels: {app.kubernetes.io/part-of: flux, pod-security.kubernetes.io/warn: restricted}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: source-controller
  namespace: ns
  labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/component: source-controller}
spec:
  template:
    spec:
      securityContext: {fsGroup: 1337}
      containers:
      - name: manager
        args: [--log-level=info]
        resources: {requests: {cpu: 50m}, limits: {cpu: 900m}}
        volumeMounts: [{name: data, mountPath: /data}]
`

var testLayout = Layout{Path: "prod", Namespace: "ns"}

// afterEdit returns the files after a change to Flux's folder.
func afterEdit(t *testing.T, files *gitrepo.Snapshot, change func(*Folder)) *gitrepo.Snapshot {
	t.Helper()
	folder := testLayout.Edit(files)
	change(folder)
	edits, err := folder.Edits()
	check(t, err)
	return files.With(edits)
}

func installedFiles(t *testing.T) *gitrepo.Snapshot {
	t.Helper()
	return afterEdit(t, new(gitrepo.Snapshot), func(f *Folder) {
		f.Complete()
		f.Write(Resource(ComponentsFile), []byte(buildableComponents))
		f.Write(Resource(SyncFile), []byte("# empty\n"))
	})
}

// buildFolder returns the objects that kustomize builds from a folder.
func buildFolder(t *testing.T, files *gitrepo.Snapshot, dir string) (objects []*unstructured.Unstructured) {
	t.Helper()
	built, err := scan.Folder(files, dir)
	check(t, err)
	for _, object := range built {
		objects = append(objects, object.Unstructured)
	}
	return objects
}

func TestAnOptionBuildsIsRecordedAndCanBeTurnedOff(t *testing.T) {
	const proxyURL = "http://me@proxy.test:3128"
	for name, c := range map[string]struct {
		features   config.Features
		platform   config.Platform
		has, lacks []string
	}{
		"storage": {
			features: config.Features{Storage: &config.Storage{Size: "10Gi", Class: "fast"}},
			has:      []string{"storage: 10Gi", "storageClassName: fast", "claimName: fluxstrap-artifacts"},
			lacks:    []string{"name: data"},
		},
		"a proxy": {
			features: config.Features{Proxy: &config.Proxy{URL: proxyURL, NoProxy: []string{"git.test"}}},
			has:      []string{"value: " + proxyURL, "$(KUBERNETES_SERVICE_HOST),.edge.local.,", ",git.test"},
		},
		"a proxy with a password": {
			features: config.Features{Proxy: &config.Proxy{URL: proxyURL, PasswordVariable: "PASSWORD"}},
			has:      []string{"name: " + ProxySecret},
			lacks:    []string{proxyURL},
		},
		"a shard": {
			features: config.Features{Shards: []string{"one"}},
			has: []string{
				"name: source-controller-one", "--watch-label-selector=sharding.fluxcd.io/key=one",
				"--watch-label-selector=!sharding.fluxcd.io/key",
				"source-controller-one.$(RUNTIME_NAMESPACE).svc.edge.local.",
			},
		},
		"Fargate": {platform: config.Fargate, has: []string{"cpu: 900m"}, lacks: []string{"cpu: 50m"}},
		"OpenShift": {
			platform: config.OpenShift,
			has:      []string{"runAsUser: 65534", "system:serviceaccounts:ns"},
			lacks:    []string{"fsGroup", "pod-security.kubernetes.io"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			start := installedFiles(t)
			setup := Setup{Features: c.features, Platform: c.platform, Namespace: "ns", ClusterDomain: "edge.local"}
			files := afterEdit(t, start, func(f *Folder) { f.Configure(setup, false) })
			built, err := ssautils.ObjectsToYAML(buildFolder(t, files, testLayout.Dir()))
			check(t, err)
			for _, text := range slices.Concat(c.has, c.lacks) {
				if want := slices.Contains(c.has, text); strings.Contains(built, text) != want {
					t.Errorf("whether the build contains %q must be %t:\n%s", text, want, built)
				}
			}

			recorded, err := testLayout.Recorded(files)
			if err != nil || !reflect.DeepEqual(recorded.Features, c.features) {
				t.Errorf("the headers record %+v, %v", recorded, err)
			}

			files = afterEdit(t, files, func(f *Folder) { f.Configure(Setup{}, false) })
			kustomization := Kustomization(start, testLayout.Dir())
			if !slices.Equal(files.Paths(), start.Paths()) ||
				!slices.Equal(files.Content(kustomization), start.Content(kustomization)) {
				t.Errorf("turned off, it leaves %v and\n%s", files.Paths(), files.Content(kustomization))
			}
		})
	}
}

func TestAppendKeepsEarlierObjectsAndRemoveTakesAllOut(t *testing.T) {
	files := installedFiles(t)
	entry := Resource(KeptObjectsFile)
	for _, name := range []string{"first", "second"} {
		objects := parse(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "+name+"}")
		files = afterEdit(t, files, func(f *Folder) { f.Append(entry, objects) })
	}
	built := buildFolder(t, files, testLayout.Dir())
	if Find(built, "ConfigMap", "first") == nil || Find(built, "ConfigMap", "second") == nil {
		t.Errorf("the build has %s", ssautils.FmtUnstructuredList(built))
	}
	files = afterEdit(t, files, func(f *Folder) { f.Remove(entry) })
	built = buildFolder(t, files, testLayout.Dir())
	if len(built) != 2 || files.Has(testLayout.File(KeptObjectsFile)) {
		t.Errorf("after the removal, the build has %s", ssautils.FmtUnstructuredList(built))
	}
}
