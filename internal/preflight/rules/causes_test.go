package rules_test

import (
	"strings"
	"testing"
)

const (
	extra     = "apps/x.yaml"
	notZero   = "pass plan.changes|what is deleted is not known"
	zero      = "pass plan.changes|, 0 deleted"
	forceMark = "kustomize.toolkit.fluxcd.io/force: enabled"
)

func edited(before, after string, findings ...string) row {
	return row{base: files{extra: before}, change: files{extra: after}, want: findings}
}

func (r row) withBase(more files) row {
	r.base = r.base.with(more)
	return r
}

func annotated(manifest, annotations string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

func claimOn(class string) string {
	return manifest("v1", "PersistentVolumeClaim", "default/data",
		"spec: {storageClassName: "+class+", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
}

func TestImmutableFields(t *testing.T) {
	forced := files{apps: kustomization("apps", "force: true")}
	selecting := func(app string) string {
		return deployment("default/web", "{selector: {matchLabels: {app: "+app+"}}, template: {metadata: {labels: {app: "+app+"}}, "+
			"spec: {containers: [{name: web, image: web}]}}}")
	}
	fixedSize := files{"cluster/crd.yaml": strings.Replace(widgetCRD, "{type: integer}",
		"{type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}", 1)}
	inChart := func(content string) files {
		return files{extra: release("web", "./web"), "web/Chart.yaml": chartFile("web"), "web/templates/a.yaml": content}
	}
	database := func(size string) string {
		return manifest("postgresql.cnpg.io/v1", "Cluster", "default/db", "spec: {size: "+size+"}")
	}
	const recreated = destroys + "deleted and created again, because spec.storageClassName cannot be changed|turn force off"
	table(t, map[string]row{
		"force on the Kustomization": edited(claimOn("slow"), claimOn("fast"), recreated).withBase(forced),
		"force on the manifest":      edited(claimOn("slow"), annotated(claimOn("fast"), forceMark), recreated),
		"force on the live object":   edited(annotated(claimOn("slow"), forceMark), claimOn("fast"), recreated),
		"no force":                   edited(claimOn("slow"), claimOn("fast"), "fail plan.immutable|copy the data|@apps/x.yaml:5", zero),
		"a claim that grows":         edited(claimOn("slow"), strings.Replace(claimOn("slow"), "1Gi", "2Gi", 1), zero).withBase(forced),
		"a default that is written out": edited(claimOn("slow"),
			strings.Replace(claimOn("slow"), "spec: {", "spec: {volumeMode: Filesystem, ", 1), zero).withBase(forced),
		"a selector":            edited(selecting("a"), selecting("b"), "fail plan.immutable|spec.selector|"+forceMark),
		"a selector with force": edited(selecting("a"), selecting("b"), "pass plan.deletes|replaces 1 object").withBase(forced),
		"a selector in a chart": {
			base: inChart(selecting("a")), change: inChart(selecting("b")), want: want("fail plan.immutable|HelmRelease/default/web would fail"),
		},
		"a rule of a CRD":      edited(widget("size: 1"), widget("size: 2"), "fail plan.immutable|spec.size").withBase(fixedSize),
		"a CRD with no rule":   edited(widget("size: 1"), widget("size: 2"), zero).withBase(files{"cluster/crd.yaml": widgetCRD}),
		"a webhook may reject": edited(database("1"), database("2"), notZero, "unknown plan.changes|a webhook").withBase(forced),
	})
}

func TestClaimsOfStatefulSets(t *testing.T) {
	set := func(replicas, policy string) string {
		return manifest("apps/v1", "StatefulSet", "default/db", "spec: {replicas: "+replicas+
			", persistentVolumeClaimRetentionPolicy: {"+policy+"}, selector: {matchLabels: {a: b}}, "+
			"template: {metadata: {labels: {a: b}}, spec: {containers: [{name: db, image: db}]}}, "+
			"volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}")
	}
	class := func(policy string) files {
		return files{"cluster/class.yaml": manifest("storage.k8s.io/v1", "StorageClass", "slow", "provisioner: a\n"+policy)}
	}
	table(t, map[string]row{
		"scaled down": edited(set("3", "whenScaled: Delete"), set("2", "whenScaled: Delete"),
			destroys+"may delete 1 object|data-db-2 may be deleted, because StatefulSet/default/db is scaled down|whenScaled: Retain"),
		"scaled down, and retained": edited(set("3", "whenDeleted: Delete"), set("2", "whenDeleted: Delete"), zero),
		"scaled up":                 edited(set("2", "whenScaled: Delete"), set("3", "whenScaled: Delete"), zero),
		"deleted": edited(set("2", "whenDeleted: Delete"), "",
			destroys+"data-db-0 may be deleted together with StatefulSet|data-db-1|commit:\nFluxstrap-Allow-Delete: StatefulSet/default/db\nFix"),
		"a class that deletes": edited(claimOn("slow"), "", destroys+"so the data is destroyed").withBase(class("")),
		"a class that retains": edited(claimOn("slow"), "", destroys+"stays on the volume").withBase(class("reclaimPolicy: Retain")),
	})
}

func TestMarksAndOwners(t *testing.T) {
	const keep = "kustomize.toolkit.fluxcd.io/prune: disabled"
	marked := func(marks string) row {
		return edited(annotated(namespace("shop"), marks), "", destroys+"may be pruned")
	}
	spared := edited(annotated(namespace("shop"), "kustomize.toolkit.fluxcd.io/reconcile: disabled"), "", zero)
	twice := func(first, second, finding string) row {
		return row{
			base: files{"cluster/shop.yaml": first, extra: second}, change: files{extra: ""}, want: want(finding),
		}
	}
	orphaning := kustomization("apps", "deletionPolicy: Orphan")
	removed := func(owner string, findings ...string) row {
		return row{base: files{apps: owner, extra: namespace("shop")}, change: files{apps: ""}, want: findings}
	}
	table(t, map[string]row{
		"Orphan": removed(orphaning, "warn plan.deletes"),
		"Orphan beside IfNotPresent": removed(annotated(orphaning, "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"),
			destroys+"Namespace/shop may be deleted", "warn plan.deletes"),
		"Orphan below a suspended Kustomization": removed(orphaning, destroys+"Namespace/shop may be", "warn plan.deletes").
			withBase(files{syncFile: rootKustomization("suspend: true")}),
		"reconcile: disabled":       marked("kustomize.toolkit.fluxcd.io/reconcile: disabled"),
		"prune beside IfNotPresent": marked("kustomize.toolkit.fluxcd.io/ssa: IfNotPresent, " + keep),
		"a mark in a suspended Kustomization": edited(annotated(namespace("shop"), keep), "", destroys+"may be pruned").
			withBase(files{apps: kustomization("apps", "suspend: true")}),
		"a Flux that forgets it":        spared.withBase(files{components: controller("v2.8.3", "")}),
		"only the other copy is marked": twice(annotated(namespace("shop"), keep), namespace("shop"), destroys+"may be pruned"),
		"no copy is marked":             twice(namespace("shop"), namespace("shop"), destroys+"may be pruned"),
		"the copy that goes is marked":  twice(namespace("shop"), annotated(namespace("shop"), keep), zero),
	})
}

func resourceSet(spec string) string {
	return manifest("fluxcd.controlplane.io/v1", "ResourceSet", "default/tenants", "spec: {"+spec+"}")
}

func TestTheFluxOperator(t *testing.T) {
	const tenant = "resources: [{apiVersion: v1, kind: Namespace, metadata: {name: '<< inputs.name >>'}}]"
	both, provided := resourceSet(tenant+", inputs: [{name: a}, {name: b}]"), tenant+", inputsFrom: [{name: teams}]"
	managed := func(before, after string, findings ...string) row {
		return row{
			base:   files{components: "", syncFile: "", "cluster/flux.yaml": before, extra: release("web", "web")},
			change: files{"cluster/flux.yaml": after}, want: findings,
		}
	}
	const core = ", components: [source-controller, kustomize-controller"
	moved := managed(instance("cluster", ""), "", destroys+"HelmRelease/default/web", "warn plan.deletes")
	moved.change = files{"cluster/flux.yaml": instance("next", ""), "next/flux.yaml": instance("next", "")}
	table(t, map[string]row{
		"an input is removed": edited(both, resourceSet(tenant+", inputs: [{name: a}]"),
			destroys+"Namespace/b is pruned by ResourceSet/default/tenants"),
		"an input is added":          edited(resourceSet(tenant+", inputs: [{name: a}]"), both, zero),
		"a ResourceSet is removed":   edited(both, "", destroys+"Namespace/a is deleted together with ResourceSet", "warn plan.deletes"),
		"a suspended one is removed": edited(annotated(both, "fluxcd.controlplane.io/reconcile: disabled"), "", "warn plan.deletes"),
		"its provider is removed": edited(resourceSet(provided), resourceSet(tenant+", inputsFrom: []"),
			destroys+"it no longer applies the Namespace objects for the provider teams", notZero),
		"one with a provider changes": edited(resourceSet(provided), resourceSet(provided+", wait: true"), notZero, "unknown plan.changes"),
		"a template that never ends": edited(both, resourceSet("resourcesTemplate: '<< range 1000000000 >>aaaaaaaa<< end >>'"),
			notZero),
		"a controller is dropped": managed(instance("cluster", core+", helm-controller]"), instance("cluster", core+"]"),
			destroys+"helmreleases.helm.toolkit.fluxcd.io may be pruned by FluxInstance|HelmRelease/default/web", "warn build.controllers"),
		"a controller is added": managed(instance("cluster", core+", helm-controller]"), instance("cluster", ""), zero),
		"the path changes":      moved,
	})
}

func TestPartsThatCannotBeRead(t *testing.T) {
	listing := func(entries string) files {
		return files{"apps/kustomization.yaml": "resources: [a.yaml" + entries + "]"}
	}
	const remote = ", 'https://git.test/acme/db//deploy?ref=v1.2.0'"
	hidden := files{apps: kustomization("apps", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")}
	variables := func(value string) files {
		return files{"cluster/vars.yaml": manifest("v1", "Secret", "flux-system/vars", "stringData: {STAGE: 'ENC[AES256_GCM,data:"+value+"]'}"+sopsFields)}
	}
	ledger := claim("default/ledger-${STAGE}")
	foreign := func(tag, path string) files {
		return files{"cluster/other.yaml": strings.Replace(gitRepository("other", "https://git.test/acme/other"), "branch: main", "tag: "+tag, 1) +
			kustomization(path, "sourceRef: {kind: GitRepository, name: other}")}
	}
	overlaid := func(fields string) files {
		return files{"apps/kustomization.yaml": "resources: [../base]\n" + fields, "base/kustomization.yaml": "resources: [" + remote[2:] + "]"}
	}
	const deletesClaims = `patches: [{target: {kind: PersistentVolumeClaim}, patch: '{$patch: delete, kind: a, metadata: {name: a}}'}]`
	nested := func(fields string) files {
		const component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"
		return files{
			"outer/kustomization.yaml": component + "components: [../inner]",
			"inner/kustomization.yaml": component + "commonAnnotations: {a: b}\n" + fields,
		}
	}
	twice := func(overlays string) files {
		return overlaid("").with(files{
			"apps/kustomization.yaml":   "resources: [" + overlays + "]",
			"apps/a/kustomization.yaml": "{namespace: a, resources: [../../base]}", "apps/b/kustomization.yaml": "{namespace: b, resources: [../../base]}",
		})
	}
	umbrella := func(values string) files {
		return files{
			extra: release("web", "./web"), "web/values.yaml": values,
			"web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0, " +
				"dependencies: [{name: db, version: 1.0.0, repository: 'https://charts.test'}]}",
		}
	}
	tenant := func(namespace string) files {
		return files{"cluster/other.yaml": gitRepository("other", "https://git.test/acme/other") + configMap("flux-system/vars", "NS: "+namespace) +
			kustomization("db", "sourceRef: {kind: GitRepository, name: other}", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}")}
	}
	rootSource := func(old, replacement string) files {
		return files{syncFile: strings.Replace(rootKustomization(), old, replacement, 1)}
	}
	elsewhere := files{apps: kustomization("apps", "kubeConfig: {secretRef: {name: other}}")}
	table(t, map[string]row{
		"a remote base stays": {base: listing(remote), change: files{appsFile: configMap("default/a", "a: c")}, want: want(zero)},
		"a remote base is updated": {
			base: listing(remote), change: listing(strings.Replace(remote, "1.2", "1.3", 1)),
			want: want(notZero, "unknown plan.changes|the remote base"),
		},
		"a remote base is removed": {
			base: listing(remote), change: listing(""),
			want: want(destroys+"no longer applies the remote base|Delete: Kustomization/flux-system/apps", notZero),
		},
		"a file is added beside it": {
			base: listing(remote), change: listing(remote + ", x.yaml").with(files{extra: configMap("default/b", "")}), want: want(zero),
		},
		"an overlay moves it": {
			base: overlaid("namespace: one"), change: overlaid("namespace: two"),
			want: want(destroys+"no longer applies the remote base https://git.test/acme/db//deploy, as one/*", notZero),
		},
		"a component names it in the same way": {
			base: overlaid("namespace: one"), want: want("pass plan.changes"),
			change: overlaid("components: [../named]").with(files{
				"named/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, namespace: one}",
			}),
		},
		"a component of the Kustomization moves it": {
			base: overlaid(""), want: want(destroys + "no longer applies the remote base"),
			change: files{apps: kustomization("apps", "components: [../outer]")}.with(nested("namespace: two")),
		},
		"a component of a component patches it": {
			base: overlaid("components: [../outer]").with(nested("")), change: nested(deletesClaims), want: want(notZero),
		},
		"a second overlay uses it":  {base: twice("b"), change: twice("a, b"), want: want(zero)},
		"both overlays stay":        {base: twice("a, b"), want: want(zero)},
		"one of the two is removed": {base: twice("a, b"), change: twice("a"), want: want(destroys + "as b/*")},
		"an overlay patches it": {
			base: overlaid(""), change: overlaid(deletesClaims), want: want(notZero),
		},
		"a chart that is not rendered changes":    {base: umbrella("persist: true"), change: umbrella("persist: false"), want: want(notZero)},
		"the variables for another source change": {base: tenant("one"), change: tenant("two"), want: want(notZero)},
		"a base of the files for another cluster changes": {
			base:   elsewhere.with(files{"apps/kustomization.yaml": "resources: [../base]", "base/a.yaml": claimOn("slow")}),
			change: files{"base/a.yaml": configMap("default/b", "")}, want: want(notZero),
		},
		"the cluster gets another ref": {base: files{}, change: rootSource("branch: main", "tag: v1"), want: want(notZero)},
		"it gets another repository":   {base: files{}, change: rootSource("acme/fleet", "acme/other"), want: want(notZero)},
		"it gets another protocol":     {base: files{}, change: rootSource("ssh://git@", "https://"), want: want(zero)},
		"that is approved": {
			base: listing(remote), change: listing(""), message: "Fluxstrap-Allow-Delete: Kustomization/flux-system/apps",
			want: want(approves),
		},
		"a name with a hidden variable": edited(ledger, "", destroys+"ledger-${STAGE}").withBase(hidden),
		"that name stays":               {base: hidden.with(files{extra: configMap("default/a-${STAGE}", "")}), want: want(zero)},
		"its variable changes": {
			base:   hidden.with(files{extra: configMap("default/a-${STAGE}", ""), syncFile: rootKustomization(decrypts)}, variables("AAAA")),
			change: variables("BBBB"), want: want(notZero, "unknown plan.changes|hidden variables"),
		},
		"a fix drops a claim": {
			base: files{extra: claimOn("slow"), appsFile: "a: ["}, change: files{extra: "", appsFile: configMap("default/a", "")},
			want: want(destroys+"PersistentVolumeClaim/default/data may be pruned", "unknown plan.changes|before its build broke"),
		},
		"a fix no longer lists it": {
			base: listing(", x.yaml, gone.yaml").with(files{extra: claimOn("slow")}), change: listing(""),
			want: want(destroys + "PersistentVolumeClaim/default/data may be pruned"),
		},
		"a fix drops a base with a release": {
			base:   listing(", ../db, gone.yaml").with(files{"db/kustomization.yaml": "resources: [a.yaml]", "db/a.yaml": release("db", "db")}),
			change: listing(""), want: want(destroys + "HelmRelease/default/db may be pruned"),
		},
		"a fix drops one of two claims with one name": {
			base:   files{extra: claimOn("slow"), "apps/y.yaml": claim("kube-public/data"), appsFile: "a: ["},
			change: files{extra: "", appsFile: configMap("default/a", "")},
			want:   want(destroys + "PersistentVolumeClaim/default/data may be pruned"),
		},
		"a fix moves its file": {
			base:   files{extra: claimOn("slow"), appsFile: "a: ["},
			change: files{extra: "", "apps/db/x.yaml": claimOn("slow"), appsFile: configMap("default/a", "")}, want: want(notZero),
		},
		"a fix keeps it": {
			base: files{extra: claimOn("slow"), appsFile: "a: ["}, change: files{appsFile: configMap("default/a", "")}, want: want(notZero),
		},
		"another source is updated": {base: foreign("v1", "db"), change: foreign("v2", "db"), want: want(notZero)},
		"its Kustomization is renamed": {
			base: foreign("v1", "db"), change: foreign("v1", "new"), want: want(destroys + "may also delete the path db of another source"),
		},
		"the files for another cluster change": {base: elsewhere, change: files{appsFile: configMap("default/b", "")}, want: want(notZero)},
		"they stay":                            {base: elsewhere, change: files{"cluster/b.yaml": configMap("default/b", "")}, want: want(zero)},
	})
}

func TestKustomizationsThatAreBrought(t *testing.T) {
	const child = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: db, namespace: flux-system}, " +
		"spec: {interval: 1h, prune: true, path: ./db, sourceRef: {kind: GitRepository, name: flux-system}}}"
	data := files{"db/a.yaml": claimOn("slow"), "db/b.yaml": configMap("default/b", "")}
	bySet := data.with(files{extra: resourceSet("resources: [" + child + "]")})
	byChart := data.with(files{extra: release("web", "./web"), "web/Chart.yaml": chartFile("web"), "web/templates/a.yaml": child})
	const pruned = destroys + "PersistentVolumeClaim/default/data|pruned by Kustomization/flux-system/db"
	table(t, map[string]row{
		"by a ResourceSet, with no change": {base: bySet, want: want(zero)},
		"by a chart, with no change":       {base: byChart, want: want(zero)},
		"a claim leaves the first":         {base: bySet, change: files{"db/a.yaml": ""}, want: want(pruned)},
		"a claim leaves the second":        {base: byChart, change: files{"db/a.yaml": ""}, want: want(pruned)},
		"its path changes": {
			base: bySet, change: files{extra: strings.Replace(bySet[extra], "./db", "./apps", 1)}, want: want(notZero),
		},
		"it is removed": {
			base: bySet, change: files{extra: resourceSet("resources: []")},
			want: want(destroys+"PersistentVolumeClaim/default/data", "warn plan.deletes"),
		},
	})
}

func TestHooksWithData(t *testing.T) {
	upgraded := func(marks, fields, finding string) row {
		chart := files{"web/Chart.yaml": chartFile("web"), "web/templates/a.yaml": annotated(claimOn("slow"), marks) + "# {{ .Values.a }}"}
		return edited(release("web", "./web", "values: {a: 1}"), release("web", "./web", "values: {a: 2}", fields), finding).withBase(chart)
	}
	const always = "helm.sh/hook: 'pre-install,pre-upgrade'"
	table(t, map[string]row{
		"it runs on each upgrade": upgraded(always, "", destroys+"it is a hook of each upgrade|disableHooks"),
		"hooks are turned off":    upgraded(always, "upgrade: {disableHooks: true}", zero),
		"it runs on the install":  upgraded("helm.sh/hook: pre-install", "", zero),
		"it is only temporary":    upgraded(always+", helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'", "", zero),
	})
}

func TestABaseThatDoesNotBuild(t *testing.T) {
	const list, fault = "apps/kustomization.yaml", "a: ["
	fixed := func(earlier, base, change files, findings ...string) row {
		base[appsFile], change[appsFile] = fault, configMap("default/a", "a: b")
		return row{earlier: earlier, base: base, change: change, want: findings}
	}
	child := func() files { return files{extra: kustomization("db"), "db/a.yaml": claimOn("slow")} }
	inNamespace := func(name string) files {
		return files{list: "{namespace: " + name + ", resources: [a.yaml, x.yaml]}", extra: claimOn("slow")}
	}
	const kept = "kustomize.toolkit.fluxcd.io/prune: disabled"
	table(t, map[string]row{
		"the commit that broke it is reverted": fixed(files{}, files{extra: release("web", "web")}, files{extra: ""}, zero),
		"that commit also dropped a claim": fixed(files{extra: claimOn("slow")}, files{}, files{},
			destroys+"PersistentVolumeClaim/default/data|compared with commit abcdef0"),
		"it dropped a Kustomization with its files": fixed(child(), files{}, files{},
			destroys+"PersistentVolumeClaim/default/data", "warn plan.deletes"),
		"the fix changes the namespace": fixed(inNamespace("default"), inNamespace("default"), inNamespace("kube-public"),
			destroys+"PersistentVolumeClaim/default/data", "warn plan.deletes"),
		"a new Kustomization that never built is removed": {
			earlier: files{}, base: files{extra: kustomization("db")}, change: files{extra: ""},
			want: want("warn plan.deletes|1 object"),
		},
		"it stays broken, and its child loses a claim": {
			earlier: child(), base: child().with(files{appsFile: fault}), change: files{"db/a.yaml": configMap("default/b", "")},
			want: want(destroys+"PersistentVolumeClaim/default/data", "warn build.child"),
		},
		"its manifest once had no spec": fixed(files{apps: manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/apps", "")},
			files{}, files{}, notZero),
		"a claim has moved away since": fixed(files{extra: claimOn("slow")}, files{"cluster/x.yaml": claimOn("slow")}, files{}, zero),
		"it stays broken, and changes": {
			base: files{appsFile: fault}, change: files{extra: configMap("default/b", "")}, want: want(notZero, "warn build.child"),
		},
		"with no history, a Kustomization is dropped": fixed(nil, child(), files{extra: ""}, destroys+"Kustomization/flux-system/db"),
		"with no history, a marked claim is dropped":  fixed(nil, files{extra: annotated(claimOn("slow"), kept)}, files{extra: ""}, notZero),
		"with no history, the list did not parse": fixed(nil, files{list: "resources: [a.yaml", extra: claimOn("slow")},
			files{list: "resources: [a.yaml]"}, notZero),
		"a name that the API server rejects is corrected": edited(claim("default/Data_1"), claim("default/data-1"), zero),
	})
}
