package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fluxstrap/fluxstrap/lab"
)

// settling lets a cluster finish what its start, or the run before, has set off.
const settling = time.Second

type bench struct {
	lab       *lab.Lab
	fluxstrap string
	baseline  string
	pairs     int
	trace     bool
	log       io.Writer
	// remotes holds the large repositories, which are made once.
	remotes map[shape]*remote
}

// measure runs a group's jobs in turn, in the opposite order each time.
func (b *bench) measure(ctx context.Context, group []row) (map[step][]sample, error) {
	samples := map[step][]sample{}
	var waits []*trial
	order := jobs(group)
	for range b.pairs {
		for _, j := range order {
			t, err := b.prepare(ctx, j)
			if err != nil {
				return nil, err
			}
			if j.flux && j.smallNode {
				waits = append(waits, t)
				continue
			}
			steps := []step{{job: j}}
			if again := (step{j, true}); slices.ContainsFunc(group,
				func(r row) bool { return r.ours == again || r.theirs == again }) {
				steps = append(steps, again)
			}
			for _, s := range steps {
				measured, err := b.take(ctx, t, s)
				if err != nil {
					return nil, err
				}
				samples[s] = append(samples[s], measured)
			}
			t.close()
		}
		slices.Reverse(order)
	}
	if len(waits) == 0 {
		return samples, nil
	}
	var err error
	samples[step{job: waits[0].job}], err = b.waitOut(ctx, waits)
	return samples, err
}

// waitOut runs side by side the trials in which the flux CLI only waits for its timeout.
func (b *bench) waitOut(ctx context.Context, trials []*trial) ([]sample, error) {
	samples := make([]sample, len(trials))
	group, ctx := errgroup.WithContext(ctx)
	for i, t := range trials {
		group.Go(func() (err error) {
			defer t.close()
			samples[i], err = b.take(ctx, t, step{job: t.job})
			return err
		})
	}
	return samples, group.Wait()
}

func (b *bench) take(ctx context.Context, t *trial, s step) (sample, error) {
	time.Sleep(settling)
	measured, events, err := t.run(ctx, s)
	if b.trace {
		for _, e := range events {
			_, _ = fmt.Fprintln(b.log, e)
		}
	}
	if err != nil {
		return sample{}, fmt.Errorf("%s: %w", s, err)
	}
	_, _ = fmt.Fprintf(b.log, "  %s: %s\n", s, measured)
	return measured, nil
}
