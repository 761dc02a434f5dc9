package plan

import (
	"errors"
	"slices"
	"testing"

	"filippo.io/age"
)

func TestBothKindsOfAgeKeyAreRead(t *testing.T) {
	classic, classicErr := age.GenerateX25519Identity()
	hybrid, err := age.GenerateHybridIdentity()
	if err := errors.Join(classicErr, err); err != nil {
		t.Fatal(err)
	}
	got := recipients(map[string]string{"keys.agekey": "# ours\n" + classic.String() + "\n" + hybrid.String(), "other": classic.String()})
	if !slices.Equal(got, []string{classic.Recipient().String(), hybrid.Recipient().String()}) {
		t.Errorf("got %.30q", got)
	}
}
