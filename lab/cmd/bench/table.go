package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// header is a format. Its argument names what fluxstrap is compared with.
const header = `| Work | fluxstrap, s | %s, s | Ratio | Goal | Peak MiB | CPU, s | Requests | In series |
| --- | --- | --- | --- | --- | --- | --- | --- | --- |`

// sample is one run of one tool.
type sample struct{ seconds, cpu, mebibytes, requests, serial float64 }

func (s sample) String() string {
	return fmt.Sprintf("%.2f s, %.2f s of CPU, %.0f MiB, %.0f requests, %.0f in series", s.seconds, s.cpu, s.mebibytes,
		s.requests, s.serial)
}

// line returns the row of the table. Its last columns hold fluxstrap's figure, then the other's.
func (r row) line(ours, theirs []sample) string {
	us, them := medians(ours), medians(theirs)
	ratio, goal := fmt.Sprintf("%.2f", us.seconds/them.seconds), verdict(us.seconds/them.seconds, r.goal)
	if r.ours.smallNode {
		ratio = fmt.Sprintf("%.4f", us.seconds/them.seconds)
	}
	if memory := us.mebibytes / them.mebibytes; r.memoryGoal > 0 {
		ratio, goal = fmt.Sprintf("%s; memory %.2f", ratio, memory), goal+"; "+verdict(memory, r.memoryGoal)
	}
	if r.peakGoal > 0 {
		goal += "; MiB " + verdict(us.mebibytes, r.peakGoal)
	}
	// With no distance, what overlaps is a matter of the servers' speed.
	inSeries := ""
	if r.ours.roundTrip > 0 {
		inSeries = fmt.Sprintf("%.0f / %.0f", us.serial, them.serial)
	}
	return "| " + strings.Join([]string{
		r.title, spread(ours), spread(theirs), ratio, goal,
		fmt.Sprintf("%.0f / %.0f", us.mebibytes, them.mebibytes), fmt.Sprintf("%.1f / %.1f", us.cpu, them.cpu),
		fmt.Sprintf("%.0f / %.0f", us.requests, them.requests), inSeries,
	}, " | ") + " |"
}

func verdict(ratio, goal float64) string {
	switch text := strconv.FormatFloat(goal, 'f', -1, 64); {
	case goal == 0:
		return ""
	case ratio > goal:
		return text + ", missed"
	default:
		return text + ", met"
	}
}

func spread(samples []sample) string {
	times := sorted(samples, func(s sample) float64 { return s.seconds })
	return fmt.Sprintf("%.1f (%.1f–%.1f)", median(times), times[0], times[len(times)-1])
}

func medians(samples []sample) sample {
	of := func(figure func(sample) float64) float64 { return median(sorted(samples, figure)) }
	return sample{
		seconds:   of(func(s sample) float64 { return s.seconds }),
		cpu:       of(func(s sample) float64 { return s.cpu }),
		mebibytes: of(func(s sample) float64 { return s.mebibytes }),
		requests:  of(func(s sample) float64 { return s.requests }),
		serial:    of(func(s sample) float64 { return s.serial }),
	}
}

func sorted(samples []sample, figure func(sample) float64) []float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = figure(s)
	}
	slices.Sort(values)
	return values
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }
