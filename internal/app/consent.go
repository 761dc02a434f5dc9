package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// A question is asked on a terminal before the first write.
type question struct {
	// text is an action, such as "remove Flux". The user is asked it once, even if a later plan has another detail.
	text, detail string
	// needsFlag is the error without a terminal. It is nil if the command line is consent enough.
	needsFlag error
}

// confirm asks the questions of all the jobs at once.
func (a *App) confirm(ctx context.Context, jobs ...*job) error {
	var texts []string
	var needsFlag error
	for _, j := range jobs {
		for _, q := range j.questions() {
			if !slices.Contains(j.agreed, q.text) {
				j.agreed = append(j.agreed, q.text)
				texts, needsFlag = append(texts, q.text+q.detail), cmp.Or(needsFlag, q.needsFlag)
			}
		}
	}
	switch {
	case texts == nil || a.Config.Yes:
		return nil
	case a.Out.Interactive():
		text := strings.Join(texts, "; ")
		return a.Out.Confirm(ctx, strings.ToUpper(text[:1])+text[1:]+"?")
	}
	return needsFlag
}

// questions protects a cluster from a wrong context, and from a config file that the user did not mean to use.
// Flags and -f count as consent. A file or a Git remote that was only found in the current folder does not.
func (j *job) questions() (questions []question) {
	cfg, s, p := j.Config, j.observed.State, j.plan
	if p.Kind == plan.Uninstall {
		needsFlag := config.Errorf("uninstall needs confirmation, and there is no terminal; add --yes")
		return []question{{text: "remove Flux from cluster " + s.Cluster.Context, needsFlag: needsFlag}}
	}
	if j.rotates != "" && p.Empty() {
		return nil
	}
	if j.rotates != "" {
		return []question{{text: "replace the " + j.rotates + " of cluster " + s.Cluster.Context}}
	}
	if p.Kind == plan.Install || p.Kind == plan.Restore || p.Moves {
		q := question{text: fmt.Sprintf("install Flux on cluster %s, syncing from %s", s.Cluster.Context, s.Target.Repo)}
		if p.Moves {
			q.text = fmt.Sprintf("switch cluster %s to sync from %s", s.Cluster.Context, s.Target.Repo)
		}
		q.detail = " (everything in " + render.Dotted(p.Layout.Path) + ")"
		if !j.lockedOut() {
			q.detail = " (" + finding.Count(len(p.Tree.Root.Objects), "object") + ")"
		}
		switch {
		case s.Target.Guessed:
			q.needsFlag = config.Errorf("repository %s was taken from the current folder's Git remote; "+
				"confirm it with --repo or --yes", s.Target.Repo)
		case cfg.Found && cfg.Context == "" && (cfg.InFile("repo") || cfg.InFile("url")):
			q.needsFlag = config.Errorf("%s was found in the current folder, and does not say which cluster it is for; "+
				"confirm it with -f, --context or --yes", cfg.File)
		}
		questions = append(questions, q)
	}
	if p.Operator != nil && p.Operator.Handover != nil {
		questions = append(questions,
			question{text: "hand the Flux of cluster " + s.Cluster.Context + " over to the Flux Operator"})
	}
	if losses := j.removedByFile(); cfg.Found && losses != nil {
		text := fmt.Sprintf("remove %s from cluster %s", strings.Join(losses, ", "), s.Cluster.Context)
		needsFlag := config.Errorf("%s was found in the current folder, and would %s; confirm it with -f or --yes",
			cfg.File, text)
		questions = append(questions, question{text: text, detail: ", as set in " + cfg.File, needsFlag: needsFlag})
	}
	return questions
}

// removedByFile lists the features, controllers and objects that the cluster loses because of the config file.
func (j *job) removedByFile() []string {
	cfg, p := j.Config, j.plan
	losses := p.TurnsOff()
	if cfg.InFile("profile") || cfg.InFile("components") || cfg.InFile("components-extra") {
		losses = append(losses, p.Dropped...)
	}
	had := p.Installed.Components
	if cfg.InFile("network-policy") && had != nil && had.NetworkPolicy && !p.Components.NetworkPolicy {
		losses = append(losses, "networkPolicy")
	}
	if cfg.InFile("allow") && len(p.Deletions.Caused) > 0 {
		losses = append(losses, finding.Count(len(p.Deletions.Caused), "object"))
	}
	return losses
}
