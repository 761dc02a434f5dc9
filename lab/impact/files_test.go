package impact_test

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/lab/charts"
)

// files returns the tree's files by their path in the repository.
func (t *tree) files() map[string]string {
	files := map[string]string{}
	for _, folder := range t.folders {
		files[t.repositoryPath(folder, "notes.txt")] = "Git does not store an empty folder.\n"
	}
	for _, i := range t.items {
		if slices.Contains(t.folders, i.folder) {
			files[t.repositoryPath(i.folder, i.file())] = t.manifest(i)
		}
	}
	for _, i := range t.items {
		if slices.Contains(t.folders, i.secondFolder) && i.secondFolder != i.folder {
			plain := *i
			plain.annotation = ""
			files[t.repositoryPath(i.secondFolder, i.file())] = t.manifest(&plain)
		}
	}
	for _, release := range t.ofKind(kindRelease) {
		chart := charts.Chart{Name: release.chart, Version: "1.0.0", Files: map[string]string{
			"templates/all.yaml": "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}",
		}}
		maps.Copy(files, chart.In(t.repositoryPath(release.chart)))
	}
	for name, content := range t.otherFiles {
		files[t.repositoryPath(name)] = content
	}
	return files
}

func (t *tree) repositoryPath(names ...string) string {
	return path.Join(t.source, t.name, path.Join(names...))
}

func (i *item) file() string { return strings.ReplaceAll(i.name, ":", "-") + ".yaml" }

func (i *item) String() string { return i.kind + " " + i.name }

func (t *tree) manifest(i *item) string {
	apiVersion, spec := "v1", ""
	switch i.kind {
	case "ClusterRole":
		apiVersion = "rbac.authorization.k8s.io/v1"
	case kindWidget:
		apiVersion = t.group() + "/v1"
	case kindCRD:
		apiVersion = "apiextensions.k8s.io/v1"
		spec = "spec: {group: " + t.group() + ", scope: Namespaced, names: {kind: Widget, plural: widgets}, " +
			"versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}\n"
	case kindClaim:
		spec = "spec: " + claimSpec(i.class) + "\n"
	case kindStatefulSet:
		apiVersion = "apps/v1"
		spec = fmt.Sprintf(statefulSetSpec, i.replicas, i.retention, i.name, claimSpec(i.class))
	case kindRelease:
		apiVersion = "helm.toolkit.fluxcd.io/v2"
		spec = fmt.Sprintf(releaseSpec, t.repositoryPath(i.chart), t.source, t.members(i), i.target)
	case kindSet:
		apiVersion = "fluxcd.controlplane.io/v1"
		templates := strings.ReplaceAll(t.members(i), `"name":"`+t.name, `"name":"<< inputs.tree >>`)
		spec = fmt.Sprintf("spec: {inputs: [{tree: %s}], resources: %s}\n", t.name, templates)
	case kindKustomization:
		apiVersion = "kustomize.toolkit.fluxcd.io/v1"
		spec = t.kustomizationSpec(i)
	}
	metadata := fmt.Sprintf("name: %q", i.name)
	if i.namespace != "" {
		metadata += ", namespace: " + i.namespace
	}
	if i.annotation != "" {
		metadata += ", annotations: {" + i.annotation + "}"
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {%s}\n%s", apiVersion, i.kind, metadata, spec)
}

func claimSpec(class string) string {
	return "{storageClassName: " + class + ", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
}

// The pods wait for their volumes for ever, so they have to be created in parallel.
const statefulSetSpec = `spec:
  replicas: %d
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {%s}
  selector: {matchLabels: {app: %[3]s}}
  template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: main, image: main}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: %[4]s}]
`

const releaseSpec = `spec:
  interval: 1h
  install: {disableWait: true}
  upgrade: {disableWait: true}
  uninstall: {disableWait: true}
  chart: {spec: {chart: %s, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, namespace: flux-system, name: %s}}}
  values: {objects: %s}
  %s
`

// members returns the objects of a HelmRelease or a ResourceSet, as a list in JSON.
func (t *tree) members(owner *item) string {
	var objects []string
	for _, member := range t.where(func(i *item) bool { return i.folder == inOwner && i.owner == owner }) {
		object, _ := yaml.YAMLToJSON([]byte(t.manifest(member))) // a fault shows when Flux applies it
		objects = append(objects, string(object))
	}
	return "[" + strings.Join(objects, ", ") + "]"
}

func (t *tree) kustomizationSpec(k *item) string {
	// With this interval, only a change or a request starts a reconciliation.
	spec := fmt.Sprintf("interval: 1h, timeout: 30s, path: %s, prune: %t", t.repositoryPath(k.path), k.prune)
	spec += ", sourceRef: {kind: GitRepository, namespace: flux-system, name: " + cmp.Or(k.source, t.source) + "}"
	if k.force {
		spec += ", force: true"
	}
	if k.deletionPolicy != "" {
		spec += ", deletionPolicy: " + k.deletionPolicy
	}
	if k.dependsOn != "" {
		spec += ", dependsOn: [" + k.dependsOn + "]"
	}
	if k.suspend {
		spec += ", suspend: true"
	}
	return "spec: {" + spec + "}\n"
}
