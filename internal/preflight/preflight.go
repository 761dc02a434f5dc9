// Package preflight judges a State and a Plan. It is pure: it reads nothing and writes nothing.
//
// A check fails only when the failure is certain. A false refusal costs as much trust as a missed one.
package preflight

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// subject is what the checks look at.
type subject struct {
	*state.State
	Config *config.Config
	plan   *plan.Plan
	// missingAccess is the status of a missing permission to write. A run that will write nothing passes without it.
	missingAccess finding.Status
}

type check func(subject) finding.List

// Install checks a plan. For a dry run, the permissions that only writing needs are not required.
func Install(cfg *config.Config, st *state.State, p *plan.Plan, dryRun bool) finding.List {
	s := subject{st, cfg, p, finding.Fail}
	if dryRun {
		s.missingAccess = finding.Unknown
	}
	if p.Operator != nil {
		return operatorInstall(s)
	}
	findings := all(
		reachable, inCluster(failedReads, kubernetesVersion, permissions, controlPlane, terminating, admission),
		repository, inRepository(tokenExpiry, push, protection, pullRequest, repositorySize, credential, sharedSecret),
		hostKey, planned, fluxVersion,
		inCluster(foreign, takeover, suspended, foreignFields, target, follows, aheadOfMerge, deleting, deletes, stalls),
		trustedHead,
		patchesMatch, featureLimits,
		inRepository(prerequisites, webhook, tree, movedFlux, undecryptable),
		inRepository(controllersNeeded, alertsReach, unlessPlanned(finding.BuildAPIVersions, kinds), schemas, droppedFields),
		inCluster(crdsPresent, storedVersions, upgradeEffects, crdsInUse, shardsInUse),
		inCluster(capacity, largeFits, quotas, limitRanges, storageClasses),
	)(s)
	if st.Repo.Head.Err == nil && !p.Rendered { // a waiver would leave a run with no plan to carry out
		return findings
	}
	return findings.Waive(cfg.Allow)
}

// Beside checks a plan against that of another cluster of the fleet.
func Beside(s *state.State, p *plan.Plan, name string, other *state.State, theirs *plan.Plan) finding.List {
	if id := s.Cluster.ID.Value; id != "" && id == other.Cluster.ID.Value {
		return one(finding.FleetConflict.Failf("this is the same cluster as %s", name).
			Fixf("check the two contexts, and that --server is not set"))
	}
	if !s.Target.SameBranch(other.Target) || p.Layout != theirs.Layout {
		return nil
	}
	ourFiles, theirFiles := p.Commit.Files(), p.Commit.Base.With(theirs.Commit.Edits)
	for _, file := range slices.Concat(p.Commit.Edits.Paths(), theirs.Commit.Edits.Paths()) {
		if !bytes.Equal(ourFiles.Content(file), theirFiles.Content(file)) {
			return one(finding.FleetConflict.Failf("cluster %s has the same path, "+
				"but needs different content in %s", name, file).
				Fixf("give each cluster its own path, or use the same profile, size and settings for both"))
		}
	}
	return nil
}

// Rotate checks only what a new credential needs: a leaked key must go, whatever else is wrong.
func Rotate(cfg *config.Config, s *state.State, p *plan.Plan) finding.List {
	leftovers := func(subject) finding.List {
		return slices.DeleteFunc(slices.Clone(p.Findings), func(f finding.Finding) bool {
			return f.ID != finding.PlanLeftover
		})
	}
	ofCredential := all(repository, inRepository(tokenExpiry, rotatable, credential), hostKey, leftovers)
	if p.Source != nil && !s.Install.FromGit() {
		ofCredential = all(planned, when(func(subject) bool { return p.Findings.Err() == nil }, []check{rootArtifact}))
	}
	return subject{s, cfg, p, finding.Fail}.run(
		reachable, inCluster(failedReads, installed, permissions, suspended, leftSuspended, releasedDeletions),
		ofCredential,
	)
}

// Uninstall checks that the Flux is the one that the user means, and is ours to remove.
func Uninstall(cfg *config.Config, s *state.State, p *plan.Plan, also plan.Removal) finding.List {
	checks := []check{foreignUnlessOperator, sameTarget, failedReads, secondFlux, planned}
	if !p.Empty() {
		checks = append(checks, permissions)
	}
	if also.Files {
		checks = append(checks, removableFiles, trustedHead)
	}
	return subject{s, cfg, p, finding.Fail}.run(reachable, inCluster(checks...))
}

// Running checks that the cluster has a sync, and that nobody has stopped it.
func Running(cfg *config.Config, s *state.State) finding.List {
	return subject{State: s, Config: cfg}.run(installed, suspended, leftSuspended, foreignFields)
}

// Repository checks the token and the repository alone.
func Repository(cfg *config.Config, s *state.State) finding.List {
	return subject{State: s, Config: cfg}.run(repository)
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
		return one(findings[0].With("init writes no file, " +
			"because it must read the install's settings from the repository."))
	}
	return nil
}

// Doctor checks an install as it is. What the user may not see is unknown, and no failure.
func Doctor(cfg *config.Config, s *state.State, p *plan.Plan) finding.List {
	return subject{s, cfg, p, finding.Unknown}.run(
		reachable, inCluster(kubernetesVersion, controlPlane, terminating, installed, suspended, leftSuspended),
		inCluster(runningVersion, deleting, deletes, crdsInstalled, capacity, driftOrInstance, foreignFields),
		optional(repository), inRepository(tokenExpiry, repositorySize, credentialWorks, staleKeys),
		inRepository(tree, undecryptable, controllersNeeded),
	)
}

func (s subject) proposes() bool { return s.Config.PullRequest && s.plan.Commits() }

func (s subject) run(checks ...check) finding.List { return all(checks...)(s).Waive(s.Config.Allow) }

func all(checks ...check) check {
	return func(s subject) (findings finding.List) {
		for _, c := range checks {
			findings = append(findings, c(s)...)
		}
		return findings
	}
}

// inCluster and inRepository skip checks whose State is missing for a reason that is reported already.
func inCluster(checks ...check) check {
	return when(func(s subject) bool { return s.Cluster.Err == nil && s.Install.Err == nil }, checks)
}

func inRepository(checks ...check) check {
	return when(func(s subject) bool { return s.Repo.Head.Err == nil }, checks)
}

func when(applies func(subject) bool, checks []check) check {
	return func(s subject) finding.List {
		if !applies(s) {
			return nil
		}
		return all(checks...)(s)
	}
}

// optional turns a check's failures into what could not be seen.
func optional(c check) check {
	return func(s subject) finding.List {
		findings := c(s)
		for i, f := range findings {
			if f.Status == finding.Fail {
				findings[i].Status = finding.Unknown
			}
		}
		return findings
	}
}

func planned(s subject) finding.List { return s.plan.Findings }

func one(f finding.Finding) finding.List { return finding.List{f} }

func unique[T cmp.Ordered](items []T) []T { return slices.Compact(slices.Sorted(slices.Values(items))) }
