package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// These match the wording of kustomize-controller 1.9 and its ssa library.
var (
	// faultyObject matches Kind/name or Kind/namespace/name, where the message starts or lists unhealthy objects.
	faultyObject = regexp.MustCompile(`(?:^|\[)([A-Z]\w+)/(?:([^/\s]+)/)?([^/\s]+) `)
	missingInput = regexp.MustCompile(`substitute from '(\w+)/([^']+)' error: .*not found`)
)

// objectIn returns the object that a Kustomization's message is about; zero for none.
func objectIn(message string) scan.Ref {
	if match := faultyObject.FindStringSubmatch(message); match != nil {
		return scan.RefTo(match[1], match[2], match[3])
	}
	return scan.Ref{}
}

// isReplaceable reports whether an object of a kind can certainly be deleted and created again with no loss of data.
// The message does not have the API group, so a custom resource is never known to be.
func isReplaceable(kind string) bool {
	return slices.Contains([]string{
		"ConfigMap", "CronJob", "DaemonSet", "Deployment", "Job", "Secret", "Service", "StorageClass",
	}, kind)
}

// applyFix says what to do about a Kustomization whose build or apply has failed.
func applyFix(k *kustomizev1.Kustomization) string {
	const migrate = "if the manifest is correct, the live object's managedFields still name an old API version: " +
		"start kustomize-controller with --feature-gates=MigrateAPIVersion=true"
	ready, folder := Ready(k.Status.Conditions), "./"+strings.TrimPrefix(k.Spec.Path, "./")
	message, object := ready.Message, "that object"
	if ref := objectIn(message); ref.Kind != "" {
		object = ref.String()
	}
	switch input := missingInput.FindStringSubmatch(message); {
	case says(message, "path not found"):
		return "correct its spec.path, or add the folder " + folder
	case input != nil:
		return "create " + input[1] + " " + k.Namespace + "/" + input[2] + ", or mark it optional in spec.postBuild"
	case says(message, "variable not set"):
		return "set that variable in spec.postBuild, give it a default, or escape it as $${VAR}"
	case says(message, "is SOPS encrypted"):
		return "set spec.decryption on this Kustomization"
	case says(message, "decryption failed", "error decrypting", "decryption Secret", "secrets \"sops"):
		return "store the right key in the Secret of spec.decryption, or encrypt the file for the cluster's key"
	case ready.Reason == fluxmeta.BuildFailedReason:
		return "correct the files in " + folder + "; `fluxstrap check` in a clone shows the file and line"
	case says(message, "request to convert CR to an invalid group/version"):
		return "the managedFields of " + object + " name an API version that is no longer served: run `flux migrate` " +
			"for Flux's own kinds, or start kustomize-controller with --feature-gates=MigrateAPIVersion=true"
	case says(message, "field not declared in schema"):
		return "remove that field from " + object + "; " + migrate
	case says(message, "no matches for kind"):
		return "correct the apiVersion of " + object + ", or add a dependsOn on the Kustomization that installs its CRD"
	case says(message, "namespace not specified"):
		return "set metadata.namespace on " + object + ", or spec.targetNamespace on this Kustomization"
	case says(message, "namespaces \"") && says(message, "not found"):
		return "add that Namespace to this Kustomization, or to one that it depends on"
	case says(message, "status.storedVersions") && says(message, ".toolkit.fluxcd.io"):
		return "run fluxstrap install, which migrates the stored objects; if Git has the older Flux, add --rollback"
	case says(message, "immutable") && !isReplaceable(objectIn(message).Kind):
		return "undo the change; do not let Flux create " + object + " again with force, because that can destroy data"
	case says(message, "immutable"):
		return "undo the change, or let Flux create " + object + " again: annotate it with " +
			"kustomize.toolkit.fluxcd.io/force: enabled"
	case says(message, "admission webhook", "ValidatingAdmissionPolicy", "violates PodSecurity"):
		return "change " + object + " so that the policy in this message accepts it"
	case says(message, "forbidden: User "):
		return "give the ServiceAccount in this message that permission"
	}
	return "correct " + object + " in " + folder + ", then push"
}

// locate adds the file to a finding about a Kustomization or HelmRelease: that of the object which the
// controller's message names, or else its own. Built may be nil.
func locate(f finding.Finding, owner scan.Ref, message string, built *model.Tree) finding.Finding {
	return place(f, []scan.Ref{objectIn(message), owner}, "", built)
}

// releaseFix says what to do about a HelmRelease that has failed.
func releaseFix(r *helmv2.HelmRelease) string {
	reset := fmt.Sprintf("`flux reconcile helmrelease %s -n %s --reset`", r.Name, r.Namespace)
	switch ready := Ready(r.Status.Conditions); {
	case says(ready.Reason, "Source", "Artifact", "HelmChart"):
		return "check the chart's name and version, and the status of its source"
	case says(ready.Message, "another operation"):
		return fmt.Sprintf("Helm's record of the release is stuck in a pending state: run `helm rollback %s -n %s`, "+
			"and then %s", r.GetReleaseName(), r.GetStorageNamespace(), reset)
	case meta.IsStatusConditionTrue(r.Status.Conditions, fluxmeta.StalledCondition):
		return "helm-controller has stopped trying: correct its values or its chart's version, then push; " +
			"if the cause has passed, run " + reset
	case says(ready.Reason, "Values"):
		return "create the Secret or ConfigMap that spec.valuesFrom names, or mark it optional"
	}
	return "correct its values or its chart's version, then push; to try again without a change, run " + reset
}

// LocateRoot adds the file to the findings that say why the root Kustomization fails.
func (w *Watcher) LocateRoot(findings finding.List) finding.List {
	root := scan.RefTo(kustomizev1.KustomizationKind, w.root.Namespace, w.root.Name)
	for i, f := range findings {
		if f.Status == finding.Fail && (f.ID == finding.SyncApply || f.ID == finding.SyncHealth) {
			findings[i] = locate(f, root, Ready(w.root.Status.Conditions).Message, w.Built)
		}
	}
	return findings
}

// place adds the file and line of the first object that the repository has. Built may be nil.
// The line is the first one of that object which has the word, or else the object's first.
func place(f finding.Finding, candidates []scan.Ref, word string, built *model.Tree) finding.Finding {
	objects := built.Objects()
	for _, ref := range candidates {
		// The API server drops the namespace of a cluster-scoped object, and a message has no API group.
		i := slices.IndexFunc(objects, func(o scan.Object) bool {
			return o.GetKind() == ref.Kind && o.GetName() == ref.Name &&
				(ref.Namespace == "" || o.GetNamespace() == ref.Namespace)
		})
		if i < 0 {
			continue
		}
		o := objects[i]
		line := model.NewPlaces(built.Files).OfField(o.File, o.Ref(), "")
		content, _ := built.Files.Read(o.File) // an object's origin may be a folder
		for number, text := range strings.Split(string(content), "\n") {
			if number >= line && strings.HasPrefix(text, "---") {
				break
			}
			if number >= line && word != "" && strings.Contains(text, word) {
				line = number + 1
				break
			}
		}
		return f.With(ref.String()+" is in "+strings.TrimSuffix(fmt.Sprint(o.File, ":", line), ":0")).At(o.File, line)
	}
	return f
}
