package rules_test

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

func chartFile(name string) string { return "{apiVersion: v2, name: " + name + ", version: 1.0.0}" }

const webValues = `replicas: 1
image: {repository: web, tag: v1}
podLabels: {}
resources: {limits: {memory: 1Gi}}
persistence: {enabled: false}
server: {logLevel: info}
`

const webTemplate = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: null}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {{ merge (dict "app" "web") .Values.podLabels | toJson }}}
    spec:
      containers:
      - name: web
        image: {{ required "a tag is needed" .Values.image.tag | printf "%s:%s" .Values.image.repository }}
        args: ["{{ .Values.server.logLevel }}", "{{ randAlphaNum 8 }}"]
        resources: {{ toJson .Values.resources }}
{{- if .Values.persistence.enabled }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], storageClassName: "{{ .Values.persistence.class }}", resources: {requests: {storage: 1Gi}}}
{{- end }}
`

// withChart is a release of a chart in the repository. Its fields start at line 8 of apps/web.yaml.
func withChart(more files, fields ...string) files {
	all := files{
		"apps/web.yaml": release("web", "./web", fields...), "web/Chart.yaml": chartFile("web"),
		"web/values.yaml": webValues, "web/templates/web.yaml": webTemplate,
	}
	maps.Copy(all, more)
	return all
}

func template(text string) files { return files{"web/templates/more.yaml": text} }

func TestCharts(t *testing.T) {
	const (
		fromSecret = "valuesFrom: [{kind: Secret, name: web}]"
		noTag      = "values: {image: {tag: ''}}"
		needsAPI   = `{{ if not (.Capabilities.APIVersions.Has "acme.test/v1/Widget") }}{{ fail "no CRD" }}{{ end }}`
	)
	schema := files{"web/values.schema.json": `{"properties": {"replicas": {"type": "integer"},
  "image": {"additionalProperties": false, "properties": {"repository": {}, "tag": {}}}}}`}
	values := func(yaml string) files {
		return files{"apps/values.yaml": configMap("default/web", "values.yaml: '"+yaml+"'")}
	}
	table(t, map[string]row{
		"a chart that works": {change: withChart(nil), want: want("pass build.chart|rendered 1 HelmRelease, with 1 object")},
		"a template error":   {change: withChart(nil, noTag), want: want("fail build.chart|a tag is needed|@apps/web.yaml:8")},
		"while suspended":    {change: withChart(nil, noTag, "suspend: true"), want: want("warn build.chart")},
		"with hidden values": {change: withChart(nil, noTag, fromSecret), want: want("unknown build.unknown|contents of 1 chart")},
		"values from Git": {
			change: withChart(values(`image: {tag: ""}`), "valuesFrom: [{kind: ConfigMap, name: web}]"), want: want("fail build.chart|a tag"),
		},
		"a key that the ConfigMap lacks": {
			change: withChart(values("{}"), "valuesFrom: [{kind: ConfigMap, name: web, valuesKey: other}]"),
			want:   want("fail build.chart|has no key other", "warn build.reference|values.yaml"),
		},
		"a value of the wrong type":   {change: withChart(schema, "values: {replicas: many}"), want: want("fail build.chart|/replicas")},
		"that a Secret may overwrite": {change: withChart(schema, "values: {replicas: many}", fromSecret)},
		"a key that is not allowed, beside a Secret": {
			change: withChart(schema, "values:", "  image:", "    tga: v2", fromSecret), want: want("fail build.chart|tga|@apps/web.yaml:10"),
		},
		"a post-renderer that fails": {
			change: withChart(nil, `postRenderers: [{kustomize: {patches: [{target: {kind: Deployment}, patch: "- {op: remove, path: /a}"}]}}]`),
			want:   want("fail build.chart|postRenderers[0]"),
		},
		"an error after a lookup": {
			change: withChart(template(`{{ (lookup "v1" "Secret" "a" "a").data | required "no Secret" }}`)), want: want("unknown build.unknown"),
		},
		"an API that no file brings": {change: withChart(template(needsAPI)), want: want("unknown build.unknown|lookups")},
		"a removed API as a fallback": {change: withChart(template(`{{ if not (.Capabilities.APIVersions.Has "batch/v1/CronJob") }}
{{ fail "too old" }}{{ end }}`))},
		"an API that the values name": {
			change: withChart(files{"apps/crd.yaml": widgetCRD, "web/templates/more.yaml": `{{ if not (.Capabilities.APIVersions.Has .Values.api) }}
{{ fail "no CRD" }}{{ end }}`}, "values: {api: acme.test/v1}"),
		},
		"values that a replicator fills in": {
			change: withChart(files{"apps/values.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: web, namespace: default, " +
				"annotations: {reflector.v1.k8s.emberstack.com/reflects: a/b}}}"}, fromSecret),
		},
		"a list without end": {change: withChart(template("{{ range until 1000000000 }}{{ end }}")), want: want("fail build.chart|exceeds a limit")},
		"a chart that is not cached": {
			change: files{"apps/web.yaml": release("web", "web")}, want: want("unknown build.unknown|add --fetch"),
		},
		"an object that the API server rejects": {
			change: withChart(nil, "values: {replicas: many}"), want: want("fail build.schema|Deployment/default/web, from chart web 1.0.0"),
		},
		"an unknown field in an object": {
			change: withChart(nil, "values: {resources: {limit: {cpu: 1}}}"), want: want("warn build.schema|limit"),
		},
		"a release that a chart brings": {
			change: withChart(files{
				"web/templates/more.yaml": release("inner", "./inner"), "inner/Chart.yaml": chartFile("inner"),
				"inner/templates/a.yaml": `{{ fail "broken" }}`,
			}),
			want: want("fail build.chart|HelmRelease default/inner|broken"),
		},
	})
}

func TestChartsAsFluxBuildsThem(t *testing.T) {
	depending := func(fields string, more files) files {
		return withChart(more.with(files{"web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0, dependencies: [{name: lib, " + fields + "}]}"}))
	}
	library := files{"lib/Chart.yaml": chartFile("lib")}
	const random = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: 'a-{{ randAlphaNum 5 }}'}}\n"
	labelled := withChart(template("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {v: '{{ .Chart.Version }}'}}}"))
	table(t, map[string]row{
		"a dependency by path": {change: depending("version: 1.x, repository: 'file://../lib'", library)},
		"of another version": {
			change: depending("version: 2.x, repository: 'file://../lib'", library), want: want("fail build.chart|asks for version 2.x"),
		},
		"with no repository": {change: depending("version: 1.x", library), want: want("fail build.chart|./web/charts/lib is not a chart")},
		"an old lock beside a dependency in the chart": {change: depending("version: 1.x", files{
			"web/charts/lib/Chart.yaml": chartFile("lib"), "web/Chart.lock": "dependencies: [{name: old, version: 1.0.0}]",
		})},
		"two random names": {change: withChart(template(random + random))},
		"no apiVersion": {
			change: withChart(template("{kind: ConfigMap, metadata: {name: a}}")), want: want("fail build.chart|ConfigMap with no apiVersion"),
		},
		"a CRD at a removed version": {
			change: withChart(template(strings.Replace(widgetCRD, "k8s.io/v1", "k8s.io/v1beta1", 1))), want: want("warn build.schema|1.22 and later"),
		},
		"the version in a label": {change: labelled},
		"that with the commit": {
			change: labelled.with(files{"apps/web.yaml": release("web", "./web, reconcileStrategy: Revision")}),
			want:   want("fail build.schema|metadata.labels"),
		},
		"a chart that the source leaves out": {
			change: withChart(files{".sourceignore": "/web"}), want: want("fail build.reference|the source leaves out web"),
		},
	})
}

func TestTheCRDsOfCharts(t *testing.T) {
	later := func(content string, more files) files {
		more["cluster/later.yaml"], more["later/a.yaml"] = kustomization("later", "dependsOn: [{name: apps}]"), content
		more[apps] = kustomization("apps", "wait: true")
		return withChart(more)
	}
	const asks = `{{ if .Capabilities.APIVersions.Has "acme.test/v1" }}{{ fail "it has the API" }}{{ end }}`
	table(t, map[string]row{
		"a resource that matches": {change: later(widget("size: 1"), template(widgetCRD))},
		"one that does not":       {change: later(widget("sise: 1"), template(widgetCRD)), want: want("fail build.schema|sise")},
		"from the crds folder": {
			change: later(widget("size: big"), files{"web/crds/w.yaml": widgetCRD}), want: want("fail build.schema|size"),
		},
		"beside its release": {
			change: withChart(files{"web/templates/more.yaml": widgetCRD, "apps/w.yaml": widget("")}),
			want:   want("fail start.deadlock|would wait forever for the CRD of Widget"),
		},
		"another chart sees it": {
			change: later(release("user", "./user"), files{
				"web/templates/more.yaml": widgetCRD, "user/Chart.yaml": chartFile("user"), "user/templates/a.yaml": asks,
			}),
			want: want("fail build.chart|it has the API"),
		},
	})
}

func TestUnusedValues(t *testing.T) {
	unused := func(values, finding string) row {
		return row{change: withChart(nil, "values: "+values), want: want("warn build.values|" + finding + "|@apps/web.yaml:8")}
	}
	used := func(values string) row { return row{change: withChart(nil, "values: "+values)} }
	withDatabase := func(values string) files {
		return withChart(files{
			"web/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n" +
				"dependencies: [{name: db, version: 1.0.0, condition: db.enabled}]",
			"web/charts/db/Chart.yaml": chartFile("db"), "web/charts/db/values.yaml": "storage: 1Gi",
		}, "values: "+values)
	}
	table(t, map[string]row{
		"a typo":                 unused("{replica: 2}", "value replica of|did you mean replicas?"),
		"a typo below":           unused("{image: {repositry: a}}", "did you mean image.repository?"),
		"a key on another level": unused("{logLevel: debug}", "did you mean server.logLevel?"),
		"a key of another chart": unused("{ingress: {enabled: true}}", "remove it\n"),
		"a free-form map":        used("{podLabels: {team: a}, resources: {requests: {cpu: 1}}}"),
		"a key with no default, in a feature that is off": used("{persistence: {class: fast}}"),
		"anchors and globals":                             used("{x-common: {a: b}, global: {a: b}}"),
		"a key that is read by its name":                  {change: withChart(template(`{{ range $k, $v := .Values }}{{ if hasPrefix "cm" $k }}`+configMap("x", "")+`{{ end }}{{ end }}`), "values: {cm1: a}")},
		"in a dependency":                                 {change: withDatabase("{db: {enabled: true, storge: 2Gi}}"), want: want("warn build.values|did you mean db.storage?")},
		"a dependency that is off":                        {change: withDatabase("{db: {enabled: false, storage: 2Gi}}")},
	})
}

func TestWhatAChangeDoesInsideCharts(t *testing.T) {
	const stored = "values: {persistence: {enabled: true}}"
	remote := func(version string) files { return files{"apps/web.yaml": release("web", "web, version: "+version)} }
	table(t, map[string]row{
		"a value": {
			base: withChart(nil), change: withChart(nil, "values: {replicas: 2}"),
			want: want("pass plan.changes|2 changed, 0 deleted|changed Deployment/default/web, from the chart of HelmRelease/default/web"),
		},
		"a random value is no change": {
			base: withChart(nil), change: withChart(nil, "timeout: 1m"), want: want("pass plan.changes|1 changed"),
		},
		"an upgrade that removes a claim": {
			base: withChart(nil, stored), change: withChart(nil),
			want: want(destroys + "PersistentVolumeClaim/default/data is deleted by the upgrade of HelmRelease/default/web|--protect protect.patch"),
		},
		"with an approval": {base: withChart(nil, stored), change: withChart(nil), message: "Fluxstrap-Allow-Delete: PersistentVolumeClaim/default/data"},
		"an upgrade that removes a release": {
			base:   withChart(template("{{ if .Values.db }}\n"+release("db", "db")+"{{ end }}"), "values: {db: true}"),
			change: withChart(nil, "values: {db: false}"),
			want:   want(destroys+"HelmRelease/default/db is deleted by the upgrade", "warn plan.deletes|HelmRepository"),
		},
		"an object whose scope becomes known": {
			base:   withChart(template("{apiVersion: acme.test/v1, kind: Widget, metadata: {name: w}}")),
			change: files{"cluster/crd.yaml": strings.Replace(widgetCRD, "Namespaced", "Cluster", 1)},
		},
		"an object whose CRD is now in a chart that is not cached": {
			base: withChart(files{
				"web/templates/more.yaml": `{{ if .Capabilities.APIVersions.Has "acme.test/v1" }}` + "\n" + widget("") + "{{ end }}",
				"apps/crds.yaml":          release("crds", "./crds"), "crds/Chart.yaml": chartFile("crds"), "crds/crds/w.yaml": widgetCRD,
			}),
			change: files{"apps/crds.yaml": release("crds", "crds")}, want: want("unknown plan.changes"),
		},
		"a claim that Helm keeps": {
			base: withChart(files{"web/templates/web.yaml": strings.Replace(webTemplate, "name: data",
				"name: data, annotations: {helm.sh/resource-policy: keep}", 1)}, stored),
			change: withChart(nil),
		},
		"a chart that is not cached": {
			base: remote("1.0.0"), change: remote("2.0.0"), want: want("unknown plan.changes|HelmRelease/default/web: the objects of its chart", "pass plan.changes|1 changed; what is deleted is not known"),
		},
	})
}

func TestOnlyNewFaultsFail(t *testing.T) {
	wrong := func(name string) string { return configMap("default/"+name, "a: 1") }
	lost := func(name string) string { return kustomization(name, "sourceRef: {kind: GitRepository, name: gone}") }
	sealed := func(name string) string {
		return manifest("v1", "Secret", "default/"+name, "data: {a: "+ciphertext+"}"+sopsFields)
	}
	marked := func(name string) string {
		return manifest("v1", "ConfigMap", "default/"+name, `data:
  image: web:1 # {"$imagepolicy": "default:gone"}`) + manifest("image.toolkit.fluxcd.io/v1", "ImageUpdateAutomation",
			"default/"+name, "spec: {interval: 1h, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}")
	}
	const many = "70001, 70002, 70003, 70004, 70005, 70006, 70007, "
	onPorts := func(numbers string) files {
		return inApps(service("default/a", "ports: ["+regexp.MustCompile(`\d+`).ReplaceAllString(numbers, "{name: p$0, port: $0}")+"]"))
	}
	unset := files{apps: kustomization("apps", "postBuild: {substitute: {A: a}}"), appsFile: configMap("default/a", "a: '${B}'")}
	table(t, map[string]row{
		"an old fault, on another line": {
			base: files{appsFile: wrong("a")}, change: files{appsFile: "# a comment\n" + wrong("a")}, strict: true,
			want: want("warn build.schema"),
		},
		"the same fault in another object": {
			base: files{appsFile: wrong("a")}, change: files{"apps/b.yaml": wrong("b")},
			want: want("warn build.schema|default/a", "fail build.schema|default/b"),
		},
		"an old fault, in another file": {
			base: files{extra: wrong("x")}, change: files{extra: "", "apps/y.yaml": wrong("x")}, want: want("warn build.schema"),
		},
		"the first of two files is corrected": {
			base:   files{extra: lost("x"), "apps/y.yaml": lost("y")},
			change: files{extra: ""}, want: want("warn build.reference", "fail plan.deletes"),
		},
		"one of two encrypted Secrets is removed": {
			base: files{extra: sealed("x"), "apps/y.yaml": sealed("y")}, change: files{extra: ""},
			want: want("warn build.decryption", "warn plan.deletes"),
		},
		"an old mistake is copied to another file": {
			base: files{extra: marked("x")}, change: files{"apps/y.yaml": marked("y")}, strict: true,
			want: want("warn build.reference|@apps/x.yaml", "fail build.reference|@apps/y.yaml"),
		},
		"one of two is corrected": {base: onPorts("70001, 70002"), change: onPorts("70001"), want: want("warn build.schema")},
		"a new one after many old ones": {
			base: onPorts(many + "70008, 80"), change: onPorts(many + "80, 70009"), want: want("fail build.schema"),
		},
		"an old value, with a new version of the chart": {
			base: withChart(nil, "values: {replica: 2}"), strict: true, want: want("warn build.values"),
			change: files{"web/Chart.yaml": strings.Replace(chartFile("web"), "1.0.0", "1.0.1", 1)},
		},
		"an old fault that is in no one file": {
			base: files{extra: configMap("default/a", "")}, change: files{"README.md": "text"}, want: want("warn build.child"),
		},
		"an old variable": {base: unset, change: files{"README.md": "text"}, want: want("warn build.variables")},
		"a new warning":   {base: withChart(nil), change: withChart(nil, "values: {replica: 2}"), strict: true, want: want("fail build.values")},
	})
}

func TestChartAddresses(t *testing.T) {
	inRegistry := func(path string) files {
		return inApps(strings.Replace(release("web", "web"), "https://charts.test", "'oci://registry.test/"+path+"', type: oci", 1))
	}
	table(t, map[string]row{
		"the name for the helm CLI":      {change: inApps(release("web", "acme/web")), want: want("warn build.chart|write web")},
		"a URL that ends in the chart":   {change: inRegistry("charts/web"), want: want("warn build.chart|charts/web/web")},
		"an owner with the chart's name": {change: inRegistry("web")},
		"a URL of a folder":              {change: inRegistry("acme/charts")},
	})
}

func TestAFileThatHelmIgnoresIsNotRead(t *testing.T) {
	clone, targets := row{change: withChart(files{"web/.helmignore": "assets/", "web/assets/large.bin": "x"})}.clone(t)
	clone.Files = tooLarge{clone.Files.(files), "web/assets/large.bin"}
	report, err := preflight.Check(t.Context(), targets[0], clone)
	if err != nil || report.Findings.Err() != nil {
		t.Errorf("got %v and %v", err, report.Findings.Err())
	}
}

type tooLarge struct {
	files
	name string
}

func (f tooLarge) Read(name string) ([]byte, error) {
	if name == f.name {
		return nil, flux.ErrLimit
	}
	return f.files.Read(name)
}
