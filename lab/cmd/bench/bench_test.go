package main

import (
	"slices"
	"testing"
	"time"
)

func TestSerialCountsOnlyWhatCouldNotOverlap(t *testing.T) {
	at := func(start, end time.Duration) event {
		return event{start: start * time.Millisecond, end: end * time.Millisecond}
	}
	for name, c := range map[string]struct {
		requests []event
		want     int
	}{
		"none":                              {nil, 0},
		"one after another":                 {[]event{at(0, 5), at(105, 110), at(215, 220)}, 3},
		"sent before the answer could come": {[]event{at(0, 5), at(50, 55), at(100, 104)}, 1},
		"beside a slow one":                 {[]event{at(0, 900), at(1, 5), at(110, 115)}, 2},
	} {
		if got := serial(c.requests, 100*time.Millisecond); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestALineHoldsMediansAndVerdicts(t *testing.T) {
	r := row{title: "Work", goal: 0.5, memoryGoal: 0.4}
	ours := []sample{{9, 3, 50, 10, 0}, {1, 1, 70, 12, 0}, {2, 2, 60, 11, 0}}
	theirs := []sample{{4, 4, 100, 20, 0}, {6, 6, 100, 20, 0}}
	want := "| Work | 2.0 (1.0–9.0) | 5.0 (4.0–6.0) | 0.40; memory 0.60 | 0.5, met; 0.4, missed | 60 / 100 | 2.0 / 5.0 | 11 / 20 |  |"
	if got := r.line(ours, theirs); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestRowsShareTheirRuns(t *testing.T) {
	var counts []int
	for _, group := range groups(rows()) {
		counts = append(counts, len(jobs(group)))
	}
	if want := []int{3, 3, 3, 2}; !slices.Equal(counts, want) {
		t.Errorf("jobs in each group = %v, want %v", counts, want)
	}
	if _, err := choose([]string{"fresh", "frsh"}); err == nil {
		t.Error("an unknown row was accepted")
	}
}

func TestWithABaselineEachRowRunsTheSameStepTwice(t *testing.T) {
	compared := againstBaseline(rows())
	if len(compared) != len(rows()) {
		t.Fatalf("got %d rows, want %d", len(compared), len(rows()))
	}
	for i, r := range compared {
		want := rows()[i].ours
		want.baseline = true
		if r.ours != rows()[i].ours || r.theirs != want || r.goal != 1.1 {
			t.Errorf("%s compares %s with %s, with the goal %v", r.name, r.ours, r.theirs, r.goal)
		}
	}
	if slices.ContainsFunc(jobs(compared), func(j job) bool { return j.flux }) {
		t.Error("the flux CLI would run")
	}
}
