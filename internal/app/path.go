package app

import (
	"context"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

var notInFolderName = regexp.MustCompile(`^.*[/:@]|[^A-Za-z0-9._-]`)

// choosePath sets the path of a first install, which without one would apply the whole repository.
func (a *App) choosePath(ctx context.Context, s *state.State) (err error) {
	head, repo := s.Repo.Head, s.Target.Repo
	if s.Target.Path != "" || head.Err != nil || s.Cluster.Err != nil {
		return nil
	}
	suggestion, answer := "clusters/"+notInFolderName.ReplaceAllString(s.Cluster.Context, ""), "."
	isManifest := func(file string) bool {
		if extension := path.Ext(file); extension != ".yaml" && extension != ".yml" {
			return false
		}
		objects, err := render.Objects(head.Value, file)
		return len(objects) > 0 || errors.Is(err, flux.ErrLimit)
	}
	var existing string
	if folders := clusterFolders(head.Value.Paths(), s.Install.Namespace); folders != nil {
		existing = "Cluster folders in the repository: " + strings.Join(folders, ", ")
	}
	switch {
	case head.Value.Has(render.Layout{Path: ".", Namespace: s.Install.Namespace}.File(render.SyncFile)):
	case a.Out.Interactive() && !a.Config.Yes:
		answer, err = a.Out.Ask(ctx, "Which folder of "+repo.String()+" should this cluster apply?", suggestion, existing)
		if err != nil {
			return err
		}
	case slices.ContainsFunc(head.Value.Paths(), isManifest):
		return config.Errorf("without a path, the cluster would apply every manifest in %s. "+
			"Add --path %s, or --path . to apply everything. %s", repo, suggestion, existing)
	}
	s.Target.Path, err = config.CleanPath(answer)
	if err != nil {
		return config.Errorf("%w", err)
	}
	a.Config.Path = s.Target.Path // a second plan must not ask again
	return nil
}

// clusterFolders describes the folders of the repository that have Flux, or that are directly under clusters/.
func clusterFolders(files []string, namespace string) []string {
	const most = 20
	hasFlux := map[string]bool{}
	for _, file := range files {
		folder, isSync := strings.CutSuffix(file, "/"+path.Join(namespace, render.SyncFile))
		if isSync {
			hasFlux[folder] = true
		}
	}
	withFlux := slices.Collect(maps.Keys(hasFlux))
	for _, file := range files {
		parts := strings.SplitN(file, "/", 3)
		belongs := func(folder string) bool { return strings.HasPrefix(file, folder+"/") }
		if len(parts) == 3 && parts[0] == "clusters" && !slices.ContainsFunc(withFlux, belongs) {
			hasFlux["clusters/"+parts[1]] = false
		}
	}
	var lines []string
	for _, folder := range slices.Sorted(maps.Keys(hasFlux)) {
		if hasFlux[folder] {
			folder += " (has Flux)"
		}
		lines = append(lines, folder)
	}
	if len(lines) > most {
		return append(lines[:most], "and others")
	}
	return lines
}
