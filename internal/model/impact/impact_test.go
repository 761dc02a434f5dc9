package impact

import (
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
)

const (
	noPrune       = "prune: false"
	suspend       = "suspend: true"
	orphan        = "deletionPolicy: Orphan"
	pruneDisabled = "annotations: {" + pruneKey + ": disabled}"
	fromOCI       = "sourceRef: {kind: OCIRepository, name: oci}"
	empty         = "# no objects\n"
	broken        = "not: [valid"
)

// app returns a repository in which the Kustomization "app" applies the ConfigMaps "a" and "b".
func app(fields ...string) files {
	return files{"root": ks("app", fields...), "app": cm("a") + cm("b")}
}

// nested returns a repository in which "app" is a child of "parent".
func nested(fields ...string) files {
	return files{"root": ks("parent", fields...), "parent": ks("app"), "app": cm("a") + cm("b")}
}

func TestAnObjectLeavesABuild(t *testing.T) {
	removeA := files{"app": cm("b")}
	role := manifest("rbac.authorization.k8s.io/v1", "Role", "system:reader")
	widget := manifest("example.com/v1", "ClusterWidget", "w")
	run(t, []scenario{
		{name: "prune is on", before: app(), change: removeA, want: "a"},
		{name: "prune is off", before: app(noPrune), change: removeA},
		{name: "the build fails", before: app(), change: files{"app": broken}},
		{name: "the folder is gone", before: app(), change: files{"app": ""}},
		{name: "it is suspended", before: app(suspend), change: removeA, want: "a?"},
		{
			name: "the root is suspended", before: app(), live: ks("root", suspend), change: files{"root": empty},
			want: "app>a? app>b? app?",
		},
		{name: "prune is disabled", before: app(), live: cm("a", ownedBy("app"), pruneDisabled), change: removeA},
		{
			name: "reconcile is disabled", before: app(), change: removeA,
			live: cm("a", ownedBy("app"), "annotations: {"+reconcileKey+": Disabled}"),
		},
		{
			name: "a label says to ignore it", change: removeA,
			before: files{"root": ks("app"), "app": cm("a", "labels: {"+ssaKey+": Ignore}") + cm("b")},
		},
		{name: "the labels specify another owner", before: app(), live: cm("a", ownedBy("other")), change: removeA},
		{name: "it does not exist", before: app(), live: ks("app") + inventory("flux_gone__ConfigMap")},
		{
			name: "it cannot be read", before: app(), live: ks("app") + inventory("flux_forbidden__Pod"),
			want: "forbidden?!",
		},
		{
			name: "a name with a colon stays", before: files{"root": role + cm("a")}, change: files{"root": role},
			want: "a",
		},
		{
			name: "a name with a colon goes", before: files{"root": role}, change: files{"root": empty},
			want: "system:reader",
		},
		{
			name:   "a cluster-scoped object ignores the target namespace",
			before: files{"root": ks("app"), "app": widget + cm("a")},
			change: files{"root": ks("app", "targetNamespace: other")}, want: "a",
		},
		{
			name: "kubectl created the Kustomization", before: files{"root": empty, "app": cm("b")},
			live: ks("app") + inventory("flux_a__ConfigMap") + cm("a", ownedBy("app")), want: "a",
		},
		{
			name: "its dependency becomes ready", want: "a", change: removeA,
			before: files{"root": ks("base") + ks("app", "dependsOn: [{name: base}]"), "base": empty, "app": cm("a")},
		},
		{
			name: "its dependency fails", want: "a?", change: files{"app": empty, "base": broken},
			before: files{"root": ks("base") + ks("app", "dependsOn: [{name: base}]"), "base": empty, "app": cm("a")},
		},
		{
			name: "a Secret that it needs is missing", change: removeA, want: "a?",
			before: app("decryption: {provider: sops, secretRef: {name: key}}"),
		},
	})
}

func TestAKustomizationIsDeleted(t *testing.T) {
	remove := files{"root": empty}
	account := manifest("v1", "ServiceAccount", "robot")
	remote := "kubeConfig: {secretRef: {name: other}}"
	run(t, []scenario{
		{name: "it mirrors prune", before: app(), change: remove, want: "app>a app>b app"},
		{name: "prune is off", before: app(noPrune), change: remove, want: "app"},
		{name: "the policy is Orphan", before: app(orphan), change: remove, want: "app"},
		{
			name: "the policy is Delete", before: app(noPrune, "deletionPolicy: Delete"), change: remove,
			want: "app>a app>b app",
		},
		{name: "it is suspended", before: app(suspend), change: remove, want: "app"},
		{
			name: "at every depth", before: nested(), change: remove,
			want: "parent>app>a parent>app>b parent>app parent",
		},
		{
			name: "an orphan still prunes", before: nested(orphan), change: files{"root": empty, "app": cm("b")},
			want: "a parent",
		},
		{
			name: "the root prunes itself", before: files{"root": ks("root") + cm("a")},
			change: files{"root": cm("a")}, want: "root>a root",
		},
		{
			name: "it applies to another cluster", before: app(remote), change: remove, want: "app",
			live: ks("app", remote, ownedBy("root")) + inventory("flux_forbidden__Pod"),
		},
		{
			name: "its ServiceAccount is deleted too", change: remove, want: "app>a? app robot",
			before: files{"root": ks("app", "serviceAccountName: robot") + account, "app": cm("a")},
		},
	})
}

func TestTheOrderOfReconciliationsMatters(t *testing.T) {
	withoutA := func(root string) files { return files{"root": root, "app": cm("b")} }
	run(t, []scenario{
		{name: "prune is turned off", before: app(), change: withoutA(ks("app", noPrune)), want: "a?"},
		{name: "prune is turned on", before: app(noPrune), change: withoutA(ks("app")), want: "a?"},
		{name: "it becomes suspended", before: app(), change: withoutA(ks("app", suspend)), want: "a?"},
		{name: "it is resumed", before: app(suspend), change: withoutA(ks("app")), want: "a"},
		{name: "only the interval changes", before: app(), change: withoutA(ks("app", "interval: 1h")), want: "a"},
		{
			name: "the flux CLI suspended it", before: app(), change: withoutA(ks("app")),
			live: ks("app", suspend, setBy("flux", "suspend")), want: "a?",
		},
		{
			name: "kubectl suspended it", before: app(), change: withoutA(ks("app")), want: "a",
			live: ks("app", suspend, setBy("kubectl-patch", "suspend")),
		},
		{name: "it is deleted with Orphan", before: app(orphan), change: withoutA(empty), want: "a? app"},
		{
			name: "it can forget an object before it is deleted", before: app(noPrune, "deletionPolicy: Delete"),
			change: withoutA(empty), want: "app>a? app>b app",
		},
		{
			name: "it can mark an object before it is deleted", before: app(),
			change: files{"root": empty, "app": cm("a", pruneDisabled) + cm("b")}, want: "app>a? app>b app",
		},
		{
			name:   "it can remove a mark before it is deleted",
			before: files{"root": ks("app"), "app": cm("a", pruneDisabled)},
			change: files{"root": empty, "app": cm("a")}, want: "app>a? app",
		},
		{
			name: "it cannot remove another manager's mark", before: app(), change: files{"root": empty},
			want: "app>b app",
			live: cm("a", ownedBy("app"), pruneDisabled, setBy("operator", pruneKey)),
		},
		{
			name: "it can take an object over before it is deleted", before: app(), live: cm("c"),
			change: files{"root": empty, "app": cm("a") + cm("b") + cm("c")}, want: "app>a app>b app>c? app",
		},
		{
			name: "a deleted parent can still pass on Orphan", before: nested(),
			change: files{"root": empty, "parent": ks("app", orphan)},
			want:   "parent>app>a? parent>app>b? parent>app parent",
		},
		{
			name: "the path changes and the old folder is gone", before: app(),
			change: files{"root": ks("app", "path: new"), "app": "", "new": cm("b")}, want: "a",
		},
		{
			name: "the path changes and the old folder stays", before: app(),
			change: files{"root": ks("app", "path: new"), "app": empty, "new": cm("b")}, want: "a b?",
		},
		{
			name: "a suspended parent does not pass on a new path", before: nested(suspend),
			change: files{"parent": ks("app", "path: new"), "new": empty, "app": cm("b")}, want: "a b?",
		},
		{
			name: "a parent that fails keeps its children", before: nested(),
			change: files{"parent": broken, "app": cm("b")}, want: "a",
		},
		{
			name: "an ignored Kustomization gets no new spec", before: app(),
			live:   ks("app", "annotations: {"+reconcileKey+": disabled}"),
			change: files{"root": ks("app", "path: new"), "new": empty},
		},
		{
			name: "an orphan passes on a new path", before: nested(orphan),
			live:   ks("root") + inventory(),
			change: files{"root": empty, "parent": ks("app", "path: new"), "new": cm("b")}, want: "a",
		},
		{name: "an object moves", before: app(), change: withoutA(ks("app") + cm("a")), want: "a?"},
		{
			name: "it is renamed", before: app(), change: files{"root": ks("new", "path: app")},
			want: "app>a? app>b? app",
		},
		{
			name:   "another Kustomization deletes the Namespace that it applies to",
			before: files{"root": ks("app") + namespace("team"), "app": cm("a") + cm("team/b")},
			change: files{"root": ks("app"), "app": cm("team/b")}, want: "team a? team>b",
		},
	})
}

func TestBuildsThatAreNotFullyKnown(t *testing.T) {
	applied := ks("app", fromOCI, ownedBy("root")) + inventory("flux_a__ConfigMap") + cm("a", ownedBy("app"))
	sealed := manifest("bitnami.com/v1alpha1", "SealedSecret", "vars")
	variables := "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"
	run(t, []scenario{
		{name: "an unknown source is read as before", before: app(fromOCI), live: applied},
		{
			name: "an unknown source is read at another path", before: app(fromOCI), live: applied,
			change: files{"root": ks("app", fromOCI, "path: new")}, want: "a?",
		},
		{
			name: "a Kustomization with an unknown source is deleted", before: app(fromOCI), live: applied,
			change: files{"root": empty}, want: "app>a app",
		},
		{
			name: "a Kustomization with an unknown source is renamed", before: app(fromOCI), live: applied,
			change: files{"root": ks("new", fromOCI, "path: app")}, want: "app>a? app?",
		},
		{
			name: "a name contains an unknown variable", before: app(), want: "a?",
			change: files{"root": ks("app", variables) + sealed, "app": cm("${NAME}") + cm("b")},
		},
	})
}

func TestNamespacesCRDsAndHelmReleases(t *testing.T) {
	crd := manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "/widgets",
		"group: example.com", "names: {kind: Widget}")
	widget := manifest("example.com/v1", "Widget", "w")
	release := func(name string, fields ...string) string {
		return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, fields...) +
			inventory("flux_a__ConfigMap", "flux_kept__ConfigMap", "_widgets_"+crdKind.Group+"_"+crdKind.Kind)
	}
	chart := cm("a") + cm("kept", "annotations: {helm.sh/resource-policy: keep}") + crd + widget
	remove := files{"root": empty}
	run(t, []scenario{
		{
			name:   "a Namespace takes everything",
			before: files{"root": namespace("team") + cm("team/a", pruneDisabled)},
			live:   cm("team/manual") + cm("outside") + manifest("v1", "PersistentVolumeClaim", "team/data"),
			change: files{"root": cm("team/a", pruneDisabled)}, want: "team team>data team>a team>manual",
		},
		{
			name: "a Namespace cannot be listed fully", before: files{"root": namespace("forbidden")},
			live: cm("forbidden/a"), change: remove, want: "forbidden! forbidden>a",
		},
		{
			name: "a Kustomization in the Namespace is finalized", want: "team team>app>a team>app",
			before: files{"root": namespace("team") + ks("team/app"), "app": cm("a")},
			change: files{"root": ks("team/app")},
		},
		{
			name: "a CRD takes its objects", before: files{"root": crd}, live: widget, change: remove,
			want: "widgets widgets>w",
		},
		{
			name: "a release with no record, where a keep on the live object proves nothing", before: files{"root": release("hr")}, live: chart, change: remove,
			want: "hr>widgets? hr hr>a hr>kept? hr>widgets>w?",
		},
		{
			name: "a release is suspended", before: files{"root": release("hr", suspend)}, live: chart,
			change: remove, want: "hr",
		},
		{
			name: "a release is in another cluster", live: chart, change: remove, want: "hr",
			before: files{"root": release("hr", "kubeConfig: {secretRef: {name: other}}")},
		},
		{
			name: "a release can be suspended first", before: files{"root": ks("app"), "app": release("hr")},
			live:   cm("a"),
			change: files{"root": empty, "app": release("hr", suspend)}, want: "app>hr app>hr>a? app",
		},
		{
			name: "a release in the Namespace may lose its record first", before: files{"root": namespace("team")},
			live: release("team/hr") + cm("a"), change: remove, want: "team team>hr team>hr>a?",
		},
	})
}

func TestTheClusterIsNotReadIfNothingLeavesABuild(t *testing.T) {
	s := scenario{before: nested(), change: files{"parent": ks("app", noPrune), "app": cm("a") + cm("b") + cm("new")}}
	deletions, cluster := s.predict(t)
	if len(deletions) > 0 || cluster.reads.Load() > 0 {
		t.Errorf("got %v after %d reads, want no deletion and no read", deletions, cluster.reads.Load())
	}
}

func TestWhatOnlyTheClusterShows(t *testing.T) {
	remove := files{"root": empty}
	owned := func(kind, name string, owners ...string) string {
		var refs []string
		for _, owner := range owners {
			refs = append(refs, "{apiVersion: v1, kind: ConfigMap, name: "+owner+"}")
		}
		return manifest("v1", kind, name, "ownerReferences: ["+strings.Join(refs, ", ")+"]")
	}
	bound := manifest("v1", "PersistentVolumeClaim", "data", "volumeName: disk")
	volume := func(policy string) string {
		return manifest("v1", "PersistentVolume", "/disk", "persistentVolumeReclaimPolicy: "+policy)
	}
	ready := "status: {conditions: [{type: Ready, status: 'True'}], inventory: {entries: [{id: flux_a__ConfigMap, v: v1}]}}\n"
	generated := "secretGenerator: [{name: s, namespace: flux, files: [key=all.yaml]}]"
	run(t, []scenario{
		{
			name: "an owner takes its dependents", before: files{"root": cm("a")}, change: remove,
			live: owned("PersistentVolumeClaim", "data", "a"), want: "a>data a",
		},
		{
			name: "another owner stays", before: files{"root": cm("a") + cm("b")}, change: files{"root": cm("b")},
			live: owned("PersistentVolumeClaim", "data", "a", "b"), want: "a",
		},
		{name: "a volume is reclaimed", before: files{"root": bound}, live: volume("Delete"), change: remove, want: "data data>disk?"},
		{name: "a volume is retained", before: files{"root": bound}, live: volume("Retain"), change: remove, want: "data"},
		{
			name: "either of two Kustomizations may have applied it last", want: "a?",
			before: files{"root": ks("app") + ks("base"), "app": cm("a"), "base": cm("a", pruneDisabled)},
			live:   ks("app", ownedBy("root")) + ready + ks("base", ownedBy("root")) + ready, change: files{"app": empty},
		},
		{
			name: "a Secret from a SOPS file has another hash in the cluster",
			before: files{
				"root": ks("app", "decryption: {provider: sops}"), "app/kustomization.yaml": generated,
				"app": "a: ENC[AES256_GCM,data:AAAA]\nsops: {mac: 'ENC[AES256_GCM,data:AAAA]'}",
			},
			live: ks("app", "decryption: {provider: sops}", ownedBy("root")) + inventory("flux_s-22222bbbbb__Secret") +
				manifest("v1", "Secret", "s-22222bbbbb", ownedBy("app")),
		},
	})
}

func TestIgnoreStopsPruningOnlyFromFlux27(t *testing.T) {
	ignored := cm("a", ownedBy("app"), "annotations: {"+ssaKey+": Ignore}")
	run(t, []scenario{
		{name: "2.6", flux: "v2.6.4", before: app(), live: ignored, change: files{"app": cm("b")}, want: "a"},
		{name: "2.7", flux: "v2.7.0", before: app(), live: ignored, change: files{"app": cm("b")}},
	})
}

func TestAnUpgradeComparesWithTheLastRevisionThatWasDeployed(t *testing.T) {
	for want, history := range map[int]helmv2.Snapshots{
		2: {{Version: 1, Status: "superseded"}, {Version: 2, Status: "deployed"}, {Version: 3, Status: "failed"}},
		3: {{Version: 2, Status: "failed"}, {Version: 3, Status: "failed"}},
	} {
		if got := lastDeployed(history).Version; got != want {
			t.Errorf("got revision %d, want %d", got, want)
		}
	}
}
