package behaviour

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

func manifest(apiVersion, kind, name, body string) string {
	apiVersion = strings.Replace(apiVersion, "*", ".toolkit.fluxcd.io", 1)
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {namespace: flux-system, name: %s}\n%s\n", apiVersion, kind, name, body)
}

func fluxObject(apiVersion, kind, spec string) string {
	return manifest(apiVersion, kind, "it", "spec: {"+spec+"}")
}
func release(spec string) string         { return fluxObject("helm*/v2", "HelmRelease", spec) }
func imageRepository(spec string) string { return fluxObject("image*/v1", "ImageRepository", spec) }
func secret(keys string) string          { return manifest("v1", "Secret", "s", "stringData: {"+keys+"}") }

func controller(name, image, arg string) string {
	return manifest("apps/v1", "Deployment", name,
		"spec: {template: {spec: {containers: [{name: manager, image: '"+image+"', args: ['"+arg+"']}]}}}")
}

// A sample is a cluster.
type sample struct {
	// manifests are in the cluster's path, and live only in the cluster.
	manifests, live string
	// kustomization is the content of the path's kustomization.yaml after its resources.
	kustomization string
	// before is an argument that all controllers have before the upgrade.
	before string
	// chart is what the chart of the HelmRelease contains.
	chart scan.Rendering
}

func (s sample) effects(t *testing.T, from, to string) []Effect {
	t.Helper()
	files := (&gitrepo.Snapshot{}).With(gitrepo.Edits{
		"cluster/all.yaml":           []byte(manifest("v1", "ConfigMap", "any", "") + s.manifests),
		"cluster/kustomization.yaml": []byte("resources: [all.yaml]\n" + s.kustomization),
		"part/kustomization.yaml":    []byte("apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nnamespace: flux-system\n"),
	})
	root := model.PlainRoot(render.Layout{Path: "cluster", Namespace: "flux-system"}, "", "")
	tree, err := model.Load(t.Context(), files, root, model.Inputs{})
	if err != nil || tree.Root.Err != nil {
		t.Fatal(err, tree.Root.Err)
	}
	for _, o := range tree.Objects() {
		if r, isRelease := scan.AsRelease(o); isRelease {
			s.chart.Release = r
			tree.Releases = append(tree.Releases, s.chart)
		}
	}
	live, _ := ssautils.ReadObjects(strings.NewReader(s.live))
	before := func(name string) flux.Arguments {
		d := flux.Outline(name, "flux-system")
		d.Spec.Template.Spec.Containers[0].Args = []string{s.before}
		return flux.ArgumentsOf(d)
	}
	return Effects(Upgrade{Versions: Versions{from, to, true}, Tree: tree, Live: live, Before: before})
}

// samples has, by a part of each row's summary, a cluster that it touches and then some that it does not.
func samples() map[string][]sample {
	const (
		detect    = "--feature-gates=DetectDrift=true"
		identity  = "--feature-gates=ObjectLevelWorkloadIdentity=true"
		ecr       = "image: 1.dkr.ecr.region.cloud.test/app"
		renderers = "postRenderers: [{kustomize: {}}]"
		generator = "configMapGenerator: [{name: c, literals: [a=b]}]\n"
	)
	helm3 := controller(flux.Helm, "", "--feature-gates=UseHelm3Defaults=true")
	template := func(text string) string {
		return fluxObject("image*/v1", "ImageUpdateAutomation", "git: {commit: {messageTemplate: '"+text+"'}}")
	}
	skipped := func(more string) string {
		return manifest("v1", "ConfigMap", "c, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"+more+"}", "")
	}
	inventory := []sample{{manifests: skipped("")}, {manifests: skipped(", kustomize.toolkit.fluxcd.io/prune: disabled")}}
	at := func(old, current, kind string) []sample {
		return []sample{{manifests: fluxObject(old, kind, "")}, {manifests: fluxObject(current, kind, "")}}
	}
	gcr := fluxObject("notification*/v1", "Receiver", "type: gcr, secretRef: {name: s}")
	provider := func(more string) string {
		return fluxObject("notification*/v1beta3", "Provider", "secretRef: {name: s}"+more)
	}
	policy := manifest("networking.k8s.io/v1", "NetworkPolicy", "allow-webhooks", "")
	poster := controller("poster", "", "--events-addr=http://notification-controller.flux-system.svc/")
	bucket := fluxObject("source*/v1", "Bucket", "provider: aws, serviceAccountName: tenant")
	grant := manifest("rbac.authorization.k8s.io/v1", "Role", "tokens", "rules: [{resources: [serviceaccounts/token]}]")
	bind := func(account, kind, role string) string {
		return manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "tokens",
			"roleRef: {kind: "+kind+", name: "+role+"}\nsubjects: [{kind: ServiceAccount, name: "+account+"}]")
	}
	decrypting := fluxObject("kustomize*/v1", "Kustomization", "decryption: {provider: sops, serviceAccountName: tenant}")
	tenant := fluxObject("kustomize*/v1", "Kustomization", "postBuild: {substitute: {a: b}}")
	hooks := scan.Rendering{HasDeleteHooks: true}
	root := fluxObject("kustomize*/v1", "Kustomization", "prune: true, path: ./cluster, sourceRef: {kind: GitRepository, name: flux-system}")
	root = strings.Replace(root, "name: it", "name: flux-system", 1)
	return map[string][]sample{
		"DetectDrift": {
			{manifests: release(""), before: detect},
			{manifests: release("")},
			{manifests: release("driftDetection: {mode: warn}"), before: detect},
		},
		"components after generators": {
			{manifests: root, kustomization: generator + "components: [../part]"}, {manifests: root, kustomization: generator},
		},
		"does not match its registry": {
			{manifests: imageRepository("provider: azure, " + ecr)},
			{manifests: imageRepository("provider: aws, " + ecr)},
			{manifests: imageRepository("provider: azure, secretRef: {name: s}, " + ecr)},
		},
		"signs in to a cloud": {
			{live: imageRepository(ecr), before: "--aws-autologin-for-ecr"},
			{live: imageRepository(ecr)},
			{live: imageRepository("image: public.ecr.cloud.test/app"), before: "--aws-autologin-for-ecr"},
			{live: imageRepository("provider: aws, " + ecr), before: "--aws-autologin-for-ecr"},
		},
		"commit template": {
			{manifests: template("{{range .Updated.Images}}")}, {manifests: template("Updated {{.Changed.Objects}} in .Updated")},
		},
		"leave the inventory": inventory, "in the inventory again": inventory,
		"v1beta1 and v2beta1":    at("helm*/v2beta1", "helm*/v2beta2", "HelmRelease"),
		"v1beta2 and v2beta2":    at("source*/v1beta2", "source*/v1", "Bucket"),
		"image and notification": at("notification*/v1beta2", "notification*/v1beta3", "Alert"),
		"Helm 4": {
			{manifests: release("")}, {manifests: release("") + helm3}, {manifests: release("waitStrategy: {name: legacy}")},
		},
		"status of v2beta1": {
			{live: release("") + "status: {lastReleaseRevision: 1}"}, {live: release("") + "status: {lastReleaseRevision: 1, history: [{}]}"},
		},
		"crds folder": {{manifests: release(""), chart: scan.Rendering{BesideCRDs: []string{"ConfigMap/c"}}}, {manifests: release("")}},
		"patch the hooks": {
			{manifests: release(renderers), chart: hooks},
			{manifests: release(renderers)},
			{manifests: release(renderers + ", postRenderStrategy: nohooks"), chart: hooks},
			{manifests: release(renderers) + helm3, chart: hooks},
		},
		"type gcr": {{manifests: gcr + secret("token: t")}, {manifests: gcr + secret("token: t, email: e, audience: a")}},
		"allow-webhooks": {
			{manifests: policy + strings.Replace(poster, "namespace: flux-system", "namespace: other", 1)}, {manifests: policy + poster},
		},
		"serviceaccounts/token": {
			{manifests: bucket + grant + bind("vault", "Role", "tokens"), before: identity},
			{manifests: bucket},
			{manifests: bucket + grant + bind(flux.Source, "Role", "tokens"), before: identity},
			{manifests: bucket + bind(flux.Source, "ClusterRole", "edit"), before: identity},
			{manifests: decrypting + bind(flux.Kustomize, "ClusterRole", "cluster-admin"), before: identity},
		},
		"only with the gate": {
			{manifests: decrypting}, {manifests: decrypting + controller(flux.Kustomize, "", identity)}, {manifests: release("")},
		},
		"cannot be checked": {
			{live: tenant},
			{live: fluxObject("kustomize*/v1", "Kustomization", "")},
			{live: tenant, manifests: controller(flux.Kustomize, "", "--feature-gates=StrictPostBuildSubstitutions=false")},
			{manifests: strings.Replace(root, "prune: true", "postBuild: {substitute: {a: b}}, prune: true", 1)},
		},
		"TLS and proxy keys": {
			{manifests: provider("") + secret("caFile: c")},
			{manifests: provider("") + secret("token: t")},
			{manifests: provider(", certSecretRef: {name: s}") + secret("ca.crt: c")},
		},
		"values schema": {
			{manifests: release("") + controller(flux.Helm, "helm-controller:v1.7.3", ""), chart: scan.Rendering{ExternalSchemas: true}},
			{manifests: release("")},
		},
		"always on":       {{manifests: controller(flux.Source, "", identity)}, {manifests: controller(flux.Source, "", "")}},
		"vault-configmap": {{manifests: controller(flux.Kustomize, "", "--sops-vault-configmap=c")}, {}},
	}
}

func TestEachChangeTouchesOnlyWhatItShould(t *testing.T) {
	for _, row := range changes() {
		var clusters []sample
		for part, found := range samples() {
			if strings.Contains(row.summary, part) {
				clusters = found
			}
		}
		if len(clusters) < 2 {
			t.Errorf("%q needs a cluster that it touches, and one that it does not", row.summary)
			continue
		}
		statusOf := func(s sample, from, to string) finding.Status {
			if row.lost {
				from, to = to, from
			}
			effects := s.effects(t, from, to)
			if i := slices.IndexFunc(effects, func(e Effect) bool { return e.Summary == row.summary }); i >= 0 {
				return effects[i].Status
			}
			return ""
		}
		from := cmp.Or(row.after, "v2.0.0")
		if got := statusOf(clusters[0], from, row.since); got != row.status {
			t.Errorf("%q: got the status %q, want %q", row.summary, got, row.status)
		}
		if statusOf(clusters[0], row.since, "v2.11.0") != "" {
			t.Errorf("%q is listed for a cluster that has it already", row.summary)
		}
		for i, untouched := range clusters[1:] {
			if statusOf(untouched, from, row.since) != "" {
				t.Errorf("%q touches cluster %d", row.summary, i+1)
			}
		}
	}
}

func TestAChangeThatIsTakenBackOnTheWayIsNotListed(t *testing.T) {
	if effects := samples()["leave the inventory"][0].effects(t, "v2.6.4", "v2.8.8"); effects != nil {
		t.Errorf("got %v", effects)
	}
}

func TestASuspendedObjectStopsNoUpgrade(t *testing.T) {
	suspended := sample{manifests: imageRepository("provider: aws, image: registry.test/app, suspend: true")}
	if effects := suspended.effects(t, "v2.5.1", "v2.6.4"); len(effects) != 1 || effects[0].Status != finding.Warn {
		t.Errorf("got %v", effects)
	}
}
