package secret

import (
	"strings"
	"testing"
)

// FuzzRedact holds that each kind of credential is masked, whatever stands before and after it.
func FuzzRedact(f *testing.F) {
	const planted = "HUNTER2HUNTER2HUNTER2"
	shapes := []string{
		"ghp_" + planted, "ghs_1_a.b-" + planted, "github_pat_" + planted, "AGE-SECRET-KEY-1" + planted,
		"https://me:" + planted + "@git.example", "https://:" + planted + "@git.example", "https://me@corp.example:" + planted + "@git.example",
		"https://" + planted + planted + "@git.example", "eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiIxIn0." + planted, "https://hooks.slack.com/services/T/B/" + planted,
		"-----BEGIN RSA\n  PRIVATE KEY-----" + planted, "-----BEGIN OPENSSH PRIVATE KEY-----\n" + planted, "-----BEGIN PGP PRIVATE KEY BLOCK-----\n" + planted,
	}
	for shape := range shapes {
		f.Add(uint8(shape), "", "")
		f.Add(uint8(shape), `{"msg":"bad\n`, `"}`)
		f.Add(uint8(shape), "token%3D", "&a=b")
	}
	f.Fuzz(func(t *testing.T, shape uint8, before, after string) {
		if strings.Contains(before+after, planted) {
			return
		}
		if got := Redact(before + shapes[int(shape)%len(shapes)] + after); strings.Contains(got, planted) || !strings.Contains(got, Mask) {
			t.Errorf("got %q", got)
		}
		// With none of the marks of a credential, text stays as it is.
		if !strings.ContainsAny(before, "_-/.") && Redact(before) != before {
			t.Errorf("%q became %q", before, Redact(before))
		}
	})
}
