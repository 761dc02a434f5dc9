package sops

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// SOPS wrote the files in testdata: see write.sh there.

func testFile(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func testKeys(t testing.TB, names ...string) []Key {
	t.Helper()
	data := map[string]string{}
	for _, name := range names {
		data[name] = testFile(t, name)
	}
	return Stored(data)
}

func TestFilesGetTheBytesThatSOPSGives(t *testing.T) {
	keys := testKeys(t, "test.agekey", "test.asc")
	for _, name := range []string{
		"keystore.der", "settings.json", "values.yaml", "variables.env", "my.ini",
		"secret.yaml", "pgp.yaml", "patch.yaml", "groups.yaml",
	} {
		content, format := []byte(testFile(t, name)), FormatOf(name)
		plain, err := Decrypt(content, format, format, keys)
		if want := testFile(t, "decrypted/"+name); err != nil || string(plain.Content) != want {
			t.Errorf("%s: got %q and the error %v, want %q", name, plain.Content, err, want)
		}
		if detected, encrypted := Detect(content); !encrypted || detected != format && format != Binary {
			t.Errorf("%s: detected the format %q", name, detected)
		}
		if _, encrypted := Detect(plain.Content); encrypted {
			t.Errorf("%s: the plain text counts as encrypted", name)
		}
	}
}

func TestOnlyEncryptedValuesAreListed(t *testing.T) {
	for name, want := range map[string][]secret.Value{
		"secret.yaml":   {"planted-password"},
		"settings.json": {"<eu>", "5432", "0.5"},
	} {
		plain, err := Decrypt([]byte(testFile(t, name)), FormatOf(name), JSON, testKeys(t, "test.agekey"))
		if err != nil || !slices.Equal(plain.Values, want) {
			t.Errorf("%s: got %d values and the error %v", name, len(plain.Values), err)
		}
	}
}

func TestAFileForOtherKeysIsNotDecrypted(t *testing.T) {
	for name, key := range map[string]string{
		"secret.yaml": "test.asc", "pgp.yaml": "test.agekey", "groups.yaml": "test.agekey",
	} {
		if _, err := Decrypt([]byte(testFile(t, name)), YAML, YAML, testKeys(t, key)); !errors.Is(err, ErrNoKey) {
			t.Errorf("%s with only %s: got %v", name, key, err)
		}
	}
}

func TestADamagedFileIsRefusedWithItsCause(t *testing.T) {
	text := testFile(t, "secret.yaml")
	edited := func(from, to string) string { return strings.Replace(text, from, to, 1) }
	for name, c := range map[string]struct{ text, want string }{
		"a renamed key":   {edited("password:", "pass:"), "the value at stringData.pass was changed, renamed or moved"},
		"a changed value": {edited(",data:", ",data:AAAA"), "the value at stringData.password was changed"},
		"a value added in plain text": {
			edited("stringData:\n", "stringData:\n    new: planted\n"), "stringData.new is not encrypted",
		},
		"all lines commented out": {"#" + strings.ReplaceAll(text, "\n", "\n#"), "no SOPS metadata"},
		"a merge conflict":        {"<<<<<<< HEAD\n" + text, "not valid YAML"},
		"an alias inside itself":  {"a: &a [*a]\n" + text, "exceeds a limit"},
	} {
		_, err := Decrypt([]byte(c.text), YAML, YAML, testKeys(t, "test.agekey"))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "planted") {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

// FuzzDecrypt checks that no file causes a panic, in any pair of formats.
func FuzzDecrypt(f *testing.F) {
	keys := testKeys(f, "test.agekey")
	for _, name := range []string{"keystore.der", "settings.json", "values.yaml", "variables.env", "my.ini"} {
		f.Add(testFile(f, name))
	}
	formats := []Format{YAML, JSON, Dotenv, INI, Binary}
	f.Fuzz(func(t *testing.T, text string) {
		for _, from := range formats {
			for _, to := range formats {
				if plain, err := Decrypt([]byte(text), from, to, keys); err != nil && plain.Content != nil {
					t.Errorf("%s to %s: got content with the error %v", from, to, err)
				}
			}
		}
	})
}
