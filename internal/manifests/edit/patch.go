package edit

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Patch returns the change of a file as a part of a patch that `git apply` takes.
func Patch(file string, before, after []byte) string {
	from, to := quoted("a/"+file), quoted("b/"+file)
	hunks := udiff.Unified(from, to, string(before), string(after))
	if hunks == "" {
		return ""
	}
	return fmt.Sprintf("diff --git %s %s\n%s", from, to, hunks)
}

// quoted writes a path as Git does if it has a space, a control character or a byte outside ASCII.
func quoted(path string) string {
	var escaped strings.Builder
	for _, b := range []byte(path) {
		if b <= ' ' || b > '~' || b == '"' || b == '\\' {
			fmt.Fprintf(&escaped, `\%03o`, b)
		} else {
			escaped.WriteByte(b)
		}
	}
	if escaped.Len() == len(path) {
		return path
	}
	return `"` + escaped.String() + `"`
}
