package preflight

import (
	"bytes"
	"errors"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight/rules"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func newPass(command rules.Commands, cfg *config.Config, s *state.State, p *plan.Plan) *rules.Pass {
	pass := &rules.Pass{Command: command, Config: cfg, State: s, Plan: p, MissingAccess: finding.Fail}
	if p != nil {
		pass.Notes, pass.Prerequisites = p.Findings, p.Desired.Prerequisites
		pass.Versions, pass.Effects = p.Upgrade.Versions, p.Upgrade.Effects
	}
	if p != nil && s.Repo.Head.Err == nil {
		pass.Tree = p.Tree
	}
	return pass
}

// Install checks a plan. For a dry run, the permissions that only writing needs are not required.
func Install(cfg *config.Config, s *state.State, p *plan.Plan, dryRun bool) finding.List {
	pass := newPass(rules.Install, cfg, s, p)
	if dryRun {
		pass.MissingAccess = finding.Unknown
	}
	findings := run(pass, every)
	if s.Repo.Head.Err == nil && !p.Installs() { // a waiver would leave a run with no plan to carry out
		return findings
	}
	return findings.Waive(cfg.Allow)
}

// Rotate checks only what a new credential needs: a leaked key must go, whatever else is wrong.
func Rotate(cfg *config.Config, s *state.State, p *plan.Plan) finding.List {
	pass := newPass(rules.Rotate, cfg, s, p)
	pass.Notes = kube.Where(pass.Notes, func(f finding.Finding) bool { return f.ID == finding.PlanLeftover })
	return run(pass, every).Waive(cfg.Allow)
}

// Rekey checks that the cluster syncs, and that the user may make the writes for a new age key.
func Rekey(cfg *config.Config, s *state.State, p *plan.Plan) finding.List {
	needed := []finding.ID{
		finding.ClusterPermissions, finding.RepoPush, finding.RepoProtected, finding.RepoPullRequest, finding.SyncSignature,
	}
	isNeeded := func(rule rules.Rule) bool {
		return slices.ContainsFunc(rule.IDs, func(id finding.ID) bool { return slices.Contains(needed, id) })
	}
	if broken := slices.Concat(Reachable(s), Repository(cfg, s), Running(cfg, s)).Failures(); len(broken) > 0 {
		return broken[:1]
	}
	return run(newPass(rules.Install, cfg, s, p), isNeeded).Waive(cfg.Allow)
}

// Uninstall checks that the Flux is the one that the user means, and is ours to remove.
func Uninstall(cfg *config.Config, s *state.State, p *plan.Plan) finding.List {
	return run(newPass(rules.Uninstall, cfg, s, p), every).Waive(cfg.Allow)
}

// Doctor checks an install as it is. What the user may not see is unknown, and no failure.
func Doctor(cfg *config.Config, s *state.State, p *plan.Plan) finding.List {
	pass := newPass(rules.Doctor, cfg, s, p)
	pass.Notes, pass.MissingAccess = nil, finding.Unknown
	return run(pass, every).Waive(cfg.Allow)
}

// Reachable checks that the cluster answered, and showed Flux's namespace.
func Reachable(s *state.State) finding.List {
	return run(newPass(rules.Verify, &config.Config{}, s, nil), reporting(finding.ClusterReachable))
}

// Running checks that the cluster has a sync, and that nobody has stopped it.
func Running(cfg *config.Config, s *state.State) finding.List {
	ofCluster := func(rule rules.Rule) bool { return rule.Needs&rules.Cluster != 0 }
	return run(newPass(rules.Verify, cfg, s, nil), ofCluster).Waive(cfg.Allow)
}

// Repository checks the token and the repository alone.
func Repository(cfg *config.Config, s *state.State) finding.List {
	return run(newPass(rules.Verify, cfg, s, nil), reporting(finding.RepoAccess))
}

// Describable checks that init can read all of the install. A config that leaves a feature out would turn it off.
func Describable(cfg *config.Config, s *state.State) finding.List {
	switch {
	case s.Install.Err != nil:
		return Reachable(s)
	case s.Install.Root != nil && s.Install.FromGit(), errors.Is(s.Repo.Head.Err, forge.ErrBadToken) &&
		s.Repo.AuthMethod != "":
		findings := Repository(cfg, s).Failures()
		if len(findings) == 0 || s.Repo.Head.Err == nil {
			return nil
		}
		return finding.List{findings[0].With("init writes no file, " +
			"because it must read the install's settings from the repository.")}
	}
	return nil
}

// Beside checks a plan against that of another cluster of the fleet.
func Beside(s *state.State, p *plan.Plan, name string, other *state.State, theirs *plan.Plan) finding.List {
	if id := s.Cluster.ID.Value; id != "" && id == other.Cluster.ID.Value {
		return finding.List{finding.FleetConflict.Failf("this is the same cluster as %s", name).
			Fixf("check the two contexts, and that --server is not set")}
	}
	if !s.Target.SameBranch(other.Target) || p.Layout != theirs.Layout {
		return nil
	}
	ourFiles, theirFiles := p.Commit.Files(), p.Commit.Base.With(theirs.Commit.Edits)
	for _, file := range slices.Concat(p.Commit.Edits.Paths(), theirs.Commit.Edits.Paths()) {
		if !bytes.Equal(ourFiles.Content(file), theirFiles.Content(file)) {
			return finding.List{finding.FleetConflict.Failf("cluster %s has the same path, "+
				"but needs different content in %s", name, file).
				Fixf("give each cluster its own path, or use the same profile, size and settings for both")}
		}
	}
	return nil
}
