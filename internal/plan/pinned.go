package plan

import (
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// AwaitedPin returns what a running Flux follows, such as "tag v1", if a person must first move that to the planned
// files. Until then, Flux would undo whatever the run applies. It is empty for any other run.
func (p *Plan) AwaitedPin(install *state.Install) string {
	if !writesFiles(p) || !install.FromGit() || install.Root == nil || p.Moves || p.Takeover.Tool != "" {
		return ""
	}
	pin := render.Pin(p.Source)
	if pin != render.Pin(install.Source) {
		return ""
	}
	commitsOnly := p.Commits() && (p.Kind == Update || p.Kind == Upgrading)
	otherVersion := install.Version() != "" && install.Version() != p.Components.Version
	if commitsOnly || otherVersion && hasAppliedItsSource(install) {
		return pin
	}
	return ""
}

func hasAppliedItsSource(install *state.Install) bool {
	root, artifact := install.Root, install.Source.Status.Artifact
	return artifact != nil && artifact.Revision == root.Status.LastAppliedRevision && !root.Spec.Suspend &&
		kube.IsReady(root.Status.Conditions)
}

func pinOf(source *kube.Source) string {
	if source == nil {
		return ""
	}
	return render.Pin(source)
}
