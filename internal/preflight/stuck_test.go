package preflight

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

func TestARequestThatWaitsForTwentyFiveMinutes(t *testing.T) {
	then := time.Now().Add(-25 * time.Minute).UTC().Format(time.RFC3339)
	asked := fmt.Sprintf(`metadata:
  annotations: {reconcile.fluxcd.io/requestedAt: %[1]q}
  managedFields: [{manager: helm-controller, operation: Update, subresource: status, time: %[1]q}]
status: {conditions: [{type: Reconciling, status: 'True', reason: Progressing}]}`, then)
	for change, isStuck := range map[string]bool{
		"{}": true, "spec: {upgrade: {timeout: 30m}}": false, "metadata: {deletionTimestamp: '" + then + "'}": false,
	} {
		w := fixture.New(t)
		w.Install("profile: standard")
		w.Apply(fixture.HelmRelease("web"))
		w.Patch("HelmRelease/flux-system/web", "", asked)
		w.Patch("HelmRelease/flux-system/web", "", change)
		findings := planWith(plan.ForDoctor, Doctor)(t, w)
		if slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.ID == finding.ControllerStuck }) != isStuck {
			t.Errorf("%s: got %v", change, findings)
		}
	}
}
