package preflight

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

func TestObjectsAreJudgedAsFluxAppliesThem(t *testing.T) {
	file := func(apiVersion, kind, name, body string) func(*world) {
		return commit(files{path + "/a.yaml": fixture.Manifest(apiVersion, kind, name, body)})
	}
	text := func(mebibytes int) string { return "{a: " + strings.Repeat("x", mebibytes<<20) + "}" }
	const sealed = "sops: {mac: x, age: [{recipient: age1x}]}"
	const undecrypted = "default/s, annotations: {kustomize.toolkit.fluxcd.io/decrypt: disabled}"
	table(t, install, map[string]row{
		"a misplaced field": {
			change: file("v1", "Pod", "default/a", "spec: {containers: [{name: c, limits: {cpu: 1}}]}"),
			want:   "warn build.schema spec.containers[0].limits",
		},
		"known fields that are empty, and a status": {
			change: file("v1", "Pod", "default/a", "spec: {hostPID: false, volumes: []}\nstatus: {phase: Running}"),
		},
		"an object over the request limit": {
			change: both(file("example.com/v1", "Widget", "default/a", "spec: "+text(3)), func(w *world) {
				w.Rejections["Widget/default/a"] = apierrors.NewRequestEntityTooLargeError("limit is 3145728")
			}),
			want: "fail build.schema 3 MiB",
		},
		"an object under it": {change: file("example.com/v1", "Widget", "default/a", "spec: "+text(1))},
		"a Secret with too much data": {
			change: file("v1", "Secret", "default/a", "stringData: "+text(2)), want: "fail build.schema 1 MiB",
		},
		"a Secret at the limit":     {change: file("v1", "Secret", "default/a", "stringData: "+text(1))},
		"a Secret not to decrypt":   {change: file("v1", "Secret", undecrypted, sealed)},
		"another operator's Secret": {change: file("example.com/v1", "Secret", "default/s", sealed)},
		"an object for another key, not to decrypt": {
			config: "sops: {}",
			change: both(
				file("example.com/v1", "SopsSecret", undecrypted, sealed),
				apply(fixture.Secret("sops-age", "a.agekey", "none")),
			),
		},
	})
}

func TestRemoteBasesUnderLockdown(t *testing.T) {
	lists := func(url string) func(*world) {
		return commit(files{path + "/base/kustomization.yaml": fmt.Sprintf("resources: [%q]", url)})
	}
	const lockdown, base = "lockdown: true", "https://example.com/acme/base//deploy?ref=v1"
	table(t, install, map[string]row{
		"a Git base":       {config: lockdown, change: lists(base), want: "fail build.root acme/base"},
		"one over SSH":     {config: lockdown, change: lists("git@example.com:a/b"), want: "fail build.root lockdown"},
		"with no lockdown": {change: lists(base), want: "unknown build.root acme/base"},
		"one on GitHub": {
			config: lockdown, change: lists("https://github.com/a/b/deploy?ref=v1"), want: "fail build.root lockdown",
		},
		"a file over HTTP, which Flux still downloads": {
			config: lockdown, change: lists("https://github.com/a/b/raw/main/all.yaml"), want: "unknown build.root",
		},
		"in a child": {
			config: lockdown, want: "warn build.child lockdown",
			change: commit(files{
				path + "/a.yaml":          fixture.Child("a", "apps", "serviceAccountName: a"),
				"apps/kustomization.yaml": fmt.Sprintf("resources: [%q]", base),
			}),
		},
		"the starter": {config: lockdown, change: func(w *world) {
			starter := render.Starter{Layout: w.Plan().Layout}
			w.State.Repo.Head.Value = w.State.Repo.Head.Value.With(starter.OwnFiles()).With(starter.SharedFiles())
		}},
	})
}

func TestStaticVolumes(t *testing.T) {
	volume := func(size, more string) func(*world) {
		spec := "spec: {accessModes: [ReadWriteOnce], capacity: {storage: " + size + "}, " + more + "}"
		return apply(fixture.Manifest("v1", "PersistentVolume", "disk", spec))
	}
	const manual, class = "storage: {size: 1Gi, class: manual}", "storageClassName: manual"
	const refused = "fail capacity.storage PersistentVolume"
	table(t, install, map[string]row{
		"one of the class":     {config: manual, change: volume("1Gi", class)},
		"one with no class":    {config: "storage: {size: 1Gi}", change: volume("1Gi", "")},
		"one of another class": {config: manual, change: volume("1Gi", "storageClassName: nfs"), want: refused},
		"a small one":          {config: manual, change: volume("500Mi", class), want: refused},
		"one that is taken":    {config: manual, change: volume("1Gi", class+", claimRef: {name: db}"), want: refused},
		"one that is reserved": {
			config: manual, change: volume("1Gi", "claimRef: {namespace: flux-system, name: fluxstrap-artifacts}"),
		},
	})
}

func TestAdmissionThatCannotBeTriedDirectly(t *testing.T) {
	const deployment = "Deployment/%s/source-controller"
	down := apierrors.NewInternalError(errors.New(`failed calling webhook "gate": no endpoints available`))
	webhook := func(answer error, fields string) func(*world) {
		return func(w *world) {
			w.Rejections[fmt.Sprintf(deployment, "flux-system")] = apierrors.NewNotFound(schema.GroupResource{}, "ns")
			w.Rejections[fmt.Sprintf(deployment, "default")] = answer
			w.Apply(fixture.Manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "gate",
				"webhooks: [{name: gate, "+fields+"}]"))
		}
	}
	const everywhere, untried = "namespaceSelector: {}", "unknown cluster.admission"
	table(t, install, map[string]row{
		"a dead webhook":      {change: webhook(down, everywhere), want: "fail cluster.admission no endpoints"},
		"for other places":    {change: webhook(down, "namespaceSelector: {matchLabels: {a: b}}"), want: untried},
		"with a condition":    {change: webhook(down, everywhere+", matchConditions: [{name: a}]"), want: untried},
		"a policy on default": {change: webhook(errors.New("admission webhook says no"), everywhere), want: untried},
		"a user who may not create pods": {installed: minimal, want: untried, change: func(w *world) {
			w.Delete(fmt.Sprintf(deployment, "flux-system"))
			w.Rejections["Pod/flux-system/source-controller"] = apierrors.NewForbidden(
				schema.GroupResource{}, "x", errors.New("user cannot create pods"))
		}},
	})
}

func TestAlertsThatMissANamespace(t *testing.T) {
	const alerts = "profile: standard\nalerts: {type: slack, addressVariable: CHAT}"
	release := func(namespace string) func(*world) {
		return func(w *world) {
			w.Env["CHAT"] = "https://chat.example.com"
			web := strings.Replace(fixture.HelmRelease("web"), "flux-system", namespace, 1)
			web = strings.Replace(web, "interval: 1h", "interval: 1h, serviceAccountName: web", 1)
			w.Commit(files{path + "/web.yaml": web})
		}
	}
	ownAlert := fixture.Manifest("notification.toolkit.fluxcd.io/v1beta3", "Alert", "shop/chat",
		"spec: {providerRef: {name: chat}, eventSources: [{kind: HelmRelease, name: '*'}]}")
	const locked = alerts + "\nlockdown: true"
	table(t, install, map[string]row{
		"a release in Flux's namespace": {config: alerts, change: release("flux-system")},
		"one in another":                {config: alerts, change: release("shop")},
		"under lockdown":                {config: locked, change: release("shop"), want: "warn notify.coverage shop"},
		"which has its own Alert": {
			config: locked, change: both(release("shop"), commit(files{path + "/alert.yaml": ownAlert})),
		},
	})
}
