// Command bench times fluxstrap and the flux CLI in turn on fresh labs, and prints a Markdown table.
// With -baseline, another fluxstrap binary takes the place of the flux CLI. It needs Linux's /proc.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/fluxstrap/fluxstrap/lab"
)

func main() {
	var all []string
	for _, r := range rows() {
		all = append(all, r.name)
	}
	all = append(all, checkRow, chartsRow, largeCheckRow)
	names := flag.String("rows", strings.Join(all, ","), "the rows to measure")
	pairs := flag.Int("pairs", 5, "how often each tool runs for a row")
	trace := flag.Bool("trace", false, "show every request and line of output of each run, with its time")
	baseline := flag.String("baseline", "", "compare with the fluxstrap binary at this `path`, not with the flux CLI")
	flag.Parse()
	chosen, err := choose(strings.Split(*names, ","))
	if err == nil && (flag.NArg() != 1 || *pairs < 1) {
		err = errors.New("usage: bench [-rows NAME,...] [-pairs N] [-trace] [-baseline PATH] PATH-OF-FLUXSTRAP, " +
			"with N at least 1")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ofCheck := comparisons(strings.Split(*names, ","), *baseline != "")
	if err := run(flag.Arg(0), *baseline, chosen, ofCheck, *pairs, *trace); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(fluxstrap, baseline string, chosen []row, ofCheck []comparison, pairs int, trace bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	fluxstrap, err := filepath.Abs(fluxstrap)
	if err != nil {
		return err
	}
	other := "flux CLI"
	if baseline != "" {
		other = "baseline"
		chosen = againstBaseline(chosen)
		baseline, err = filepath.Abs(baseline)
		if err != nil {
			return err
		}
	}
	fmt.Printf(header+"\n", other)
	if len(chosen) > 0 {
		b := &bench{
			fluxstrap: fluxstrap, baseline: baseline,
			pairs: pairs, trace: trace, log: os.Stderr, remotes: map[shape]*remote{},
		}
		if err := b.measureInstalls(ctx, chosen); err != nil {
			return err
		}
	}
	return measureCheck(ctx, fluxstrap, baseline, ofCheck, pairs, func(line string) { fmt.Println(line) })
}

// measureInstalls starts a lab, and prints a line for each row.
func (b *bench) measureInstalls(ctx context.Context, chosen []row) error {
	l, err := lab.Start(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()
	b.lab = l
	for _, group := range groups(chosen) {
		samples, err := b.measure(ctx, group)
		if err != nil {
			return err
		}
		for _, r := range group {
			fmt.Println(r.line(samples[r.ours], samples[r.theirs]))
		}
	}
	return nil
}
