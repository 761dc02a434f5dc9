package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/tools"
)

const (
	// checkRow names the rows of check, which need no cluster. largeCheckRow takes longer than all of those.
	checkRow      = "check"
	largeCheckRow = "check-large"
	chartsRow     = "check-charts"

	treeSize = 300
	// checkMemory and chartsMemory are the goals for the peak, in MiB.
	checkMemory, chartsMemory = 300, 600
)

// A command is one tool's run on a tree.
type command struct {
	tree
	// flux runs `flux build`, and baseline the other fluxstrap binary. base adds --base.
	flux, baseline, base bool
}

// A comparison is a row of two commands.
type comparison struct {
	row
	first, second command
}

// comparisons returns the rows of check that have one of the names.
func comparisons(names []string, withBaseline bool) (chosen []comparison) {
	compare := func(name, title string, first, second command, goal float64) {
		c := comparison{row{name: name, title: title, goal: goal}, first, second}
		switch name {
		case checkRow:
			c.peakGoal = checkMemory
		case chartsRow:
			c.peakGoal = chartsMemory
		}
		if withBaseline {
			c.title, _, _ = strings.Cut(title, ", against ")
			c.second, c.goal = first, baselineGoal
			c.second.baseline = true
		}
		if slices.Contains(names, name) {
			chosen = append(chosen, c)
		}
	}
	againstFlux := func(title string, t tree) {
		compare(checkRow, title+", against `flux build`", command{tree: t}, command{tree: t, flux: true}, 0.5)
	}
	joined, split := tree{kustomizations: treeSize}, tree{kustomizations: treeSize, split: true}
	againstFlux("300 Kustomizations with 20 files each", split)
	againstFlux("The same with no `kustomization.yaml`", tree{kustomizations: treeSize, split: true, unlisted: true})
	compare(checkRow, "`--base` on the first tree with one file changed, against a plain run",
		command{tree: split, base: true}, command{tree: split}, 1.2)
	againstFlux("300 Kustomizations with 5 files each", joined)
	compare(largeCheckRow, "3,000 Kustomizations with 5 files each, against 300",
		command{tree: tree{kustomizations: 10 * treeSize}}, command{tree: joined}, 12)
	fleet := tree{kustomizations: treeSize, releases: 100}
	compare(chartsRow, "300 Kustomizations and 100 releases, against `flux build` and `helm template`",
		command{tree: fleet}, command{tree: fleet, flux: true}, 1)
	compare(chartsRow, "`--base` on that tree with one release changed, against a plain run",
		command{tree: fleet, base: true}, command{tree: fleet}, 1.2)
	compare(largeCheckRow, "1,000 releases, against 100",
		command{tree: tree{kustomizations: 2, releases: 1000}}, command{tree: tree{kustomizations: 2, releases: 100}}, 12)
	return chosen
}

// A checkBench runs commands on trees, which it writes below dir.
type checkBench struct {
	fluxstrap, baseline, flux string
	dir                       string
	log                       io.Writer
}

// measureCheck shows a line for each comparison. It runs the two commands in turn, in the opposite order each time.
func measureCheck(
	ctx context.Context, fluxstrap, baseline string, chosen []comparison, pairs int, show func(line string),
) (err error) {
	set, err := tools.Ensure(ctx, os.Stderr)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "fluxstrap-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	b := checkBench{fluxstrap: fluxstrap, baseline: baseline, flux: set.Flux, dir: dir, log: os.Stderr}
	for _, c := range chosen {
		samples := map[command][]sample{}
		order := []command{c.first, c.second}
		for range pairs {
			for _, cmd := range order {
				measured, err := b.take(ctx, cmd)
				if err != nil {
					return err
				}
				samples[cmd] = append(samples[cmd], measured)
			}
			slices.Reverse(order)
		}
		show(c.line(samples[c.first], samples[c.second]))
	}
	return nil
}

func (b checkBench) take(ctx context.Context, c command) (sample, error) {
	dir, err := b.folderOf(ctx, c.tree)
	if err != nil {
		return sample{}, err
	}
	program, args, says := b.fluxstrap, "check", fmt.Sprintf("built %d Kustomizations", c.kustomizations+1)
	if c.releases > 0 {
		says = fmt.Sprintf("rendered %d HelmReleases", c.releases)
	}
	if c.base {
		args, says = "check --base HEAD", "1 object added"
	}
	if c.baseline {
		program = b.baseline
	}
	if c.flux {
		program, says = b.flux, fmt.Sprintf("name: app-%d-worker", c.kustomizations-1)
		args = "build kustomization flux-system --recursive --dry-run --path ./" + clusterPath +
			" --kustomization-file " + clusterPath + "/flux-system/gotk-sync.yaml" +
			" --local-sources GitRepository/flux-system/flux-system=."
	}
	cmd := exec.CommandContext(ctx, program, strings.Fields(args)...)
	if c.flux && c.releases > 0 {
		script, err := b.thenHelm(ctx, fmt.Sprintf("%q %s", program, args), c.releases)
		if err != nil {
			return sample{}, err
		}
		cmd = exec.CommandContext(ctx, "sh", "-c", script)
	}
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + b.dir, "TMPDIR=" + b.dir, "PATH=" + os.Getenv("PATH")}
	measured, err := timeCommand(cmd, says)
	if err != nil {
		return sample{}, err
	}
	_, _ = fmt.Fprintf(b.log, "  %s %.17s: %s\n", filepath.Base(program), args, measured)
	return measured, nil
}

// folderOf writes a tree on its first use.
func (b checkBench) folderOf(ctx context.Context, t tree) (string, error) {
	dir := filepath.Join(b.dir, fmt.Sprintf("tree-%d-%t-%t-%d", t.kustomizations, t.split, t.unlisted, t.releases))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := t.write(ctx, dir, b.flux); err != nil {
		return "", err
	}
	if t.releases == 0 {
		return dir, commitAndEdit(ctx, dir)
	}
	if err := b.addReleases(ctx, dir, t.releases); err != nil {
		return "", err
	}
	return dir, errors.Join(commitAndEdit(ctx, dir), editRelease(dir))
}

// timeCommand counts a run only if it succeeds, and says what shows that it has done all of the work.
func timeCommand(cmd *exec.Cmd, says string) (sample, error) {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return sample{}, err
	}
	peak, err := waitForPeak(cmd)
	took := time.Since(start)
	if err != nil || !strings.Contains(output.String(), says) {
		return sample{}, fmt.Errorf("%s should succeed and say %q (%w):\n%.2000s", cmd, says, err, output.String())
	}
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return sample{seconds: took.Seconds(), cpu: cpu.Seconds(), mebibytes: peak}, nil
}
