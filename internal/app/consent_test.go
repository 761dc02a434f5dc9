package app

import (
	"slices"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

func guessed(w *fixture.World) { w.State.Target.Guessed = true }

// The lab tests the questions on a terminal.
func TestConsentWithoutATerminal(t *testing.T) {
	t.Parallel()
	const repo = "repo: acme/fleet\n"
	moved := func(w *fixture.World) { w.State.Target.Path, w.State.Target.Guessed = "clusters/next", true }
	for name, c := range map[string]struct {
		installed, config string
		change            func(*fixture.World)
		// found says that the config file was not named with -f.
		found, yes bool
		// refusal is a part of the error. If it is empty, the run must write.
		refusal string
	}{
		"a file that was named":           {config: minimal + repo},
		"a found file with a repository":  {config: minimal + repo, found: true, refusal: "-f, --context or --yes"},
		"the same with --yes":             {config: minimal + repo, found: true, yes: true},
		"a found file with no repository": {config: minimal, found: true},
		"a guessed repository":            {config: minimal, change: guessed, refusal: "--repo or --yes"},
		"a guessed repository with --yes": {config: minimal, change: guessed, yes: true},
		"an update from a found file":     {installed: minimal, config: repo + "logLevel: debug", found: true},
		"a move to a guessed repository": {
			installed: minimal, config: "allow: [sync.target]", change: moved, refusal: "--repo or --yes",
		},
		"a found file that drops controllers": {
			installed: "profile: standard", config: minimal, found: true, refusal: "helm-controller",
		},
		"a named file that drops controllers": {installed: "profile: standard", config: minimal},
		"a found file that drops the NetworkPolicies": {
			installed: minimal, config: "networkPolicy: false", found: true, refusal: "would remove networkPolicy",
		},
		"a found file that turns a feature off": {
			installed: minimal + "lockdown: true", config: "lockdown: false", found: true, refusal: "would remove lockdown",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			if c.installed != "" {
				s.world().Install(c.installed)
			}
			if c.change != nil {
				c.change(s.world())
			}
			a := s.app(c.config)
			a.Config.Found, a.Config.Yes = c.found, c.yes
			if c.refusal == "" {
				s.ends(a, s.install(a), 0)
				s.saw("", aWholeRun)
				return
			}
			s.ends(a, s.install(a), 2, c.refusal)
			s.saw("", "read")
		})
	}
}

func TestAFoundFileThatNamesItsClusterNeedsNoConsent(t *testing.T) {
	s := newSite(t, "lab")
	a := s.app(minimal + "repo: acme/fleet\ncontext: lab")
	a.Config.Found = true
	s.ends(a, s.install(a), 0)
	s.saw("lab", "read key push apply finish")
}

func TestUninstallNeedsConsent(t *testing.T) {
	s := newSite(t)
	s.world().Install(minimal)
	a := s.app("")
	s.ends(a, a.Uninstall(t.Context(), plan.Removal{}, false), 2, "add --yes")
	s.saw("", "read")
}

func TestASecondPlanDoesNotRepeatAQuestion(t *testing.T) {
	s := newSite(t)
	s.once("", "push", func() error {
		s.world().Commit(fixture.Files{fixture.Path + "/more.yaml": fixture.ConfigMap("more")})
		return step.ErrPlanAgain
	})
	j := s.rehearsed(s.app(minimal).installJob())
	s.ends(j.App, j.run(t.Context()), 0, "planning again")
	if want := []string{"install Flux on cluster lab, syncing from acme/fleet"}; !slices.Equal(j.agreed, want) {
		t.Errorf("want the questions %q, got %q", want, j.agreed)
	}
}

func TestASecondPlanThatRemovesMoreNeedsConsent(t *testing.T) {
	s := newSite(t)
	s.contested = 1
	s.once("", "lock", func() error { // the other run installs more controllers
		s.world().Install("profile: standard")
		return nil
	})
	a := s.app(minimal)
	a.Config.Found = true
	s.ends(a, s.install(a), 2, "helm-controller", "-f or --yes")
	s.saw("", "read lock unlock read")
}
