package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const farAway = 100 * time.Millisecond

// baselineGoal allows fluxstrap to take a tenth more than the baseline binary.
const baselineGoal = 1.1

// setting is what a tool finds.
type setting struct {
	shape
	// roundTrip is added between the tool and every server. The cluster's own way to Git stays short.
	roundTrip time.Duration
	// smallNode has no room for the controllers.
	smallNode bool
}

// job is one tool's first install on a fresh cluster.
type job struct {
	setting
	flux, probe bool
	// baseline runs the other fluxstrap binary, which -baseline names.
	baseline bool
}

// step is a job's install, or the re-run after it.
type step struct {
	job
	again bool
}

func (s step) String() string {
	switch {
	case s.baseline:
		s.baseline = false
		return "baseline " + s.String()
	case s.flux && s.again:
		return "flux again"
	case s.flux:
		return "flux"
	case s.again:
		return "fluxstrap again"
	case s.probe:
		return "fluxstrap with the probe"
	}
	return "fluxstrap --verify=false"
}

// row compares two steps. A goal is the highest ratio that meets it; 0 is none.
type row struct {
	name, title      string
	ours, theirs     step
	goal, memoryGoal float64
	// peakGoal limits fluxstrap's memory by itself, in MiB.
	peakGoal float64
}

func rows() []row {
	ours := func(s setting) step { return step{job: job{setting: s}} }
	probe := func(s setting) step { return step{job: job{setting: s, probe: true}} }
	flux := func(s setting) step { return step{job: job{setting: s, flux: true}} }
	again := func(s step) step { return step{job: s.job, again: true} }

	near, far, small := setting{}, setting{roundTrip: farAway}, setting{smallNode: true}
	large, old := setting{shape: shape{files: 20_000, commits: 2_000}}, setting{shape: shape{files: 20_000, commits: 20_000}}
	compare := func(name, title string, ours, theirs step, goal, memoryGoal float64) row {
		return row{name: name, title: title, ours: ours, theirs: theirs, goal: goal, memoryGoal: memoryGoal}
	}
	return []row{
		compare("fresh", "Fresh install, `--verify=false`", ours(near), flux(near), 0.8, 0),
		compare("probe", "Fresh install, with the probe", probe(near), flux(near), 1.2, 0),
		compare("rerun", "Re-run with nothing to do", again(ours(near)), again(flux(near)), 1, 0),
		compare("far-fresh", "100 ms away: fresh install, `--verify=false`", ours(far), flux(far), 0, 0),
		compare("far-probe", "100 ms away: fresh install, with the probe", probe(far), flux(far), 0, 0),
		compare("far-rerun", "100 ms away: re-run", again(ours(far)), again(flux(far)), 0, 0),
		compare("large", "20,000 files and 2,000 commits, `--verify=false`", ours(large), flux(large), 0.5, 0.4),
		compare("history", "Ten times the history, against fluxstrap on 2,000 commits", ours(old), ours(large), 1.2, 0),
		compare("refusal", "A run that cannot work (small node)", probe(small), flux(small), 0.01, 0),
	}
}

func choose(names []string) ([]row, error) {
	for _, name := range names {
		ofCheck := name == checkRow || name == chartsRow || name == largeCheckRow
		if !ofCheck && !slices.ContainsFunc(rows(), func(r row) bool { return r.name == name }) {
			return nil, fmt.Errorf("there is no row %q; -help lists them", name)
		}
	}
	return slices.DeleteFunc(rows(), func(r row) bool { return !slices.Contains(names, r.name) }), nil
}

// againstBaseline returns rows that compare each step of fluxstrap with the same step of the baseline binary.
func againstBaseline(rows []row) []row {
	var compared []row
	for _, r := range rows {
		r.title, _, _ = strings.Cut(r.title, ", against ") // the rest names what the row usually compares with
		r.theirs = r.ours
		r.theirs.baseline = true
		r.goal = baselineGoal
		if r.memoryGoal > 0 {
			r.memoryGoal = baselineGoal
		}
		compared = append(compared, r)
	}
	return compared
}

// groups puts the rows together that can share runs.
func groups(rows []row) (groups [][]row) {
	for i, r := range rows {
		if i == 0 || r.theirs.setting != rows[i-1].theirs.setting {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], r)
	}
	return groups
}

// jobs lists what a group of rows must run, each once.
func jobs(group []row) (jobs []job) {
	for _, r := range group {
		for _, j := range []job{r.ours.job, r.theirs.job} {
			if !slices.Contains(jobs, j) {
				jobs = append(jobs, j)
			}
		}
	}
	return jobs
}
