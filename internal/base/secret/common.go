package secret

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

var smallNumber = regexp.MustCompile(`^\d{1,3}$`)

// isCommon reports whether a value is so ordinary that masking it would protect nothing, and would ruin messages.
func isCommon(value string) bool {
	switch strings.ToLower(value) {
	case "true", "false", "yes", "no", "on", "off", "null", "none", "enabled", "disabled", "auto",
		"an", "and", "are", "as", "at", "be", "by", "for", "from", "has", "in", "is", "it", "not", "of", "or",
		"the", "to", "with", "all", "new", "one", "run", "set", "fix",
		"pass", "warn", "warning", "fail", "failed", "error", "unknown", "ready", "done", "info", "debug",
		"default", "system", "kube-system", "flux-system", "fluxsystem", "flux", "fluxcd", "fluxstrap", "toolkit",
		"kubernetes", "cluster", "clusters", "cluster.local", "local", "namespace", "secret", "configmap", "service",
		"deployment", "certificate", "kustomization", "kustomize", "helm", "helmrelease", "source", "controller",
		"git", "github", "gitlab", "repository", "branch", "main", "master", "latest", "v1", "v2",
		"http", "https", "ssh", "com", "org", "net", "io", "yaml", "json":
		return true
	}
	return utf8.RuneCountInString(value) <= 1 || smallNumber.MatchString(value)
}
