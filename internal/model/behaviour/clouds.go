package behaviour

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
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
		host := registryOf(o)
		if usesCloud(o) || strings.HasPrefix(host, "public.") {
			continue
		}
		for cloud, flag := range flags {
			if c.Before(flux.ImageReflector).Bool(flag, false) && cloudRegistries[cloud].MatchString(host) {
				// Google's hosts have many public images, which need no login.
				touched = append(touched, Touched{Object: o, Cause: "spec", Note: "provider: " + cloud, Unsure: cloud == "gcp"})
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
