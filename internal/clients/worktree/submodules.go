package worktree

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// submodules has the commit of each folder that belongs to another repository. It is zero if Git does not track it.
type submodules map[string]plumbing.Hash

func (s submodules) paths() []string { return slices.Sorted(maps.Keys(s)) }

// open returns the commit of a submodule as the content of a file, so that a change of it shows as for a file.
func (s submodules) open(name string) (io.ReadCloser, bool) {
	commit, isSubmodule := s[name]
	if !isSubmodule {
		return nil, false
	}
	return io.NopCloser(strings.NewReader(commit.String())), true
}
