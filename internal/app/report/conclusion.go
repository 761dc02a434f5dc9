package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// whatFailed is the closing sentence of a run with exit code 4. It says only what the failed check has shown.
func (r *Result) whatFailed(cause finding.ID) string {
	var failed []string
	for _, f := range r.Findings.Failures() {
		if !slices.Contains(failed, string(f.ID)) {
			failed = append(failed, string(f.ID))
		}
	}
	if len(failed) > 1 {
		return fmt.Sprintf("Flux is not healthy. These checks failed: %s.", strings.Join(failed, ", "))
	}
	switch cause {
	case finding.ClusterReachable:
		return "The cluster could not be read, so it is not known whether Flux is syncing."
	case finding.FluxInstalled:
		return "Flux is not set up to sync this cluster."
	case finding.SyncSuspended:
		return "Flux is not syncing, because it is suspended."
	case finding.SyncFetch:
		return "Flux is not syncing, because it cannot fetch the repository."
	case finding.SyncArtifact, finding.SyncApply:
		return "Flux is not syncing, because the root Kustomization cannot be applied."
	case finding.SyncHealth:
		return "The root Kustomization waits for an object that is not healthy."
	case finding.ControllerStuck:
		return "A Flux controller has stopped working."
	case finding.NotifyAlert, finding.NotifyWebhook, finding.NotifyStatus:
		return "Flux is syncing, but its notifications do not all work."
	case finding.SyncTimeout:
		return "Flux did not finish before the timeout. It may still be working."
	case finding.SyncTree:
		if failing := r.failingNodes(); failing != "" {
			return failing
		}
		return "A Kustomization or HelmRelease is not ready."
	}
	if strings.HasPrefix(string(cause), "controller.") {
		return "A Flux controller is not running."
	}
	return fmt.Sprintf("Flux is not healthy: the check %s failed.", cause)
}

// failingNodes has a sentence for each kind in the tree of which some objects are failing.
func (r *Result) failingNodes() string {
	const most = 5
	var sentences []string
	for _, kind := range []string{"Kustomization", "HelmRelease"} {
		var total int
		var names []string
		for _, node := range r.Tree.All() {
			if node.Kind != kind {
				continue
			}
			total++
			if node.Health == diagnose.Failed {
				names = append(names, node.Name)
			}
		}
		failing, verb := len(names), "are"
		switch {
		case failing == 0:
			continue
		case failing == 1:
			verb = "is"
		case failing > most:
			names = append(names[:most], "and others")
		}
		sentences = append(sentences,
			fmt.Sprintf("%d of %s %s failing: %s.", failing, finding.Count(total, kind), verb, strings.Join(names, ", ")))
	}
	return strings.Join(sentences, " ")
}
