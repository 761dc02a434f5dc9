package config

import (
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// nearest returns the name that a mistyped word most likely meant.
func nearest(word string, names []string) string {
	return slices.MinFunc(names, func(a, b string) int {
		return levenshtein.Distance(fold(word), fold(a), nil) - levenshtein.Distance(fold(word), fold(b), nil)
	})
}

// fold makes sshHostname, ssh-hostname and SSH_HOSTNAME alike.
func fold(name string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
}
