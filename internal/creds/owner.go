package creds

import (
	"fmt"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// Owner says whose a deploy key is. Its title carries this: the flux CLI's titles
// are the same for two clusters on one path, and so prove nothing.
type Owner struct{ Namespace, Secret, ClusterID string }

const titlePrefix = "fluxstrap "

func (o Owner) suffix() string {
	return fmt.Sprintf(" (Secret %s/%s, cluster %s)", o.Namespace, o.Secret, o.ClusterID)
}

// Title names a key for a cluster that follows a path.
func (o Owner) Title(path string) string { return titleFor(path) + o.suffix() }

func titleFor(path string) string { return fmt.Sprintf("%s%.100s", titlePrefix, render.Dotted(path)) }

// Owns reports whether the key was made for this cluster's Secret.
func (o Owner) Owns(key forge.Key) bool {
	return o.ClusterID != "" && strings.HasPrefix(key.Title, titlePrefix) && strings.HasSuffix(key.Title, o.suffix())
}

// Serves reports whether a key's title, ours or the flux CLI's, says that its cluster follows the path.
func Serves(key forge.Key, path string) bool {
	return strings.HasPrefix(key.Title, titleFor(path)+" (") || strings.HasSuffix(key.Title, "-"+render.Dotted(path)) ||
		path == "." && strings.HasPrefix(key.Title, "flux-system-") && !strings.Contains(key.Title, "-./")
}
