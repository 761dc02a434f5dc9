package startup

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// An earlyRelease is a release in a helmfile. Many fleets install their network and their CRDs with one, before Flux.
type earlyRelease struct{ file, name string }

var (
	helmfilePath = regexp.MustCompile(`helmfile.*\.ya?ml(\.gotmpl)?$`)
	// releaseEntry finds the names without a parser, because a helmfile may be a template.
	releaseEntry = regexp.MustCompile(`(?m)^ {0,4}- name: *["']?([\w-]+)`)
)

func earlyReleases(files scan.Files) (releases []earlyRelease) {
	for _, file := range files.Paths() {
		if !strings.Contains(file, "helmfile") || !helmfilePath.MatchString(file) ||
			path.Base(path.Dir(file)) == "templates" {
			continue
		}
		content, _ := files.Read(file) // Flux does not need this file
		_, list, _ := strings.Cut("\n"+string(content), "\nreleases:")
		for _, match := range releaseEntry.FindAllStringSubmatch(list, -1) {
			releases = append(releases, earlyRelease{file, match[1]})
		}
	}
	return releases
}

// helmfileFor returns the helmfile that installs a CRD, if one does: it has a release that is named after the CRD's
// project, or after a HelmRelease that is known or likely to bring the CRD.
func (m *model) helmfileFor(need *Need, providers []*node) string {
	project := strings.ReplaceAll(projectOf(need.Ref.Namespace), "-", "")
	for _, release := range m.early {
		isProvider := func(step *node) bool { return step.actor.ref.Name == release.name }
		isNamedAfter := strings.Contains(strings.ReplaceAll(release.name, "-", ""), project) &&
			!addOn.MatchString(release.name)
		if isNamedAfter || !need.anywhere && slices.ContainsFunc(providers, isProvider) {
			return release.file
		}
	}
	return ""
}
