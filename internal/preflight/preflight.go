// Package preflight judges Facts and a Plan. It is pure: it reads nothing and writes nothing.
//
// A check fails only when the failure is certain. A false refusal costs as much trust as a missed one.
package preflight

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// subject is what the checks look at.
type subject struct {
	*facts.Facts
	plan *plan.Plan
	// missingAccess is the status of a right to write that the caller does not have.
	// A run that will write nothing passes without it.
	missingAccess finding.Status
}

type check func(subject) finding.List

// Install checks a plan. For a dry run, the rights that only writing takes are not required.
func Install(f *facts.Facts, p *plan.Plan, dryRun bool) finding.List {
	s := subject{f, p, finding.Fail}
	if dryRun {
		s.missingAccess = finding.Unknown
	}
	findings := all(
		reachable, inCluster(kubernetesVersion, rights, controlPlane, terminating, admission),
		repository, inRepository(tokenExpiry, push, protection, pullRequest, repositorySize, credential, sharedSecret), hostKey,
		planned, fluxVersion, inCluster(foreign, suspended, target, follows, aheadOfMerge, deleting),
		patchesMatch, featureLimits, inRepository(webhook, rootBuild, childBuilds, inputs, locked, controllersNeeded, kinds, schemas),
		inCluster(crdsPresent, storedVersions, crdsInUse, shardsInUse, capacity, largeFits, quotas, limitRanges, storageClasses),
	)(s)
	if f.Repo.Head.Err == nil && !p.Drafted() { // a waiver would leave a run with no plan to carry out
		return findings
	}
	return findings.Waive(f.Config.Allow)
}

// Beside checks a plan against that of another cluster of the fleet.
func Beside(f *facts.Facts, p *plan.Plan, name string, other *facts.Facts, theirs *plan.Plan) finding.List {
	if id := f.Cluster.ID.Value; id != "" && id == other.Cluster.ID.Value {
		return one(finding.FleetConflict.Failf("this is the same cluster as %s", name).Fixf("check the two contexts, and that no flag names a server"))
	}
	if !f.Target.SameBranch(other.Target) || p.Layout != theirs.Layout {
		return nil
	}
	ours := p.Head.With(p.Edits)
	for _, file := range slices.Concat(p.Edits.Paths(), theirs.Edits.Paths()) {
		if !bytes.Equal(ours.Content(file), p.Head.With(theirs.Edits).Content(file)) {
			return one(finding.FleetConflict.Failf("%s has the same path, and wants another %s", name, file).
				Fixf("give each a path of its own, or name the same profile, size and settings for both"))
		}
	}
	return nil
}

// Rotate checks only what a new credential takes: a leaked key must go, whatever else is wrong.
func Rotate(f *facts.Facts, p *plan.Plan) finding.List {
	return subject{f, p, finding.Fail}.run(
		reachable, inCluster(installed, rights, suspended),
		repository, inRepository(tokenExpiry, rotatable, credential), hostKey,
	)
}

// Uninstall checks that the Flux is ours to remove.
func Uninstall(f *facts.Facts) finding.List {
	return subject{Facts: f}.run(reachable, inCluster(foreign))
}

// Running checks that the cluster has a sync, and that nobody has stopped it.
func Running(f *facts.Facts) finding.List { return subject{Facts: f}.run(installed, suspended) }

// Repository checks the token and the repository alone.
func Repository(f *facts.Facts) finding.List { return subject{Facts: f}.run(repository) }

// Doctor checks an install as it stands. What the caller may not see is unknown, and no failure.
func Doctor(f *facts.Facts, p *plan.Plan) finding.List {
	return subject{f, p, finding.Unknown}.run(
		reachable, inCluster(kubernetesVersion, controlPlane, terminating, installed, suspended, deleting, crdsInstalled, capacity, drift),
		optional(repository), inRepository(tokenExpiry, repositorySize, credentialWorks, staleKeys),
		inRepository(rootBuild, childBuilds, inputs, locked, controllersNeeded),
	)
}

func (s subject) run(checks ...check) finding.List { return all(checks...)(s).Waive(s.Config.Allow) }

func all(checks ...check) check {
	return func(s subject) (findings finding.List) {
		for _, c := range checks {
			findings = append(findings, c(s)...)
		}
		return findings
	}
}

// inCluster and inRepository skip checks whose facts are missing for a reason that is reported already.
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

// first keeps a long list of evidence readable.
func first(n int, lines []string) []string {
	if len(lines) <= n+1 {
		return lines
	}
	return append(slices.Clone(lines[:n]), fmt.Sprintf("and %d more", len(lines)-n))
}

func unique[T cmp.Ordered](items []T) []T { return slices.Compact(slices.Sorted(slices.Values(items))) }
