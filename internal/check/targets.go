package check

import (
	"cmp"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Target is one cluster to check.
type Target struct {
	// Name is the cluster's name in the config, or else its path.
	Name   string
	Root   Root
	Config *config.Config
	// Before is the root in the base commit; nil if that does not describe the cluster.
	Before *Root
	// Named is true for a path that the command line names, and Removed for a cluster that only the base describes.
	Named, Removed bool
}

// Targets returns the clusters of a config, and then the others that the files describe now or described before.
// With --path or --cluster-name, it returns only those named. Branch is the one to assume.
func Targets(cfg *config.Config, now, before []Root, branch string) (targets []Target) {
	configured := cfg.Clusters()
	named := cfg.Path != "" && !cfg.InFile("path")
	for _, c := range configured {
		assumed := *c.Config
		assumed.Branch = cmp.Or(c.Branch, branch)
		t := Target{Name: c.Name, Root: Assume(&assumed), Config: c.Config, Named: named}
		if i := slices.IndexFunc(now, func(r Root) bool { return r.Path() == c.Path }); i >= 0 {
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
			same = func(t Target) bool { return t.Root.File == root.File && t.Before == nil } // its path has changed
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
