package behaviour

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// cloudRegistries match the host of each cloud's registries. They match too much rather than too little.
var cloudRegistries = map[string]*regexp.Regexp{
	"aws":   regexp.MustCompile(`[.-]ecr[.-]`),
	"azure": regexp.MustCompile(`\.azurecr\.`),
	"gcp":   regexp.MustCompile(`(gcr\.io|docker\.pkg\.dev|\.goog)$`),
}

// registryOf returns the host of an object that pulls from a registry with no Secret. It is empty for any other.
func registryOf(o scan.Object) string {
	address := cmp.Or(o.Field("spec.image"), strings.TrimPrefix(o.Field("spec.url"), "oci://"))
	if has(o, "spec.secretRef") || has(o, "spec.serviceAccountName") || scan.IsPlaceholder(address) {
		return ""
	}
	host, _, _ := strings.Cut(address, "/")
	return host
}

func withWrongProvider(c *cluster) (touched []Touched) {
	for _, o := range c.of("OCIRepository", "ImageRepository") {
		pattern, host := cloudRegistries[o.Field("spec.provider")], registryOf(o)
		if pattern != nil && host != "" && !pattern.MatchString(host) {
			touched = append(touched, Touched{Object: o, Cause: "spec.provider"})
		}
	}
	return touched
}

func relyingOnAutologin(c *cluster) (touched []Touched) {
	flags := map[string]string{
		"aws": "--aws-autologin-for-ecr", "azure": "--azure-autologin-for-acr", "gcp": "--gcp-autologin-for-gcr",
	}
	for _, o := range c.of("ImageRepository") {
		for cloud, flag := range flags {
			if !usesCloud(o) && c.Before(flux.ImageReflector).Bool(flag, false) && cloudRegistries[cloud].MatchString(registryOf(o)) {
				touched = append(touched, Touched{Object: o, Cause: "spec", Note: "provider: " + cloud})
			}
		}
	}
	return touched
}

func usesCloud(o scan.Object) bool { return cloudRegistries[o.Field("spec.provider")] != nil }

var removedTemplateValue = regexp.MustCompile(`\{\{[^}]*\.(Updated|Changed\.ImageResult)\b`)

func withRemovedTemplateValues(c *cluster) (touched []Touched) {
	const field = "spec.git.commit.messageTemplate"
	for _, o := range c.of("ImageUpdateAutomation") {
		if removedTemplateValue.MatchString(strings.ReplaceAll(o.Field(field), ".Values.Updated", "")) {
			touched = append(touched, Touched{Object: o, Cause: field})
		}
	}
	return touched
}

// withoutTokenPermission leaves out kustomize-controller and helm-controller, which are cluster administrators.
func withoutTokenPermission(c *cluster) (touched []Touched) {
	if slices.ContainsFunc(c.objects, grantsTokens) {
		return nil
	}
	for _, o := range c.of("GitRepository", "OCIRepository", "Bucket", "ImageRepository", "Provider") {
		kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind())
		before := c.Before(kind.Owner)
		signsIn := usesCloud(o) || slices.Contains([]string{"azureeventhub", "azuredevops", "googlepubsub"}, o.Field("spec.type"))
		asItself := has(o, "spec.serviceAccountName") || before["--default-service-account"] != ""
		if signsIn && asItself && !has(o, "spec.secretRef") && before.Gate(flux.ObjectIdentityGate, false) {
			// The Flux Operator writes the role itself.
			touched = append(touched, Touched{Object: o, Cause: "spec.serviceAccountName", Unsure: c.Tree.Flux.Instance != nil})
		}
	}
	return touched
}

// grantsTokens leaves out the role of an earlier Flux, and the roles that charts bring for their own programs.
func grantsTokens(o scan.Object) bool {
	if o.GetKind() != "ClusterRole" && o.GetKind() != "Role" {
		return false
	}
	labels := o.GetLabels()
	isReplaced := labels[manifestgen.PartOfLabelKey] == manifestgen.PartOfLabelValue &&
		flux.Older(labels[manifestgen.VersionLabelKey], "v2.10.0")
	role, err := kube.As[rbacv1.ClusterRole](o.Unstructured)
	return err == nil && !isReplaced && labels["helm.toolkit.fluxcd.io/name"] == "" &&
		slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Resources, "serviceaccounts/token")
		})
}
