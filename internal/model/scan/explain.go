package scan

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// explain names the file at fault. kustomize stops at the first file that it
// cannot use, but buries that under a line for each folder above it.
func (e *export) explain(dir string, err error) error {
	if notManifest, ok := errors.AsType[*NotManifestError](err); ok {
		return notManifest
	}
	if inFile, ok := errors.AsType[*FileError](err); ok {
		return inFile
	}
	if e.escaped {
		return fmt.Errorf("build %s: %s or a kustomization above it lists a path outside the repository", dir,
			e.artifact.origin(e.entered))
	}
	if why := e.artifact.whyAbsent(e.last); e.last != "" && why != "" && e.generated[e.last] == nil {
		if folder, _, inline := strings.Cut(e.last, ": "); inline {
			// kustomize takes inline YAML that does not parse for a file's name.
			return fmt.Errorf("build %s: a kustomization in %s holds inline YAML that is not a Kubernetes object", dir,
				path.Dir(folder))
		}
		if listed := e.listedBy[e.last]; listed.file != "" {
			line := LineOf(e.content(listed.file), listed.entry)
			return &FileError{e.artifact.origin(listed.file), line, errors.New(e.last + " " + why + e.alsoAbsent(listed.file))}
		}
		return fmt.Errorf("build %s: %s %s", dir, e.last, why)
	}
	if e.resources[e.last] && e.artifact.hasFile(e.last) {
		if err := e.checkManifest(e.last); err != nil {
			return err
		}
	}
	if e.artifact.hasFile(e.last) && (e.last == e.entered || e.listedBy[e.last].file != "") {
		if err := e.syntaxError(e.last); err != nil {
			return err
		}
	}
	if e.invalid != nil {
		return e.invalid
	}
	return fmt.Errorf("build %s: %w", dir, e.presentable(err))
}

// alsoAbsent names the other missing paths that a kustomization lists, because kustomize stops at the first.
func (e *export) alsoAbsent(file string) string {
	var absent []string
	for _, name := range slices.Sorted(maps.Keys(e.listedBy)) {
		if name != e.last && e.listedBy[name].file == file && e.artifact.whyAbsent(name) != "" {
			absent = append(absent, name)
		}
	}
	if len(absent) == 0 {
		return ""
	}
	return " (also missing: " + strings.Join(absent, ", ") + ")"
}

// whyAbsent explains a path that is not in the artifact.
func (a *artifact) whyAbsent(name string) string {
	if a.tracks(name) || len(a.below(name)) > 0 {
		return "is left out of the artifact by .sourceignore, or by the source's ignore or sparseCheckout"
	}
	for _, dir := range a.files.Submodules() {
		if within(name, dir) {
			return "is in the submodule " + dir + ", and the source does not set recurseSubmodules"
		}
	}
	return "does not exist"
}

func (e *export) checkManifest(name string) error {
	if _, err := parse(e.content(name)); err != nil {
		return e.manifestError(name, e.presentable(err))
	}
	return nil
}

// These match the wording of kustomize 5.8 and its YAML parsers.
var (
	// detour is the account of having tried a folder as a file, or a file as a folder.
	detour = regexp.MustCompile(`accumulating resources: accumulation err='(accumulating resources from '[^']*': read [^']*': )?|': must build at directory.*`)
	// quoted is input between backticks: a plugin's configuration, or a value.
	quoted = regexp.MustCompile("(?s):? `\n.*\n`| `[^`]*`")
	// conflict has two whole objects as JSON. The group is their kind.
	conflict = regexp.MustCompile(`(?s)ID conflict: \[\{.*"kind":"(\w+)","metadata":.*`)
	// quotation is where input follows to the end. The group is worth keeping.
	quotation = regexp.MustCompile(`(?s)(?:(invalid map key|unknown anchor|literal sources|env source files: \[[^\]]*\])|` +
		`[:,]?\s*(?:node contents|(?:from )?\[?patch: "|map\[|in object |\[?apiVersion: )).*`)
)

// presentable rewords an error without the scratch folder, and without quoted
// input, which may be a Secret's. So it cannot wrap the original.
func (e *export) presentable(err error) error {
	text := quoted.ReplaceAllString(detour.ReplaceAllString(err.Error(), ""), "")
	text = conflict.ReplaceAllString(text, "two objects of kind $1 with the same name")
	text = strings.NewReplacer(e.root+string(filepath.Separator), "", e.root, ".").Replace(text)
	return errors.New(strings.Join(strings.Fields(quotation.ReplaceAllString(text, "$1")), " "))
}

func recoverTo(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("kustomize panicked: %v", cause)
	}
}
