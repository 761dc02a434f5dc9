package secret

import "testing"

func TestMask(t *testing.T) {
	const domain = "tiger-lily.garden.example"
	for _, tt := range []struct {
		name       string
		value      Value
		text, want string
	}{
		{"as it is", domain, "ConfigMap/default/site." + domain + " is gone", "ConfigMap/default/site.*** is gone"},
		{"with other punctuation", domain, "tiger-lily-garden.example-tls", "***-tls"},
		{"in another case", domain, "TIGER_LILY_GARDEN_EXAMPLE", "***"},
		{"its start", domain, "host tiger-lily failed", "host *** failed"},
		{"its parts", domain, "tiger-lily-dot-garden.example", "***-dot-***"},
		{"with its punctuation", "#p4ss!", "bad #p4ss! here", "bad *** here"},
		{"only punctuation", "!@#$%^", "a !@#$%^ b", "a *** b"},
		{"quoted", `a"b\c`, `Invalid value: "a\"b\\c"`, `Invalid value: "***"`},
		{"in JSON", "a<b&c", `"a\u003cb\u0026c"`, `"***"`},
		{"in a URL", "p@/ss w", "?a=p%40%2Fss+w&b", "?a=***&b"},
		{"in base64", "hunter2hunter2", "data: aHVudGVyMmh1bnRlcjI=", "data: ***="},
		{"wrapped", "correct horse battery", "is correct\n    horse battery.", "is ***\n    ***."},
		{"without its line breaks", "ab\ncd\n", "abcd and ab\ncd", "*** and ***\n***"},
		{"after Redact", "db://me:hunter2@h/x", "db://me:***@h/x", "***"},
		{"not in English", "Пароль-Секрет", "ПАРОЛЬ.секрет!", "***!"},
		{"short, as a whole word", "eu", "the queue in eu-1", "the queue in ***-1"},
		{"short, in colour", "eu", "\x1b[1meu\x1b[m", "\x1b[1m***\x1b[m"},
		{"short, after a quoted line break", "4711", `bad\n4711`, `bad\n***`},
		{"a small number", "1", "1 of 10 failed", "1 of 10 failed"},
		{"a truth value", "True", "Ready is True", "Ready is True"},
		{"a usual name", "flux-system", "flux-system/apps", "flux-system/apps"},
		{"empty", " \n", "a b", "a b"},
		{"a folder's name", "production", "clusters/production", "clusters/production"},
		{"a part that names a file", "nextcloud.acme.example", "HelmRelease nextcloud", "HelmRelease nextcloud"},
		{"the whole of that value", "nextcloud.acme.example", "host nextcloud.acme.example", "host ***"},
		{"a part that is a usual word", "my-repository-key", "the repository", "the repository"},
		{"a word of a file", "replicas=3\ninterval=5\n", "set the interval", "set the interval"},
	} {
		var masker Masker
		masker.Public("clusters/production/nextcloud.yaml")
		masker.Hide(tt.value)
		if got := masker.Mask(tt.text); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}
