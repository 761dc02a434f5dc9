package rules_test

import (
	"strings"
	"testing"
)

// web is a Deployment whose pods have the label app=web. Its fields are at line 9.
func web(container, pod string) string {
	return deployment("default/web", "selector: {matchLabels: {app: web}}\n  template:\n    metadata: {labels: {app: web}}\n"+
		"    spec: {containers: [{name: web, image: web, "+container+"}], "+pod+"}")
}

func service(name, spec string) string { return manifest("v1", "Service", name, "spec: {"+spec+"}") }

func ingress(backend string) string {
	return manifest("networking.k8s.io/v1", "Ingress", "default/web",
		"spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {"+backend+"}}}]}}]}")
}

func volumeClaim(name string) string {
	return manifest("v1", "PersistentVolumeClaim", name,
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
}

func mounts(claim string) string {
	return web("", "volumes: [{name: v, persistentVolumeClaim: {claimName: "+claim+"}}]")
}

func inApps(documents ...string) files { return files{appsFile: strings.Join(documents, "")} }

func TestLinks(t *testing.T) {
	usesEnv := web("envFrom: [{configMapRef: {name: web-settings}}]", "")
	usesKey := web("env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: url}}}]", "")
	elsewhere := files{"cluster/shop.yaml": namespace("shop") + configMap("shop/web-settings", "")}
	port := service("default/web", "ports: [{name: http, port: 8080}]")
	receiver := func(name string) string {
		return manifest("notification.toolkit.fluxcd.io/v1", "Receiver", "flux-system/hook",
			"spec: {type: generic, secretRef: {name: hook}, resources: [{kind: Kustomization, name: '"+name+"'}]}")
	}
	table(t, map[string]row{
		"a ConfigMap that exists":            {change: inApps(usesEnv, configMap("default/web-settings", ""))},
		"a ConfigMap that nothing points to": {change: inApps(usesEnv)},
		"a typo": {
			change: inApps(usesEnv, configMap("default/web-setings", "")),
			want:   want("warn build.reference|ConfigMap default/web-settings|did you mean web-setings?|@apps/a.yaml:9"),
		},
		"a typo in an optional name": {
			change: inApps(web("envFrom: [{configMapRef: {name: web-settings, optional: true}}]", ""),
				configMap("default/web-setings", "")),
		},
		"another namespace": {
			change: inApps(usesEnv).with(elsewhere), want: want("warn build.reference|it exists in namespace shop"),
		},
		"another namespace, and a chart that may bring it": {change: inApps(usesEnv, release("db", "db")).with(elsewhere)},
		"another namespace, from which it is copied": {
			change: inApps(usesEnv, namespace("shop"), strings.Replace(configMap("shop/web-settings", ""), "metadata: {",
				"metadata: {annotations: {reflector.v1.k8s.emberstack.com/reflection-allowed: 'true'}, ", 1)),
		},
		"another namespace, and an operator's resource of that name": {
			change: inApps(usesEnv, manifest("acme.test/v1", "Settings", "default/web-settings", "")).with(elsewhere),
		},
		"a claim with another name": {
			change: inApps(mounts("web-data"), volumeClaim("default/web-config")),
			want:   want("warn build.reference|did you mean web-config, which nothing uses?"),
		},
		"the only Service that nothing uses": {
			change: inApps(ingress("name: www, port: {number: 8080}"), port),
			want:   want("warn build.reference|Service default/www|did you mean web, which nothing uses?"),
		},
		"a Secret beside one with another purpose": {
			change: inApps(web("envFrom: [{secretRef: {name: login}}]", ""), manifest("v1", "Secret", "default/backup", "")),
		},
		"a claim in Helm values": {
			change: inApps(release("web", "web", "values: {persistence: {existingClaim: web-data}}"), volumeClaim("default/web-config")),
			want:   want("warn build.reference|spec.values.persistence.existingClaim|did you mean web-config"),
		},
		"a hidden name": {change: inApps(mounts(`"web-${X}"`), volumeClaim("default/web-config"))},
		"a key":         {change: inApps(usesKey, configMap("default/settings", "url: a"))},
		"another key": {
			change: inApps(usesKey, configMap("default/settings", "uri: a")), want: want("warn build.reference|key url|are: uri"),
		},
		"a port by number": {change: inApps(ingress("name: web, port: {number: 8080}"), port)},
		"a port by name":   {change: inApps(ingress("name: web, port: {name: http}"), port)},
		"another port": {
			change: inApps(ingress("name: web, port: {number: 80}"), port),
			want:   want("warn build.reference|port 80 of Service default/web|are: 8080, http"),
		},
		"another port in a route": {
			change: inApps(port, manifest("gateway.networking.k8s.io/v1", "HTTPRoute", "default/web",
				"spec: {rules: [{backendRefs: [{name: web, port: 80}]}]}")),
			want: want("warn build.reference|HTTPRoute default/web refers to port 80"),
		},
		"a port of a Service that a chart renders": {
			change: inApps(ingress("name: web, port: {number: 80}"), release("web", "./charts/web")).with(files{
				"charts/web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "charts/web/templates/s.yaml": port,
			}),
			want: want("warn build.reference|port 80 of Service default/web"),
		},
		"a shorter name of an issuer": {
			change: inApps(manifest("cert-manager.io/v1", "ClusterIssuer", "acme-prod", ""), release("w", "w",
				"values: {ingress: {annotations: {cert-manager.io/cluster-issuer: acme-production}}}")),
			want: want("warn build.reference|ClusterIssuer acme-production|did you mean acme-prod?", "warn start.deadlock"),
		},
		"a Service from a chart":     {change: inApps(ingress("name: web, port: {number: 80}"), release("web", "web"))},
		"a Receiver":                 {change: inApps(receiver("apps"))},
		"a Receiver for all of them": {change: inApps(receiver("*"))},
		"a Receiver for nothing": {
			change: inApps(receiver("gone")),
			want:   want("warn build.reference|Kustomization flux-system/gone"),
		},
	})
}

func TestSelectors(t *testing.T) {
	pods := web("ports: [{name: http, containerPort: 8080}]", "")
	serves := func(ports string) files {
		return inApps(pods, service("default/web", "selector: {app: web}, ports: ["+ports+"]"))
	}
	table(t, map[string]row{
		"a port by name":                     {change: serves("{port: 80, targetPort: http}")},
		"a further port that isn't declared": {change: serves("{name: a, port: 8080}, {name: b, port: 9090}")},
		"another number":                     {change: serves("{port: 80}"), want: want("warn build.reference|port 80,|8080, http")},
		"another name":                       {change: serves("{port: 80, targetPort: web}"), want: want("warn build.reference|port web,")},
		"another label": {
			change: inApps(pods, service("default/web", "selector: {app: www}, ports: [{port: 8080}]")),
			want:   want("warn build.reference|selects no pod|app=www|app=web"),
		},
		"the pods of a chart": {
			change: inApps(pods, release("db", "db"), service("default/db", "selector: {app: db}, ports: [{port: 1}]")),
		},
	})
}

func TestUnlisted(t *testing.T) {
	const list = "apps/kustomization.yaml"
	forgotten := files{list: "resources: [a.yaml]", "apps/pvc.yaml": volumeClaim("default/data")}
	needed := forgotten.with(inApps(mounts("data")))
	table(t, map[string]row{
		"a file that is needed": {
			change: needed, want: want("warn build.reference|apps/pvc.yaml defines it|add pvc.yaml to the resources in " + list),
		},
		"an entry in a comment":  {change: needed.with(files{list: "resources:\n- a.yaml\n# - ./pvc.yaml"})},
		"another cluster's file": {change: needed.with(files{"other/kustomization.yaml": "resources: [../apps/pvc.yaml]"})},
		"an old file":            {base: forgotten, want: want("pass build.unlisted|apps/pvc.yaml")},
		"a new file":             {base: files{}, change: forgotten, want: want("warn build.unlisted|@apps/pvc.yaml")},
		"a new application": {
			base: files{list: "resources: [a.yaml]"}, change: files{"apps/shop/ks.yaml": kustomization("shop")},
			want: want("warn build.unlisted|add shop/ks.yaml to"),
		},
		"a new folder is one finding": {
			base: files{list: "resources: [a.yaml]"},
			change: files{
				"apps/shop/kustomization.yaml": "resources: [a.yaml, b.yaml]",
				"apps/shop/a.yaml":             configMap("default/x", ""), "apps/shop/b.yaml": configMap("default/y", ""),
			},
			want: want("warn build.unlisted|apps/shop is new|add shop to"),
		},
		"a new file of another tool": {base: files{list: "resources: [a.yaml]"}, change: files{"apps/values.yaml": "a: b"}},
		"a dependency": {
			change: files{
				list: "resources: [a.yaml]", "apps/db/ks.yaml": kustomization("db"),
				apps: kustomization("apps", "dependsOn: [{name: db}]"),
			},
			want: want("fail build.reference|apps/db/ks.yaml defines it"),
		},
		"a Namespace": {
			change: files{list: "resources: [a.yaml]", appsFile: configMap("shop/a", ""), "apps/ns.yaml": namespace("shop")},
			want:   want("warn start.inputs|Namespace shop|apps/ns.yaml defines it"),
		},
	})
}

func TestMistakenNamespaces(t *testing.T) {
	created := files{"cluster/ns.yaml": namespace("monitoring")}
	table(t, map[string]row{
		"the right name": {change: created.with(files{apps: kustomization("apps", "targetNamespace: monitoring")})},
		"a typo in targetNamespace": {
			change: created.with(files{apps: kustomization("apps", "targetNamespace: monitorng")}),
			want:   want("warn start.inputs|Namespace monitorng|did you mean monitoring?|@cluster/apps.yaml:9"),
		},
		"a typo in a resource without a CRD": {
			change: created.with(inApps(manifest("acme.test/v1", "Probe", "monitorng/p", ""))),
			want:   want("warn start.inputs|did you mean monitoring?|@apps/a.yaml:4"),
		},
		"a typo in a release": {
			change: created.with(inApps(release("w", "w", "targetNamespace: monitorng"))),
			want:   want("warn start.inputs|HelmRelease default/w|did you mean monitoring?"),
		},
		"two letters of default are swapped": {
			change: inApps(configMap("dfeault/a", "")), want: want("warn start.inputs|did you mean default?"),
		},
		"another name with the same ending": {change: inApps(configMap("kuma-system/a", ""))},
		"another number":                    {change: inApps(namespace("team-1"), configMap("team-2/a", ""))},
	})
}

func TestImageMarkers(t *testing.T) {
	const group = "image.toolkit.fluxcd.io/v1"
	policy := manifest(group, "ImagePolicy", "default/web",
		"spec: {imageRepositoryRef: {name: web}, policy: {semver: {range: 1.x}}}") +
		manifest(group, "ImageRepository", "default/web", "spec: {image: web, interval: 1h}") +
		manifest(group, "ImageUpdateAutomation", "default/web",
			"spec: {interval: 1h, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}")
	marked := func(marker string, findings ...string) row {
		list := "resources: [a.yaml]\nimages:\n- name: web\n  newTag: v1 # {\"$imagepolicy\": \"" + marker + "\"}"
		return row{change: files{appsFile: policy, "apps/kustomization.yaml": list}, want: findings}
	}
	table(t, map[string]row{
		"a marker":          marked("default:web:tag"),
		"no such policy":    marked("default:gone:tag", "warn build.reference|ImagePolicy default/gone|@apps/kustomization.yaml:4"),
		"another namespace": marked("apps:web:tag", "warn build.reference|did you mean default:web?"),
		"no part":           marked("default:web", `warn build.reference|write "default:web:tag"`),
	})
}

func TestUnsubstituted(t *testing.T) {
	sibling := files{
		"cluster/more.yaml": kustomization("more", "postBuild: {substitute: {DOMAIN: a.test}}"),
		"more/a.yaml":       configMap("default/more", ""),
	}
	table(t, map[string]row{
		"a sibling's variable": {
			change: sibling.with(inApps(configMap("default/a", `host: "www.${DOMAIN}"`))),
			want:   want("warn build.variables|flux-system/apps has no spec.postBuild|flux-system/more substitutes|@apps/a.yaml:5"),
		},
		"another variable": {change: sibling.with(inApps(configMap("default/a", `dir: "${HOME}"`)))},
		"a script":         {change: sibling.with(inApps(configMap("default/a", `run: "set -e\necho ${DOMAIN}"`)))},
	})
}

func TestSecretsInGit(t *testing.T) {
	secret := func(name, recipient string) string {
		return manifest("v1", "Secret", "default/"+name,
			"stringData: {password: "+ciphertext+"}"+strings.Replace(sopsFields, "age1test", recipient, 1))
	}
	decrypted := func(documents ...string) files {
		return inApps(documents...).with(files{apps: kustomization("apps", decrypts)})
	}
	rules := files{".sops.yaml": "creation_rules: [{path_regex: ^prod/, age: age1prod}, {path_regex: ^apps/, age: age1test}]"}
	table(t, map[string]row{
		"a password in plain text": {
			change: decrypted(manifest("v1", "Secret", "default/s", "stringData: {password: hunter2}")),
			want:   want("warn build.plain-secret|Secret default/s|@apps/a.yaml:3"),
		},
		"a setting in plain text":  {change: decrypted(manifest("v1", "Secret", "default/s", "stringData: {host: db}"))},
		"a password in a variable": {change: decrypted(manifest("v1", "Secret", "default/s", `stringData: {password: "${P}"}`))},
		"another key than the other files": {
			change: decrypted(secret("a", "age1test"), secret("b", "age1test"), secret("c", "age1prod")),
			want:   want("warn build.decryption|Secret default/c|age1prod|age1test"),
		},
		"the key of .sops.yaml": {change: decrypted(secret("a", "age1test")).with(rules)},
		"another key than .sops.yaml": {
			change: decrypted(secret("a", "age1prod")).with(rules), want: want("warn build.decryption|.sops.yaml asks for age1test"),
		},
	})
}

func TestProvidersOfCRDs(t *testing.T) {
	beside := inApps(release("acme", "acme"), widget(""))
	helmfile := func(name string) files { return files{"bootstrap/helmfile.yaml": "releases:\n  - name: " + name} }
	table(t, map[string]row{
		"a helmfile installs the chart first": {
			change: beside.with(helmfile("acme")), want: want("pass start.inputs|acme.test (from bootstrap/helmfile.yaml)"),
		},
		"a helmfile installs another chart": {change: beside.with(helmfile("cilium")), want: want("warn start.deadlock")},
		"an earlier provider that another CRD holds up": {
			change: files{
				"cluster/infra.yaml": kustomization("infra"),
				"infra/a.yaml":       release("proxy", "traefik") + widget(""),
				apps:                 kustomization("apps", "dependsOn: [{name: infra}]"),
				appsFile:             manifest("traefik.io/v1alpha1", "Middleware", "default/m", ""),
				"cluster/a.yaml":     kustomization("late", "dependsOn: [{name: apps}]"),
				"late/a.yaml":        release("acme", "acme") + release("more", "traefik"),
			},
			want: want("warn start.deadlock|flux-system/infra may wait|Widget.acme.test", "warn start.delay"),
		},
	})
}

func TestLinksToObjectsThatComeFromGit(t *testing.T) {
	gateway := func(name string) string { return manifest("gateway.networking.k8s.io/v1", "Gateway", name, "") }
	routed := func(parent string) string {
		return release("web", "web", "values: {route: {app: {parentRefs: [{"+parent+"}]}}}")
	}
	network := files{
		"cluster/network.yaml": kustomization("network", "dependsOn: [{name: apps}]"),
		"network/a.yaml":       namespace("network") + gateway("network/envoy-internal"),
	}
	table(t, map[string]row{
		"a Gateway in the values": {change: inApps(routed("name: envoy-internal, namespace: network")).with(network)},
		"its name is shortened": {
			change: inApps(routed("name: internal, namespace: network")).with(network),
			want:   want("warn build.reference|did you mean envoy-internal?"),
		},
		"its namespace is another too": {
			change: inApps(routed("name: internal, namespace: kube-system")).with(network),
			want:   want("warn build.reference|did you mean Gateway network/envoy-internal?"),
		},
		"a chart has replaced its file": {change: files{
			"apps/kustomization.yaml": "resources: [a.yaml]", "apps/old.yaml": gateway("default/web"), appsFile: routed("name: web"),
		}},
		"a volume in the values": {
			change: inApps(release("web", "web", "values: {persistence: {a: {type: configMap, name: web-page}}}"),
				configMap("default/web-pages", "")),
			want: want("warn build.reference|did you mean web-pages?"),
		},
		"a claim beside one that is in use": {
			change: inApps(web("", "volumes: [{name: a, persistentVolumeClaim: {claimName: web-data}}, "+
				"{name: b, persistentVolumeClaim: {claimName: web-backups}}]"), volumeClaim("default/web-data")),
			want: want("warn build.reference|web-backups|its folder has web-data"),
		},
		"the claim of a StatefulSet's pod": {
			change: inApps(web("", "volumes: [{name: a, persistentVolumeClaim: {claimName: web-data}}, "+
				"{name: b, persistentVolumeClaim: {claimName: data-db-0}}]"), volumeClaim("default/web-data")),
		},
	})
}

func TestAVariableThatDoesNotParse(t *testing.T) {
	substitutes, script := files{apps: kustomization("apps", "postBuild: {substitute: {A: b}}")}, configMap("default/z", "a: '${path.module}'")
	table(t, map[string]row{
		"in the first object": {change: inApps(script).with(substitutes), want: want("fail build.child|ConfigMap z")},
		"in a later object": {
			change: inApps(configMap("default/a", ""), script).with(substitutes), want: want("fail build.child|ConfigMap z"),
		},
		"escaped": {change: inApps(configMap("default/a", ""), strings.Replace(script, "$", "$$", 1)).with(substitutes)},
	})
}

func TestNodePorts(t *testing.T) {
	onNode := func(name, ports string) string { return service("default/"+name, "type: NodePort, ports: ["+ports+"]") }
	const first = "{name: a, port: 80, nodePort: 30080}"
	table(t, map[string]row{
		"two Services":          {change: inApps(onNode("a", first), onNode("b", first)), want: want("fail build.duplicate|node port, 30080")},
		"two ports":             {change: inApps(onNode("a", first), onNode("b", "{port: 80, nodePort: 30081}"))},
		"two protocols, in one": {change: inApps(onNode("a", first+", {name: b, port: 80, nodePort: 30080, protocol: UDP}"))},
	})
}
