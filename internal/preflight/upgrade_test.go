package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	fluxinstall "github.com/fluxcd/flux2/v2/pkg/manifestgen/install"

	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

const (
	oldFlux  = minimal + "version: 2.2.3\n"
	toNewest = "version: 2.9.5\n"
)

func oldBucket(spec string) string {
	return fixture.Manifest("source.toolkit.fluxcd.io/v1beta2", "Bucket", "flux-system/data", "spec:\n  "+spec)
}

// overlay is a Kustomization in a cluster's path that patches the Bucket in the folder base.
func overlay(cluster, target string) files {
	return files{
		"clusters/" + cluster + "/apps.yaml": fixture.Child("apps", "apps/"+cluster),
		"base/bucket.yaml":                   oldBucket("endpoint: base"),
		"apps/" + cluster + "/kustomization.yaml": "resources: [../../base/bucket.yaml]\npatches:\n" +
			"- target: " + target + "\n  patch: |\n    - {op: add, path: /spec/endpoint, value: " + cluster + "}\n",
	}
}

const byVersion = "{kind: Bucket, version: v1beta2}"

// neighbour adds the cluster prod, whose files are like those of the installed one.
func neighbour(version, target string) func(*world) {
	return func(w *world) {
		options := fluxinstall.MakeDefaultOptions()
		options.Version = version
		components, _ := w.Generate(context.Background(), options)
		const folder = "clusters/prod/flux-system/"
		w.Commit(overlay("prod", target))
		w.Commit(files{
			folder + render.ComponentsFile: components,
			folder + render.SyncFile:       strings.ReplaceAll(w.File(fixture.Folder+render.SyncFile), path, "clusters/prod"),
		})
	}
}

func TestUpgradeChecks(t *testing.T) {
	file := func(content string) func(*world) { return commit(files{path + "/data.yaml": content}) }
	upgrade := func(want string, changes ...func(*world)) row {
		return row{installed: oldFlux, config: toNewest, change: both(changes...), want: want}
	}
	ours := synced(overlay("lab", byVersion))
	table(t, install, map[string]row{
		"old files and objects are converted": upgrade("", ours),
		"a field in Git that the new API lacks": upgrade("fail build.api-versions data.yaml:6: Bucket/flux-system/data",
			file(oldBucket("gone: x"))),
		"a field in the cluster that the new API lacks": upgrade("fail crd.stored-versions spec.gone",
			apply(oldBucket("gone: x"))),
		"an encrypted file": upgrade("fail build.api-versions data.yaml:2: change v1beta2 to v1",
			file(oldBucket("endpoint: x")+"sops: {mac: x}\n")),
		"a patch whose target would stop matching": upgrade("fail build.api-versions depends on its old API version",
			commit(overlay("lab", "{kind: Bucket, version: 'v1beta.*'}"))),
		"two files that define the same object": upgrade("warn build.duplicate", commit(files{
			path + "/apps.yaml": fixture.Child("apps", "apps", "postBuild: {substitute: {NAME: data}}"),
			"apps/a.yaml":       oldBucket("endpoint: a"),
			"apps/b.yaml":       strings.Replace(oldBucket("endpoint: b"), "name: data", "name: '${NAME}'", 1),
		})),
		"a ConfigMap that is generated from a file with API versions": upgrade("", commit(files{
			path + "/apps.yaml": fixture.Child("apps", "apps"),
			"apps/kustomization.yaml": "namespace: flux-system\nresources: [release.yaml]\nconfigurations: [names.yaml]\n" +
				"configMapGenerator: [{name: metrics, files: [VALUES=values.yaml]}]",
			"apps/names.yaml":   "nameReference: [{kind: ConfigMap, fieldSpecs: [{kind: Kustomization, path: spec/postBuild/substituteFrom/name}]}]",
			"apps/values.yaml":  "groupVersionKind: {group: source.toolkit.fluxcd.io, version: v1beta2, kind: Bucket}\n",
			"apps/release.yaml": fixture.Child("metrics", "metrics", "postBuild: {substituteFrom: [{kind: ConfigMap, name: metrics}]}"),
			"metrics/a.yaml":    fixture.ConfigMap("a"),
		})),
		"a shared file that the other cluster cannot read": upgrade(
			"fail build.api-versions base/bucket.yaml:2: Bucket v1beta2 must become v1, which Flux v2.2.3 in clusters/prod",
			ours, neighbour("v2.2.3", byVersion)),
		"a shared file that the other cluster can read": upgrade("", ours, neighbour("v2.6.4", byVersion)),
		"a shared file that the other cluster would patch differently": upgrade(
			"fail build.api-versions for the cluster in clusters/prod",
			ours, neighbour("v2.6.4", "{kind: Bucket, version: 'v1beta.*'}")),
		"an object from elsewhere": upgrade("warn flux.upgrade Bucket/flux-system/data",
			apply(oldBucket("endpoint: x")), func(w *world) {
				w.Patch("Bucket/flux-system/data", "", "metadata: {managedFields: [{manager: ci, operation: Apply, "+
					"apiVersion: source.toolkit.fluxcd.io/v1beta2, fieldsV1: {'f:spec': {'f:endpoint': {}}}}]}")
			}),
		"Git is older than what runs": {
			installed: oldFlux, want: "fail flux.downgrade --version v2.6.4",
			change: patch("Deployment/flux-system/kustomize-controller", "",
				"metadata: {labels: {app.kubernetes.io/version: v2.6.4}}"),
		},
	})
}

func TestWhichFilesAnUpgradeRewrites(t *testing.T) {
	const ours, theirs, base = "apps/lab/kustomization.yaml", "apps/prod/kustomization.yaml", "base/bucket.yaml"
	for name, row := range map[string]struct {
		to, other, otherTarget string
		want                   []string
	}{
		"the other cluster's files stay":           {"2.9.5", "v2.6.4", "{kind: Bucket}", []string{ours, base}},
		"a patch that has the old version follows": {"2.9.5", "v2.6.4", byVersion, []string{ours, theirs, base}},
		"a version that is still served can wait":  {"2.6.4", "v2.2.3", byVersion, nil},
		"a patch release changes no API":           {"2.2.4", "v2.6.4", byVersion, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := fixture.New(t)
			w.Install(oldFlux)
			w.Commit(files{"unused/bucket.yaml": oldBucket("endpoint: x")})
			both(synced(overlay("lab", byVersion)), neighbour(row.other, row.otherTarget))(w)
			w.Configure("version: " + row.to)
			p := w.Plan()
			got := slices.DeleteFunc(p.Commit.Edits.Paths(), func(f string) bool { return strings.Contains(f, "gotk-") })
			if fmt.Sprint(got) != fmt.Sprint(row.want) || p.Findings.Err() != nil {
				t.Errorf("got %v and %v, want %v", got, p.Findings.Err(), row.want)
			}
		})
	}
}

func TestTakeoverChecks(t *testing.T) {
	const controller = "Deployment/flux-system/source-controller"
	byHelmRelease := patch(controller, "", `metadata:
  annotations: {meta.helm.sh/release-name: flux2}
  labels: {helm.toolkit.fluxcd.io/name: flux2, helm.toolkit.fluxcd.io/namespace: flux-system}`)
	const allowed = "allow: [flux.foreign]"
	table(t, install, map[string]row{
		"Helm still has a Flux that applies itself": {
			installed: minimal, change: byHelmRelease, want: "warn flux.foreign Do not run helm uninstall",
		},
		"a HelmRelease would install it again": {
			installed: minimal, config: allowed, change: both(force, byHelmRelease, apply(fixture.HelmRelease("flux2"))),
			want: "fail flux.takeover flux suspend helmrelease flux2",
		},
		"that HelmRelease is suspended": {
			installed: minimal, config: allowed, want: "warn flux.foreign",
			change: both(force, byHelmRelease, apply(fixture.HelmRelease("flux2")),
				patch("HelmRelease/flux-system/flux2", "", "spec: {suspend: true}")),
		},
	})
}
