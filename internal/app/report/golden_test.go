package report

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

var update = flag.Bool("update", false, "write the golden files again")

func golden(t *testing.T, name, got string) {
	t.Helper()
	file := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(file); err != nil || string(want) != got {
		t.Errorf("%s is out of date (%v); run: go test ./internal/app/report -update\n%s", file, err, got)
	}
}

func showInstall(p *Printer, w *fixture.World) error {
	planned := w.Plan()
	p.Target(Target{
		Context: "staging", Kubernetes: "v1.34.3", Nodes: new(1), Repository: "acme/fleet", Branch: "main",
		Path: "./" + fixture.Path, Flux: planned.Components.Version,
	})
	findings := preflight.Install(w.Config, w.State, planned, false)
	p.Findings(findings)
	if findings.Err() == nil {
		p.Plan(planned, false)
	}
	return findings.Err()
}

func probeOf(kind config.Probe, stages ...string) verify.Result {
	result := verify.Result{Kind: kind, Reason: "chosen with --probe"}
	for i, name := range stages {
		result.Hops = append(result.Hops, diagnose.Timing{Name: name, Seconds: float64(i+1) / 4})
	}
	return result
}

func commitProbe() verify.Result {
	return probeOf(config.CommitProbe, "push", "fetch", "apply", "remove", "fetch", "prune")
}

// The main outputs, from the real planner and checks, as a terminal of 80 columns shows them.
func TestWhatAUserReads(t *testing.T) {
	for name, show := range map[string]func(*Printer, *fixture.World) error{
		"install": func(p *Printer, w *fixture.World) error {
			w.Configure("profile: minimal")
			err := showInstall(p, w)
			p.Probe(commitProbe(), true)
			return err
		},
		"no-room": func(p *Printer, w *fixture.World) error {
			w.Configure("profile: full")
			w.Node("250m", "2Gi")
			return showInstall(p, w)
		},
		"unset-options": func(p *Printer, w *fixture.World) error {
			w.Install("profile: minimal\nlogLevel: debug")
			w.Configure("profile: minimal")
			return showInstall(p, w)
		},
		"failing-app": func(p *Printer, _ *fixture.World) error { //nolint:unparam // the table decides the type
			apps := &diagnose.Node{Kind: "Kustomization", Name: "apps", Health: diagnose.Failed}
			p.Tree(diagnose.Diagnosis{Tree: diagnose.Tree{
				{Kind: "Kustomization", Name: "infra", Health: diagnose.Healthy, Dependents: diagnose.Tree{apps}},
				{Kind: "Kustomization", Name: "flux-system", Health: diagnose.Healthy},
			}})
			p.Conclude("Flux is healthy.")
			return nil
		},
		"profiles": func(p *Printer, w *fixture.World) error {
			w.Configure("profile: full")
			w.Node("500m", "2Gi")
			w.Commit(fixture.Files{fixture.Path + "/web.yaml": fixture.HelmRelease("web")})
			want, pods, err := desire.Sketch(t.Context(), w.Config, w.State, w.Server().Sources, false)
			p.Profiles(pods.Offers(want.Tree.Needs()), new(want.Tree.Needs()))
			return err
		},
		"fleet": func(p *Printer, w *fixture.World) error {
			staging, production := p.Member("staging", 1), p.Member("production", 2)
			staging.Conclude("No check failed. Nothing was changed.")
			staging.End(t.Context(), nil)
			w.Configure("profile: minimal")
			w.Commit(fixture.Files{fixture.Path + "/kustomization.yaml": "resources: [missing.yaml]"})
			production.End(t.Context(), showInstall(production, w))
			return ErrMembers
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			p := New(Streams{Out: &out, Err: &out}, "install", config.Run{})
			p.width = minWidth
			p.Finish(t.Context(), show(p, fixture.New(t)))
			golden(t, name+".txt", out.String())
		})
	}
}

func TestTheClosingSentenceSaysOnlyWhatIsKnown(t *testing.T) {
	for id, want := range map[finding.ID]string{
		finding.ClusterReachable: "it is not known whether Flux is syncing",
		finding.SyncTree:         "A Kustomization or HelmRelease is not ready.",
		finding.SyncTimeout:      "It may still be working.",
		finding.SyncFetch:        "Flux is not syncing, because it cannot fetch",
		finding.ControllerImage:  "A Flux controller is not running.",
		finding.FluxDrift:        "the check flux.drift failed",
	} {
		var out strings.Builder
		New(Streams{Out: &out, Err: &out}, "doctor", config.Run{}).
			Finish(t.Context(), &finding.NotSyncing{Cause: id.Failf("cause")})
		if !strings.Contains(out.String(), want) || !strings.Contains(out.String(), "fluxstrap explain "+string(id)) {
			t.Errorf("%s: want %q in:\n%s", id, want, &out)
		}
	}
}

func TestMetrics(t *testing.T) {
	var out, log strings.Builder
	p := New(Streams{Out: &out, Err: &log}, "verify", config.Run{Output: config.Prometheus})
	commit, branch, broken := p.Member("commit", 1), p.Member("branch", 1), p.Member(`a "broken" one`, 1)
	commit.Probe(commitProbe(), true)
	commit.Expiry(Expiry{Cluster: time.Unix(2000, 0), Caller: time.Unix(3000, 0)})
	commit.End(t.Context(), nil)
	branch.Probe(probeOf(config.BranchProbe, "push", "fetch", "apply", "prune", "fetch", "apply"), true)
	branch.End(t.Context(), nil)
	broken.End(t.Context(), errors.Join(
		&finding.NotSyncing{Cause: finding.SyncFetch.Failf("the key was rejected")},
		&finding.NotSyncing{Cause: finding.SyncFetch.Failf("the same check again")}))
	p.Member("skipped", 2).End(t.Context(), ErrSkipped)
	p.writeMetrics(time.Unix(1000, 0))

	golden(t, "metrics.txt", out.String())
	if problems, err := promlint.New(strings.NewReader(out.String())).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("Prometheus's linter: %v %v", err, problems)
	}
	if !strings.Contains(log.String(), "the key was rejected") {
		t.Errorf("the cause is not in the log:\n%s", &log)
	}
}
