package finding

import (
	"errors"
	"testing"
)

func TestOnlyFailuresThatAreNotWaivedRefuse(t *testing.T) {
	list := List{CapacityFit.Failf("full"), ClusterVersion.Failf("old"), CapacityQuota.Unknownf("unseen"), CRDPresent.Warnf("odd")}
	for want, waive := range map[string][]ID{"full; old": nil, "old": {CapacityFit, CapacityQuota}} {
		var refusal *Refusal
		if err := list.Waive(waive).Err(); !errors.As(err, &refusal) || err.Error() != want {
			t.Errorf("waiving %v: got %v, want %s", waive, err, want)
		}
	}
	waived := list.Waive([]ID{CapacityFit, ClusterVersion, CapacityQuota})
	if waived.Err() != nil || waived[0].Status != Warn || !waived[0].Waived || waived[2].Status != Unknown || list[0].Status != Fail {
		t.Errorf("waived %+v of %+v", waived, list)
	}
}
