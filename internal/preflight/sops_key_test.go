package preflight

import (
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
)

func TestEachFixForAMissingSOPSKeyNamesTheFlag(t *testing.T) {
	w := fixture.New(t)
	w.Configure("profile: minimal\nsops: {}")
	var ids []finding.ID
	for _, f := range Install(w.Config, w.State, w.Plan(), false).Failures() {
		ids = append(ids, f.ID)
		if !strings.Contains(f.Fix, "--sops-age-key-file") || strings.Contains(f.Fix, "set `sops`") {
			t.Errorf("%s: %s", f.ID, f.Fix)
		}
	}
	if !slices.Contains(ids, finding.InputVariable) || !slices.Contains(ids, finding.BuildInputs) {
		t.Errorf("these checks failed: %v", ids)
	}
}
