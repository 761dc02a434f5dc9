package main

import (
	"os"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
)

// What needs no cluster. The rest is in lab/e2e.
func TestCommandLine(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "none")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	if err := os.WriteFile("bad.yaml", []byte("profil: minimal\nsize: tiny\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]struct {
		code int
		says []string
	}{
		"version":                     {0, []string{"fluxstrap", "v2.9.5"}},
		"--version":                   {0, []string{"fluxstrap", "v2.9.5"}},
		"bootstrap github --owner a":  {2, []string{"use `fluxstrap install`"}},
		"upgrade":                     {2, []string{"fluxstrap install --version"}},
		"status -A":                   {2, []string{"fluxstrap doctor"}},
		"install --dryrun":            {2, []string{`did you mean "--dry-run"?`}},
		"instal --path a":             {2, []string{`did you mean "install"?`}},
		"explain [Capacity.Fit]":      {0, []string{"Pending", "Fix", "--allow capacity.fit"}},
		"explain capacity.fat":        {2, []string{`did you mean "capacity.fit"?`}},
		"explain":                     {0, []string{"sync.timeout"}},
		"__complete explain sync.f":   {0, []string{"sync.fetch"}},
		"doctor -o prometheus":        {2, []string{"only for fluxstrap verify"}},
		"verify -o prometheus":        {3, []string{`fluxstrap_verify_success{target=""} 0`, "no kubeconfig"}},
		"rotate --dry-run --yes":      {3, []string{"no kubeconfig"}},
		"version -o JSON":             {0, []string{`"flux": "v2.9.5"`}},
		"completion bash":             {0, []string{"bash completion"}},
		"__complete install --size s": {0, []string{"small"}},
		"install --help":              {0, []string{"--profile", "Examples:", "fluxstrap install --help-all"}},
		"install --help-all":          {0, []string{"--profile", "Examples:", "What to install:"}},
		"help install":                {0, []string{"--profile", "fluxstrap install --help-all"}},
		"__complete install --ssh-r":  {0, []string{"--ssh-rsa-bits"}},
		"instal":                      {2, []string{`did you mean "install"?`}},
		"install -o json --nope":      {2, []string{`"exitCode": 2`, "--nope"}},
		"install --nope -o junit":     {2, []string{`<error message="usage (exit code 2)">unknown flag: --nope`}},
		"instal -o JSON":              {2, []string{`"exitCode": 2`}},
		"version -o junit":            {0, []string{`<testsuites name="fluxstrap version" tests="1" failures="0"`}},
		"install --exit-code":         {2, []string{"--dry-run"}},
		"install -f missing.yaml":     {2, []string{"missing.yaml"}},
		"install -f bad.yaml":         {2, []string{`bad.yaml:1: unknown key "profil"; did you mean "profile"?`, "bad.yaml:2", "small"}},
		"install --allow capacity":    {2, []string{"capacity.fit"}},
		"verify":                      {3, []string{"no kubeconfig"}},
		"init new.yaml --size small":  {0, []string{"wrote new.yaml"}},
	} {
		var out strings.Builder
		code := run(t.Context(), strings.Fields(line), report.Streams{In: strings.NewReader(""), Out: &out, Err: &out})
		for _, phrase := range want.says {
			if code != want.code || !strings.Contains(out.String(), phrase) {
				t.Errorf("%s: want exit %d and %q, got %d:\n%s", line, want.code, phrase, code, &out)
			}
		}
	}
}
