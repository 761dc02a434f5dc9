package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// A question is asked on a terminal before the first write.
type question struct {
	// text completes "Do you want to". The user is asked it once, whatever the detail in a later plan.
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
		return a.Out.Confirm(ctx, "Do you want to "+strings.Join(texts, "; ")+"?")
	}
	return needsFlag
}

// questions keeps production's workloads from the wrong context, and a stray file from changing a cluster.
// Flags and -f are consent. What was only found in the current folder is not.
func (j *job) questions() (questions []question) {
	cfg, s, p := j.Config, j.observed.State, j.plan
	if p.Kind == plan.Uninstall {
		needsFlag := config.Errorf("there is no terminal to ask on: add --yes")
		return []question{{text: "remove Flux from cluster " + s.Cluster.Context, needsFlag: needsFlag}}
	}
	if p.Kind == plan.Install || p.Kind == plan.Restore || p.Moves {
		q := question{text: fmt.Sprintf("sync cluster %s from %s", s.Cluster.Context, s.Target.Repo)}
		q.detail = ", and apply everything in " + render.Dotted(p.Layout.Path)
		if !j.lockedOut() {
			q.detail = ", and apply " + finding.Count(len(p.Tree.Root.Objects), "object")
		}
		switch {
		case s.Target.Guessed:
			q.needsFlag = config.Errorf("%s is only this folder's origin: name it with --repo, or add --yes",
				s.Target.Repo)
		case cfg.Found && cfg.Context == "" && (cfg.InFile("repo") || cfg.InFile("url")):
			q.needsFlag = config.Errorf("%s was found in this folder, and pins no context: "+
				"name it with -f, name a context, or add --yes", cfg.File)
		}
		questions = append(questions, q)
	}
	if losses := j.removedByFile(); cfg.Found && losses != nil {
		text := fmt.Sprintf("remove %s from cluster %s", strings.Join(losses, ", "), s.Cluster.Context)
		needsFlag := config.Errorf("%s was found in this folder, and would %s: name it with -f, or add --yes", cfg.File,
			text)
		questions = append(questions, question{text: text, detail: ", as " + cfg.File + " says", needsFlag: needsFlag})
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
