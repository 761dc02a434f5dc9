package sops

import (
	"bytes"
	"strings"
	"testing"
)

func TestRekeyKeepsTheValuesAndLocksOutTheOldKey(t *testing.T) {
	old := testKeys(t, "test.agekey")[0]
	next, err := NewAgeKey(old)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"keystore.der", "settings.json", "values.yaml", "variables.env", "my.ini", "secret.yaml"} {
		for _, newline := range []string{"\n", "\r\n"} {
			content, format := []byte(strings.ReplaceAll(testFile(t, name), "\n", newline)), FormatOf(name)
			before, _ := Decrypt(content, format, format, []Key{old})
			if before.Content == nil && newline != "\n" { // SOPS cannot read this format with those line ends
				continue
			}
			rekeyed, err := Rekey(content, old, next)
			after, _ := Decrypt(rekeyed, format, format, []Key{next})
			if err != nil || !bytes.Equal(after.Content, before.Content) || IsFor(rekeyed, old) {
				t.Errorf("%s with %q: got %q and %v", name, newline, after.Content, err)
			}
		}
	}
}

func TestRekeyRefusesToDropAnotherKindOfKey(t *testing.T) {
	old := testKeys(t, "test.agekey")[0]
	if _, err := Rekey([]byte(testFile(t, "groups.yaml")), old, old); err == nil || !strings.Contains(err.Error(), "key_groups") {
		t.Errorf("got %v", err)
	}
}
