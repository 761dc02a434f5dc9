// Package e2e runs the built fluxstrap on the lab, as a user would.
//
// A cluster costs more than a run does, so a test is a story of steps on one cluster.
// Stories share no cluster and no repository, so any of them can run alone. The Makefile sorts them into tiers.
package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab"
)

// Set once, by TestMain.
var (
	shared *lab.Lab
	binary string
)

func TestMain(m *testing.M) {
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	defer context.AfterFunc(interrupted, func() { shared.Close(); os.Exit(130) })()
	defer shared.Close()
	m.Run()
}

func setUp() (err error) {
	if shared, err = lab.Start(context.Background(), os.Stderr); err != nil {
		return err
	}
	binary = filepath.Join(shared.Dir, "fluxstrap")
	build := exec.Command("go", "build", "-o", binary, "./cmd/fluxstrap")
	build.Dir = "../.."
	if out, err := build.CombinedOutput(); err != nil {
		shared.Close()
		return fmt.Errorf("building fluxstrap: %w\n%s", err, out)
	}
	return nil
}

// onlyInLongRun leaves a story to `make test-long`.
func onlyInLongRun(t *testing.T, reason string) {
	t.Helper()
	if scaled(true, false) {
		t.Skipf("This story runs with LAB_LONG=1, because %s.", reason)
	}
}

// scaled returns the first value by default, and the second for `make test-long`, which sets LAB_LONG=1.
func scaled[T any](short, long T) T {
	if os.Getenv("LAB_LONG") != "" {
		return long
	}
	return short
}
