package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

func unsetOptions(p *plan.Plan) (listed []string) {
	for _, f := range p.Findings {
		if f.ID == finding.ConfigUnset {
			listed = append(listed, f.Details...)
		}
	}
	return listed
}

func TestAnOptionThatIsRemovedFromTheFile(t *testing.T) {
	t.Parallel()
	const base = "components: [source-controller, kustomize-controller]\n"
	fresh := fixture.New(t)
	fresh.Install(base)
	for _, option := range []string{
		"logLevel: debug", "registry: registry.example.com/flux", "imagePullSecret: pull", "networkPolicy: false",
		"watchAllNamespaces: false", "tolerationKeys: [a, b]", "size: small", "size: large", "interval: 5m0s",
		"recurseSubmodules: true", "sparseCheckout: [clusters]", "componentsExtra: [image-reflector-controller]",
	} {
		t.Run(option, func(t *testing.T) {
			w := fixture.New(t)
			w.Install(base + option)
			w.Configure(base + option)
			if listed := unsetOptions(w.Plan()); listed != nil {
				t.Errorf("the file sets everything, but these are listed: %q", listed)
			}
			w.Configure(base)
			if p := w.Plan(); p.Commits() || !slices.Equal(unsetOptions(p), []string{option}) {
				t.Errorf("want it kept and listed, got %q and edits to %v", unsetOptions(p), p.Commit.Edits.Paths())
			}
			w.Configure(base + "authoritative: true")
			p := w.Plan()
			key, _, _ := strings.Cut(option, ":")
			if !slices.Equal(p.TurnsOff(), []string{key}) {
				t.Errorf("want consent for %s, got %q", key, p.TurnsOff())
			}
			for _, name := range []string{"gotk-components.yaml", "gotk-sync.yaml", "fluxstrap-size.yaml"} {
				if got := p.Commit.Files().Content(fixture.Folder + name); string(got) != fresh.File(fixture.Folder+name) {
					t.Errorf("%s is not that of a new install", name)
				}
			}
		})
	}
}

func TestAuthoritativeKeepsWhatWasDetectedOrChosen(t *testing.T) {
	t.Parallel()
	w := fixture.New(t)
	w.Install("profile: minimal\nsize: small\nclusterDomain: corp.example\nplatform: fargate\nsecretName: git")
	w.Configure("authoritative: true")
	want := "[profile: minimal size: small platform: fargate clusterDomain: corp.example secretName: git]"
	if p := w.Plan(); p.Commits() || fmt.Sprint(unsetOptions(p)) != want {
		t.Errorf("got %q, and edits to %v", unsetOptions(p), p.Commit.Edits.Paths())
	}
}

func TestInitIsAuthoritativeOnlyAboutAnInstallThatItDescribes(t *testing.T) {
	t.Parallel()
	w := fixture.New(t)
	describe := func() *config.Config {
		cfg, err := desire.Describe(&config.Config{}, w.State)
		if err != nil {
			t.Fatal(err)
		}
		return cfg
	}
	if !describe().Authoritative {
		t.Error("the config of a new cluster is not authoritative")
	}
	w.Install("profile: minimal\nlogLevel: debug\ninterval: 5m\nsize: small")
	w.Config = describe()
	if p := w.Plan(); !w.Config.Authoritative || p.Commits() || unsetOptions(p) != nil {
		t.Errorf("the description is not complete: %q", unsetOptions(p))
	}

	w.State.Target.Path = "clusters/other"
	if cfg := describe(); !cfg.Authoritative || cfg.Context != "" {
		t.Errorf("the config of a second cluster has context %q, and authoritative %v", cfg.Context, cfg.Authoritative)
	}
	w.State.Target.Path = fixture.Path
	w.Commit(fixture.Files{fixture.Folder + "gotk-components.yaml": ""})
	if describe().Authoritative {
		t.Error("the config would reset the options that only the cluster has")
	}
}
