package behaviour

import (
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// The versions of the changes that depend on what a chart contains.
const (
	sinceOnlyCRDs     = "v2.8.8"
	sinceHooksPatched = "v2.9.0"
	sinceLocalSchemas = "v2.10.0"
)

// changes is the table, by version. Two more are rules of their own, because they also apply outside an upgrade:
// an option that a controller lacks, and a variable that nothing sets.
func changes() []change {
	helm3 := addGate(flux.Helm3Gate+"=true", flux.Helm)
	const convert = "fluxstrap install converts the files in its commit; for a pull request, run flux migrate -f ."
	return []change{{
		since: "v2.2.0", status: finding.Warn, touches: withoutDriftDetection,
		summary: "the gates DetectDrift and CorrectDrift do nothing, so drift in these releases is no longer found",
		fix:     "to keep it, add the field that is shown to each HelmRelease in the same pull request, or after the upgrade",
	}, {
		since: "v2.2.0", status: finding.Warn, touches: componentsBesideGenerators,
		summary: "kustomize applies components after generators, so a component can now change what a generator makes",
		fix:     "compare the output of kustomize 5.0 and 5.3 for these files",
	}, {
		since: "v2.6.0", status: finding.Fail, touches: withWrongProvider,
		summary: "an object fails if its spec.provider does not match its registry",
		fix:     "remove spec.provider, which had no effect for these",
	}, {
		since: "v2.7.0", status: finding.Fail, touches: relyingOnAutologin,
		summary: "image-reflector-controller signs in to a cloud's registry only if spec.provider says so",
		fix:     "add the field that is shown, which the installed Flux also accepts",
	}, {
		since: "v2.7.0", status: finding.Fail, touches: withRemovedTemplateValues,
		summary: "a commit template cannot use .Updated or .Changed.ImageResult",
		fix:     "use .Changed.FileChanges or .Changed.Objects",
	}, {
		since: "v2.7.0", until: "v2.8.7", status: finding.Warn, touches: skippedObjects,
		summary: "objects that kustomize-controller skips leave the inventory, so it no longer prunes them",
		fix:     "delete such an object yourself when you remove it from Git, or upgrade to 2.8.7 or later",
	}, {
		since: "v2.7.0", status: finding.Warn, touches: lastServedBy(6), fix: convert,
		summary: "the API versions v1beta1 and v2beta1 are gone",
	}, {
		since: "v2.8.0", status: finding.Warn, touches: lastServedBy(7), fix: convert,
		summary: "the API versions v1beta2 and v2beta2 of sources, Kustomizations and HelmReleases are gone",
	}, {
		since: "v2.8.0", status: finding.Warn, touches: withHelm4Defaults,
		summary: "Helm 4 waits until every object of a release is ready, and installs new releases with server-side apply",
		fix:     "to keep the old behaviour, set spec.waitStrategy.name to legacy, or " + helm3,
	}, {
		since: "v2.8.0", status: finding.Warn, touches: withoutHistory,
		summary: "the status of v2beta1 is not read, so helm-controller runs one `helm upgrade` for each of these",
		fix:     "nothing is uninstalled, but upgrade hooks run; suspend a HelmRelease to choose the time yourself",
	}, {
		since: "v2.8.7", after: "v2.7.0", status: finding.Warn, touches: skippedObjects,
		summary: "objects that kustomize-controller skips are in the inventory again, so it can prune them",
		fix:     "to keep one after it leaves Git, add the annotation kustomize.toolkit.fluxcd.io/prune: disabled",
	}, {
		since: sinceOnlyCRDs, status: finding.Warn, touches: withObjectsBesideCRDs,
		summary: "helm-controller applies only the CRDs in a chart's crds folder",
		fix:     "the other objects stay in the cluster, but a new cluster lacks them; add them to the repository",
	}, {
		since: "v2.9.0", status: finding.Warn, touches: lastServedBy(8), fix: convert,
		summary: "the API version v1beta2 of the image and notification kinds is gone",
	}, {
		since: "v2.9.0", status: finding.Warn, touches: withUnseenVariables,
		summary: "a variable that nothing sets fails the build, and the files of these Kustomizations cannot be checked",
		fix: "run fluxstrap check --version on their repositories; or, to keep the old behaviour, " +
			addGate(flux.StrictGate+"=false", flux.Kustomize),
	}, {
		since: sinceHooksPatched, status: finding.Warn, touches: withPatchedHooks,
		summary: "post-renderers also patch the hooks of a chart",
		fix:     "to keep the old behaviour, set spec.postRenderStrategy to nohooks, or " + helm3,
	}, {
		since: "v2.9.0", status: finding.Fail, touches: gcrReceivers,
		summary: "a Receiver of type gcr rejects every request unless its Secret has the keys email and audience",
		fix:     "add both keys, with the values of the Pub/Sub subscription",
	}, {
		since: "v2.9.4", status: finding.Warn, touches: blockedByWebhookPolicy,
		summary: "the NetworkPolicy allow-webhooks lets other namespaces reach only port 9292 of notification-controller",
		fix:     "add a NetworkPolicy of your own for that traffic",
	}, {
		since: "v2.10.0", status: finding.Fail, touches: withoutTokenPermission,
		summary: "the controllers' role cannot create serviceaccounts/token, which these objects need to sign in",
		fix:     "add a ClusterRole with that permission to the repository, and bind it to the controllers' ServiceAccounts",
	}, {
		since: "v2.10.0", status: finding.Warn, touches: withIgnoredSecretKeys,
		summary: "a Provider ignores TLS and proxy keys in its Secret, and the token of an Azure Event Hub",
		fix:     "use spec.certSecretRef and spec.proxySecretRef; for an Event Hub, use a connection string or an identity",
	}, {
		since: sinceLocalSchemas, status: finding.Fail, touches: withExternalSchemas,
		summary: "helm-controller 1.7.3 rejects a chart whose values schema refers to a URL or a file",
		fix:     "choose another version of the chart, or set disableSchemaValidation in spec.install and spec.upgrade",
	}, {
		since: "v2.10.0", status: finding.Pass, touches: withOption(flux.GateFlag(flux.ObjectIdentityGate)),
		summary: "object identity is always on, so you can remove the gate " + flux.ObjectIdentityGate,
	}, {
		since: "v2.10.0", lost: true, status: finding.Fail, touches: withoutIdentityGate,
		summary: "an object can sign in as its own ServiceAccount only with the gate " + flux.ObjectIdentityGate,
		fix:     addGate(flux.ObjectIdentityGate+"=true", "NAME"),
	}, {
		since: "v2.10.0", status: finding.Pass, touches: withOption("--sops-vault-configmap"),
		summary: "annotations of the ServiceAccount replace --sops-vault-configmap, which still works",
	}}
}

// addGate says when to add it, because a controller exits on a gate of a later release.
func addGate(gate, controller string) string {
	return "add --feature-gates=" + gate + " in the commit that changes the version, as with controllers." +
		controller + ".args in the config"
}

func withOption(option string) func(*cluster) []Touched {
	return func(c *cluster) []Touched { return c.controllersWith(option) }
}

// lastServedBy finds files that an upgrade would have to convert. After a conversion, the new CRDs judge them.
func lastServedBy(minor uint) func(*cluster) []Touched {
	return func(c *cluster) (touched []Touched) {
		for _, o := range c.objects {
			if last, isRemoved := flux.LastServedBy(o.GetAPIVersion()); c.Unconverted && isRemoved && last == minor {
				touched = append(touched, Touched{Object: o, Cause: "apiVersion"})
			}
		}
		return touched
	}
}
