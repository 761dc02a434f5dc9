package creds

import (
	"fmt"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// Owner identifies the Secret and the cluster that a deploy key or a deploy token belongs to. It is part of the title.
// The flux CLI's titles do not identify a cluster: they are the same for two clusters on one path.
type Owner struct{ Namespace, Secret, ClusterID string }

const titlePrefix = "fluxstrap "

func (o Owner) suffix() string {
	return fmt.Sprintf(" (Secret %s/%s, cluster %s)", o.Namespace, o.Secret, o.ClusterID)
}

// Title returns the title of a new key or deploy token, for a cluster that syncs from the path.
func (o Owner) Title(path string) string { return titleFor(path) + o.suffix() }

func titleFor(path string) string { return fmt.Sprintf("%s%.100s", titlePrefix, render.Dotted(path)) }

// Owns reports whether the key or deploy token with this title was created for this cluster's Secret.
func (o Owner) Owns(title string) bool {
	return o.ClusterID != "" && strings.HasPrefix(title, titlePrefix) && strings.HasSuffix(title, o.suffix())
}

// namedByFluxCLI reports whether a title has the flux CLI's form for this Secret: NAMESPACE-BRANCH-SECRET[-PATH].
func (o Owner) namedByFluxCLI(title string) bool {
	rest, ok := strings.CutPrefix(title, o.Namespace+"-")
	return ok && (strings.HasSuffix(rest, "-"+o.Secret) || strings.Contains(rest, "-"+o.Secret+"-."))
}

// Serves reports whether a title, fluxstrap's or the flux CLI's, says that its cluster syncs from the path.
func Serves(title, path string) bool {
	return strings.HasPrefix(title, titleFor(path)+" (") || strings.HasSuffix(title, "-"+render.Dotted(path)) ||
		path == "." && strings.HasPrefix(title, "flux-system-") && !strings.Contains(title, "-./")
}
