package behaviour

import (
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

func withoutDriftDetection(c *cluster) (touched []Touched) {
	before := c.Before(flux.Helm)
	mode := "warn"
	if before.Gate("CorrectDrift", true) {
		mode = "enabled"
	}
	for _, o := range c.of(helmv2.HelmReleaseKind) {
		if before.Gate("DetectDrift", false) && !has(o, "spec.driftDetection") {
			touched = append(touched, Touched{Object: o, Cause: "spec", Note: "driftDetection: {mode: " + mode + "}"})
		}
	}
	return touched
}

func (c *cluster) keepsHelm3() bool {
	return c.Tree.Flux.Arguments(flux.Helm).Gate(flux.Helm3Gate, false)
}

func withHelm4Defaults(c *cluster) (touched []Touched) {
	for _, o := range c.of(helmv2.HelmReleaseKind) {
		waits := !isOn(o, "spec.install.disableWait") || !isOn(o, "spec.upgrade.disableWait")
		if !c.keepsHelm3() && waits && !has(o, "spec.waitStrategy") {
			touched = append(touched, Touched{Object: o})
		}
	}
	return touched
}

func withoutHistory(c *cluster) (touched []Touched) {
	for _, live := range c.Live {
		o := scan.Object{Unstructured: live}
		if o.GetKind() == helmv2.HelmReleaseKind && has(o, "status.lastReleaseRevision") && !has(o, "status.history") {
			touched = append(touched, Touched{Object: c.byRef[o.Ref()]})
		}
	}
	return touched
}

func withObjectsBesideCRDs(c *cluster) (touched []Touched) {
	for _, r := range c.Tree.Releases {
		if r.BesideCRDs != nil {
			touched = append(touched, Touched{Object: r.Object, Note: strings.Join(finding.First(3, r.BesideCRDs), ", ")})
		}
	}
	return touched
}

func withPatchedHooks(c *cluster) (touched []Touched) {
	for _, o := range c.of(helmv2.HelmReleaseKind) {
		if c.keepsHelm3() || !has(o, "spec.postRenderers") || has(o, "spec.postRenderStrategy") {
			continue
		}
		switch r := c.Tree.RenderingOf(o.Ref()); {
		case r == nil:
			touched = append(touched, Touched{Object: o, Cause: "spec.postRenderers", Note: "if its chart has hooks"})
		case len(r.Hooks) > 0 || r.HasDeleteHooks:
			touched = append(touched, Touched{Object: o, Cause: "spec.postRenderers"})
		}
	}
	return touched
}

// withExternalSchemas is sure only if the upgrade is known to bring helm-controller 1.7.3.
func withExternalSchemas(c *cluster) (touched []Touched) {
	version := flux.VersionOfImage(flux.ManagerOf(c.Tree.Flux.Controller(flux.Helm)).Image)
	for _, r := range c.Tree.Releases {
		if r.ExternalSchemas {
			unsure := !flux.HelmControllerRejectsExternalSchemas(version)
			touched = append(touched, Touched{Object: r.Object, Note: "chart " + r.Name, Unsure: unsure})
		}
	}
	return touched
}
