package preflight

import (
	"cmp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
)

// Target is one cluster to check.
type Target struct {
	// Name is the cluster's name in the config, or else its path.
	Name   string
	Root   model.Root
	Config *config.Config
	// Before is the root in the base commit; nil if that does not describe the cluster.
	Before *model.Root
	// Named is true for a path that the command line names, and Removed for a cluster that only the base describes.
	Named, Removed bool
}

// Targets returns the clusters of a config, and then the others that the files describe now or described before.
// With --path or --cluster-name, it returns only those named. Branch is the one to assume.
func Targets(cfg *config.Config, now, before []model.Root, branch string) (targets []Target) {
	configured := cfg.Clusters()
	named := cfg.Path != "" && !cfg.InFile("path")
	for _, c := range configured {
		t := Target{Name: c.Name, Root: assumedRoot(c.Config, branch), Config: c.Config, Named: named}
		if i := slices.IndexFunc(now, func(r model.Root) bool { return r.Path() == c.Path }); i >= 0 {
			t.Root = now[i]
		}
		targets = append(targets, t)
	}
	all := !named && len(cfg.ClusterNames) == 0
	// The other clusters have the options of the run, and none of the features of a config that lists its own.
	others := &config.Config{Run: cfg.Run, Checks: cfg.Checks}
	if !slices.ContainsFunc(configured, func(c config.Cluster) bool { return c.File == cfg.File }) {
		others = cfg
	}
	for _, root := range now {
		if all && !slices.ContainsFunc(targets, func(t Target) bool { return t.Root.Path() == root.Path() }) {
			targets = append(targets, Target{Name: root.Path(), Root: root, Config: others})
		}
	}
	for _, root := range before {
		same := func(t Target) bool { return t.Root.Path() == root.Path() }
		if !slices.ContainsFunc(targets, same) {
			same = func(t Target) bool { // its path has changed
				return t.Before == nil && (t.Root.File == root.File || slices.Contains(t.Root.OtherFiles, root.File))
			}
		}
		for i := range targets {
			if same(targets[i]) {
				targets[i].Before = &root
			}
			if same(targets[i]) && targets[i].Root.File == "" { // the cluster still runs the root that it had
				targets[i].Root = root
			}
		}
		if all && !slices.ContainsFunc(targets, func(t Target) bool { return t.Before == &root }) {
			targets = append(targets, Target{Name: root.Path(), Root: root, Config: others, Before: &root, Removed: true})
		}
	}
	return targets
}

// assumedRoot returns the root of a cluster that the files do not describe yet.
func assumedRoot(cfg *config.Config, branch string) model.Root {
	layout := render.Layout{Path: cmp.Or(cfg.Path, "."), Namespace: cmp.Or(cfg.Namespace, "flux-system")}
	var url string
	if !cfg.Source.IsZero() {
		url = cfg.Source.HTTPS()
	}
	root := model.PlainRoot(layout, url, cmp.Or(cfg.Branch, branch))
	root.Version = cmp.Or(cfg.Version, flux.DefaultVersion)
	return root
}

// askedVersion returns the version of the options, if that is newer than the one in the cluster's files.
// With no network, the latest release is the newest that fluxstrap knows.
func (t Target) askedVersion() string {
	asked := t.Config.Version
	if asked == flux.Latest {
		asked = flux.NewestKnown()
	}
	// A config that says "latest" asks for no certain version, and install does not set that of a FluxInstance.
	isIgnored := t.Config.InFile("version") && (t.Root.Instance != nil || t.Config.Version == flux.Latest)
	if isIgnored || t.Root.File == "" || !flux.Older(t.Root.Version, asked) {
		return ""
	}
	return asked
}

// skipped explains a cluster whose folder is missing for a reason that is no fault, and is nil for any other.
func (t Target) skipped(files model.Files) *finding.Finding {
	root, folder := t.Root, render.Dotted(t.Root.Path())
	var f finding.Finding
	switch {
	case model.HasFolder(files, root.Path()):
		return nil
	case t.Removed:
		f = finding.PlanStalls.
			Warnf("%s is gone: a cluster that still follows it stops syncing, and deletes nothing", folder).
			Fixf("if the folder has moved, run install with the new --path and --allow %s", finding.SyncTarget)
	case root.File == "" && !t.Named:
		f = finding.BuildUnknown.Unknownf("not checked: %s does not exist yet; install creates it", folder)
	case cmp.Or(root.Source.Kind, sourcev1.GitRepositoryKind) != sourcev1.GitRepositoryKind:
		f = finding.BuildUnknown.Unknownf("not checked: %s is a path in the artifact of %s, and not in this repository",
			folder, root.Source.Spec.URL)
	case t.Before == nil && strings.Contains("/"+root.File, "/"+root.Path()+"/"):
		f = finding.BuildUnknown.Unknownf("not checked: %s is a copy from a repository that has %s at its top",
			root.File, folder)
	default:
		return nil
	}
	return &f
}
