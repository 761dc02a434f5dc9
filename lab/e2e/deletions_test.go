package e2e

import (
	"strings"
	"testing"
)

func databaseClaim() ref  { return ref{"v1", "PersistentVolumeClaim", "db", "data"} }
func databaseSecret() ref { return ref{"v1", "Secret", "db", "login"} }

// neverPruned is like manifest, and tells Flux not to prune the object.
func neverPruned(object ref, body string) string {
	const annotated = "metadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}, "
	return strings.Replace(manifest(object, body), "metadata: {", annotated, 1)
}

// nestedWorkloads is a repository in which the root Kustomization applies apps and infra, and infra applies db.
func nestedWorkloads() files {
	return files{
		path + "/shop.yaml":  configMap("shop"),
		path + "/apps.yaml":  child("apps", "apps"),
		path + "/infra.yaml": child("infra", "infra"),
		"apps/web.yaml":      configMap("web"),
		"apps/api.yaml":      configMap("api"),
		"infra/db.yaml":      child("db", "db"),
		"db/namespace.yaml":  manifest(namespace("db"), ""),
		"db/claim.yaml":      neverPruned(databaseClaim(), smallClaim),
		"db/login.yaml":      manifest(databaseSecret(), ""),
	}
}

// nestedObjects are the objects of nestedWorkloads, and the workload that every new repository has.
func nestedObjects() []ref {
	return []ref{
		workload("app"), workload("shop"), workload("web"), workload("api"),
		kustomization("apps"), kustomization("infra"), kustomization("db"),
		namespace("db"), databaseClaim(), databaseSecret(),
	}
}

func TestARunDeletesNothingWithoutPermission(t *testing.T) {
	w := newWorld(t)
	refusalsBeforeTheFirstInstall(w)

	w.commit(nestedWorkloads())
	w.commit(files{
		path + "/archive.yaml": neverPruned(workload("archive"), ""),
		path + "/notes.yaml":   manifest(ref{"v1", "ConfigMap", fluxNS, "notes"}, ""),
		"reports/daily.yaml":   configMap("daily"),
		"reports/weekly.yaml":  configMap("weekly"),
	})
	// With this interval, Flux fetches only when a step asks for it.
	w.installed("--interval", "1h")
	// This Kustomization is not in Git. It is in another namespace, and reads the source of the root Kustomization.
	w.apply(manifest(ref{kustomization("").apiVersion, "Kustomization", "default", "reports"},
		"spec: {interval: 1h, prune: true, path: ./reports, "+
			"sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}"))
	w.awaitObjects(append(nestedObjects(), workload("daily"))...)

	optionsThatHideFiles(w)
	deletionsThatGitAlreadyContains(w)
	optionsThatStopAKustomization(w)
	w.try("two Kustomizations that apply the same object are reported", func(w *world) {
		// kustomize renames a Namespace object to the target namespace.
		w.commit(files{
			path + "/monitoring.yaml":   child("monitoring", "monitoring", "targetNamespace: flux-system"),
			"monitoring/namespace.yaml": manifest(namespace("metrics"), ""),
		})
		w.sync()
		w.awaitReady(kustomization("monitoring"), "True")
		both := []string{"flux-system/monitoring", "flux-system/flux-system"}
		w.run("install", "--dry-run").ok().finds("warn", "build.duplicate", both...)
		w.run("doctor").ok().finds("warn", "build.duplicate", both...)
	})
	movesToAnotherBranch(w)
	uninstallsThatWouldRemoveTooMuch(w)
}

func optionsThatHideFiles(w *world) {
	ignoring := func(w *world, file string, args ...string) *result {
		w.Helper()
		return w.configured("sync: {ignore: ["+file+"]}", append(args, "--verify=false")...)
	}
	w.tryAndRevert("a sparse checkout that hides a workload is refused", func(w *world) {
		w.install("--sparse-checkout", path+"/flux-system", "--verify=false").
			refused("plan.deletes", "ConfigMap/default/shop", "ConfigMap/default/web")
	})
	w.awaitObjects(nestedObjects()...)
	for _, hidden := range []struct{ owner, name string }{
		{"the root Kustomization", "shop"},
		{"a nested Kustomization", "web"},
		{"a Kustomization that is not in Git", "daily"},
	} {
		w.tryAndRevert("an ignore rule that hides a workload of "+hidden.owner+" is refused", func(w *world) {
			r := ignoring(w, hidden.name+".yaml").refused("plan.deletes", workload(hidden.name).String())
			r.want(!strings.Contains(r.findingsText("fail", "plan.deletes"), "default/api"), "no object that stays")
		})
		w.awaitObjects(workload(hidden.name))
	}
	w.tryAndRevert("options that hide no workload, or only one that is never pruned, pass", func(w *world) {
		uids := w.uidsOf(append(nestedObjects(), workload("archive"), workload("daily"))...)
		ignoring(w, "archive.yaml", "--sparse-checkout", path+",apps,infra,db,reports").ok().
			lacks("warn", "plan.deletes")
		w.reconcileNow(kustomization("apps"), kustomization("infra"), kustomization("db"))
		w.expectIntact(uids)
	})
	w.tryAndRevert("with --allow plan.deletes, Flux deletes the hidden workload and no other", func(w *world) {
		others := w.uidsOf(workload("app"), workload("web"))
		r := ignoring(w, "shop.yaml", "--allow", "plan.deletes").ok()
		r.finds("warn", "plan.deletes", "ConfigMap/default/shop")
		w.await("Flux to delete the workload", func() bool { return w.get(workload("shop")) == nil })
		w.expectIntact(others)
	})
}

func deletionsThatGitAlreadyContains(w *world) {
	const shop = "ConfigMap/default/shop"
	w.tryAndRevert("a deletion behind a suspended source is a warning", func(w *world) {
		w.patch(source(fluxNS), `{"spec":{"suspend":true}}`)
		defer w.patch(source(fluxNS), `{"spec":{"suspend":null}}`)
		w.commit(nil, path+"/shop.yaml")
		w.run("doctor").finds("warn", "plan.deletes", shop)
		w.run("install", "--dry-run", "--allow", "sync.suspended").ok().finds("warn", "plan.deletes", shop)
	})
	w.tryAndRevert("a deletion that Flux has not fetched yet is a warning", func(w *world) {
		w.commit(nil, path+"/shop.yaml")
		w.run("doctor").ok().finds("warn", "plan.deletes", shop)
		w.run("install", "--interval", "2h", "--verify=false").ok().finds("warn", "plan.deletes", shop)
	})
}

func optionsThatStopAKustomization(w *world) {
	w.try("watching one namespace warns about a Kustomization in another", func(w *world) {
		r := w.run("install", "--watch-all-namespaces=false", "--dry-run").ok().wroteNothing()
		r.finds("warn", "plan.stalls", "default/reports")
		r.want(!strings.Contains(r.findingsText("warn", "plan.stalls"), "flux-system/apps"), "no warning about apps")
	})
	w.try("lockdown warns about a Kustomization without a service account", func(w *world) {
		r := w.configured("lockdown: true", "--dry-run").ok().wroteNothing()
		r.finds("warn", "plan.stalls", "flux-system/apps")
	})
}

func movesToAnotherBranch(w *world) {
	w.try("a move lists every object that would be deleted, and none that stays", func(w *world) {
		w.commitOn("next", nil, path+"/infra.yaml", "infra")
		// Flux does not prune the claim, but Kubernetes deletes it together with its namespace.
		r := w.run("install", "--branch", "next").refused("sync.target").refused("plan.deletes",
			"Kustomization/flux-system/infra", "Kustomization/flux-system/db",
			"Namespace/db", databaseSecret().String(), databaseClaim().String())
		for _, staying := range []string{"ConfigMap/", "Kustomization/flux-system/apps", "Deployment/"} {
			r.want(!strings.Contains(r.findingsText("fail", "plan.deletes"), staying), "no %s in the list", staying)
		}
	})
	w.try("--allow sync.target alone permits a move that destroys no data", func(w *world) {
		move := []string{"install", "--allow", "sync.target", "--dry-run", "--branch"}
		w.commitOn("next", nil, path+"/infra.yaml", "infra")
		w.run(append(move, "next")...).refused("plan.deletes", databaseClaim().String())
		w.run(append(move, "next", "--allow", "plan.deletes")...).ok()
		w.commitOn("smaller", nil, path+"/shop.yaml")
		w.run(append(move, "smaller")...).ok().finds("warn", "plan.deletes", "ConfigMap/default/shop")
	})
	w.try("a move that only renames a folder deletes nothing", func(w *world) {
		uids := w.uidsOf(nestedObjects()...)
		renamed := files{path + "/infra.yaml": child("infra", "platform"), "platform/db.yaml": child("db", "db")}
		w.commitOn("renamed", renamed, "infra")
		w.run("install", "--branch", "renamed").refused("sync.target").lacks("fail", "plan.deletes")
		w.run("install", "--branch", "renamed", "--allow", "sync.target", "--verify=false").ok()
		w.expect(w.field(kustomization("infra"), "spec.path") == "./platform", "the new folder")
		w.reconcileNow(kustomization("infra"), kustomization("db"))
		w.expectIntact(uids)
	})
}

func uninstallsThatWouldRemoveTooMuch(w *world) {
	w.try("uninstall is refused if the config specifies the path of another cluster", func(w *world) {
		const otherPath = "clusters/prod"
		production := files{}
		for name, content := range w.files() {
			if strings.HasPrefix(name, folder) {
				production[strings.Replace(name, path, otherPath, 1)] = strings.ReplaceAll(content, path, otherPath)
			}
		}
		w.commitOn(w.field(source(fluxNS), "spec.ref.branch"), production)
		config := w.write("production.yaml", "path: "+otherPath)
		w.run("uninstall", "-f", config, "--remove-files", "--yes").refused("sync.target")
	})
	w.try("uninstall lists the workloads that are deleted with the namespace", func(w *world) {
		outside := w.uidsOf(workload("shop"), databaseClaim())
		r := w.run("uninstall", "--remove-namespace", "--yes").ok().plans("delete", "notes")
		saysThatObjectsStay := strings.Contains(r.Message, "still") || strings.Contains(r.Message, "stay")
		r.want(!saysThatObjectsStay || strings.Contains(r.Message, "namespace"),
			"a closing message that makes an exception for the namespace, but saw %q", r.Message)
		w.expectIntact(outside)
	})
}
