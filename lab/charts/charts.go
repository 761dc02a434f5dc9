package charts

import (
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// Chart is a Helm chart.
type Chart struct {
	Name, Version string
	// Files are all but Chart.yaml.
	Files map[string]string
}

// In returns all the chart's files, under a folder.
func (c Chart) In(dir string) map[string]string {
	files := map[string]string{
		path.Join(dir, "Chart.yaml"): fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", c.Name, c.Version),
	}
	for name, content := range c.Files {
		files[path.Join(dir, name)] = content
	}
	return files
}

// podLabels has the chart's version, as the labels of many real charts do. A pod restarts if that version changes.
const podLabels = `{app: "{{ .Release.Name }}", helm.sh/chart: '{{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}'}`

// Network returns a stand-in for the chart of the Cilium network plugin. Its DaemonSet makes the lab's nodes Ready.
// Its pods have the values under env as environment variables.
func Network(version string) Chart {
	return Chart{"cilium", version, map[string]string{
		"values.yaml":      "image: registry.example.com/network:1\nenv: {}\n",
		"values-edge.yaml": "env: {PROFILE: edge}\n",
		"templates/agent.yaml": `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector: {matchLabels: {app: "{{ .Release.Name }}"}}
  template:
    metadata: {labels: ` + podLabels + `}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: {{ .Values.image }}
          resources: {requests: {cpu: 50m}}
          env:
            - {name: KUBERNETES, value: "{{ .Capabilities.KubeVersion.Version }}"}
            {{- range $name, $value := .Values.env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
`,
	}}
}

// Service returns a chart with one Deployment. If the cluster serves Widgets, it has one of those too.
func Service(name string) Chart {
	return Chart{name, "1.0.0", map[string]string{
		"values.yaml":               "image: registry.example.com/" + name + ":1\n",
		"templates/deployment.yaml": deployment("default"),
		"templates/widget.yaml": `{{ if .Capabilities.APIVersions.Has "example.com/v1/Widget" }}
{apiVersion: example.com/v1, kind: Widget, metadata: {name: "{{ .Release.Name }}"}}
{{ end }}`,
	}}
}

func deployment(account string) string {
	return `
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector: {matchLabels: {app: "{{ .Release.Name }}"}}
  template:
    metadata: {labels: ` + podLabels + `}
    spec:
      serviceAccountName: ` + account + `
      containers: [{name: manager, image: "{{ .Values.image }}"}]
`
}

// Operator returns a stand-in for the Flux Operator's chart, with the operator's real CRDs as templates.
func Operator(operator tools.Operator) (Chart, error) {
	c := Chart{"flux-operator", tools.OperatorVersion, map[string]string{
		"values.yaml":               "image: registry.example.com/flux-operator:" + tools.OperatorVersion + "\n",
		"templates/deployment.yaml": deployment("flux-operator"),
		"templates/rbac.yaml": `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: flux-operator}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: flux-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: flux-operator, namespace: "{{ .Release.Namespace }}"}]
`,
	}}
	entries, err := os.ReadDir(operator.CRDs)
	for _, entry := range entries {
		crd, err := os.ReadFile(filepath.Join(operator.CRDs, entry.Name()))
		if err != nil {
			return c, err
		}
		c.Files["definitions/"+entry.Name()] = string(crd)
		c.Files["templates/"+entry.Name()] = fmt.Sprintf("{{ .Files.Get %q }}", "definitions/"+entry.Name())
	}
	return c, err
}

// Instance returns a stand-in for the chart flux-instance. The values under instance are the FluxInstance's spec.
func Instance() Chart {
	return Chart{"flux-instance", tools.OperatorVersion, map[string]string{
		"values.yaml": "instance: {}\n",
		"templates/instance.yaml": `
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux}
spec: {{ toJson .Values.instance }}
`,
	}}
}
