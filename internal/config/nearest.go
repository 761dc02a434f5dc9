package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// DidYouMean returns the end of a message about a mistyped word, or nothing if no name is close to it.
func DidYouMean(word string, names []string) string {
	if name := Nearest(word, names); name != "" {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	return ""
}

// Nearest returns the name that a mistyped word most likely meant. It is empty unless the word is a near miss:
// at most one wrong letter in four, two letters swapped, or the start of the name.
func Nearest(word string, names []string) string {
	typed := fold(word)
	distance := func(name string) int { return levenshtein.Distance(typed, fold(name), nil) }
	near := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		typo := distance(name) <= min(len(typed)/4, 3)
		swap := distance(name) == 2 && sameLetters(typed, fold(name))
		start := len(typed) >= 4 && strings.HasPrefix(fold(name), typed)
		return !typo && !swap && !start
	})
	if len(near) == 0 {
		return ""
	}
	return slices.MinFunc(near, func(a, b string) int { return distance(a) - distance(b) })
}

func sameLetters(a, b string) bool {
	sorted := func(text string) []rune { return slices.Sorted(slices.Values([]rune(text))) }
	return slices.Equal(sorted(a), sorted(b))
}

// fold makes sshHostname, ssh-hostname and SSH_HOSTNAME alike.
func fold(name string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
}
