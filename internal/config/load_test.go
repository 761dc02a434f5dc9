package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
)

// load reads a file f.yaml. Each word is a flag, or NAME=value for a variable.
func load(t *testing.T, content string, words ...string) (*Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("f.yaml", []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := &cobra.Command{}
	for _, o := range Options() {
		t.Setenv(o.Variable(), "")
		AddFlags(cmd, o.Flag)
	}
	for _, word := range words {
		if name, value, _ := strings.Cut(word, "="); !strings.HasPrefix(word, "-") {
			t.Setenv(name, value)
		} else if err := cmd.ParseFlags([]string{word}); err != nil {
			t.Fatal(err)
		}
	}
	return Load("f.yaml", cmd.Flags())
}

func mustLoad(t *testing.T, content string, words ...string) *Config {
	t.Helper()
	c, err := load(t, content, words...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func sameInFile(t *testing.T, got, want *Config) {
	t.Helper()
	for _, o := range Options() {
		if g, w := o.field(got).Interface(), o.field(want).Interface(); o.Key != "" && !reflect.DeepEqual(g, w) {
			t.Errorf("%s = %#v, want %#v", o.Key, g, w)
		}
	}
}

func TestSpellingsReadLikeACleanFile(t *testing.T) {
	const clean = "repo: acme/fleet\nbranch: 1.10\nprofile: minimal\nverify: false\ncomponentsExtra: [helm-controller]\ninterval: 90s\n"
	want := &Config{
		Target: Target{Repo: "acme/fleet", Branch: "1.10"},
		Sizing: Sizing{Profile: Minimal, Extra: []string{"helm-controller"}},
		Sync:   Sync{Interval: 90 * time.Second},
		Run:    Run{Verify: new(false), Timeout: 5 * time.Minute},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	with := func(from, to string) string { return strings.ReplaceAll(clean, from, to) }
	for name, content := range map[string]string{
		"clean":        clean,
		"BOM":          "\ufeff" + clean,
		"CRLF":         with("\n", "\r\n"),
		"UTF-16":       utf16,
		"JSON":         "{\n\t" + `"repo":"acme/fleet","branch":"1.10","profile":"minimal","verify":false,"componentsExtra":["helm-controller"],"interval":"90s"}`,
		"case":         strings.NewReplacer("minimal", "MiniMAL", "helm", "Helm").Replace(clean),
		"no":           with("false", "no"),
		"single value": with("[helm-controller]", "helm-controller"),
		"stray comma":  with("[helm-controller]", "helm-controller, "),
		"null item":    with("[helm-controller]", "\n- helm-controller\n-"),
		"nulls":        clean + "path:\ncomponents: ~\nprivate: null\ntimeout:\n",
		"markers":      "---\n" + clean + "---\n# nothing more\n",
	} {
		t.Run(name, func(t *testing.T) { sameInFile(t, mustLoad(t, content), want) })
	}
}

func TestValues(t *testing.T) {
	for _, tt := range []struct {
		file, words, field string
		want               any
	}{
		{"", "", "Timeout", 5 * time.Minute},
		{"branch: file", "FLUXSTRAP_BRANCH=1.10", "Branch", "1.10"},
		{"branch: file", "FLUXSTRAP_BRANCH=variable --branch=flag", "Branch", "flag"},
		{"verify: true", "--verify=false", "Verify", new(false)},
		{"", "", "Verify", (*bool)(nil)},
		{"branch: &env prod\ncontext: *env", "", "Context", "prod"},
		{"path: &p apps\nsparseCheckout: *p", "", "SparseCheckout", []string{"apps"}},
		{"", "FLUXSTRAP_TOLERATION_KEYS=a,b,", "TolerationKeys", []string{"a", "b"}},
		{"tolerationKeys: [a]", "--toleration-keys=", "TolerationKeys", []string{}},
		{"componentsExtra: []", "", "Extra", []string{}},
		{"components: [source-controller, kustomize-controller]", "--profile=full", "Controllers", []string(nil)},
		{"auth: none", "--token-auth", "Auth", Token},
		{"", "--token-auth=false", "Auth", DeployKey},
		{"auth: none", "--token-auth=false", "Auth", NoAuth},
		{"repo: a/b", "--owner=c --repository=d", "Repo", "c/d"},
		{"repo: https://me:hunter2@git.example/a/b.git", "", "Repo", "https://git.example/a/b"},
		{"version: 2.9.5", "", "Version", "v2.9.5"},
		{"hostname: https://Git.Example:443/", "", "Hostname", "git.example"},
		{"sshHostname: ssh.github.com:443", "", "SSHHostname", "ssh.github.com:443"},
		{"", "--gpg-passphrase=x", "Warnings", []string{"other users of this machine can read --gpg-passphrase; set FLUXSTRAP_GPG_PASSPHRASE instead"}},
	} {
		t.Run(tt.field, func(t *testing.T) {
			c := mustLoad(t, tt.file, strings.Fields(tt.words)...)
			if got := reflect.ValueOf(*c).FieldByName(tt.field).Interface(); !reflect.DeepEqual(got, tt.want) {
				t.Errorf("%q %s: got %#v, want %#v", tt.file, tt.words, got, tt.want)
			}
		})
	}
}

func TestProblems(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for name, tt := range map[string]struct {
		file, words string
		want        []string
	}{
		"all at once": {"brnach: main\nprofile: minmal\nssh-hostname: h\nverify: maybe\nnamespace: A_b", "", []string{
			`f.yaml:1: unknown key "brnach"; did you mean "branch"?`,
			`f.yaml:3: unknown key "ssh-hostname"; did you mean "sshHostname"?`,
			"f.yaml:4: verify: expected true or false",
			`f.yaml:2: profile: "minmal" is not one of auto, minimal, standard, full; did you mean "minimal"?`,
			`f.yaml:5: namespace: "A_b"`,
		}},
		"flag only": {"fluxBinary: x\ntokenFile: x\ngithubToken: x\nowner: x", "", []string{
			"use --flux-binary or the environment variable FLUXSTRAP_FLUX_BINARY", "use --token-file", "set GITHUB_TOKEN", "write `repo: owner/name`",
		}},
		"bare number": {"interval: 60\ntimeout: 1.5", "", []string{"interval: expected a duration such as 90s", "timeout: expected a duration"}},
		"variables": {"", "FLUXSTRAP_TIMEOUT=60 FLUXSTRAP_YES=sure FLUXSTRAP_SIZE=tiny", []string{
			`FLUXSTRAP_TIMEOUT: "60" is not a duration`, `FLUXSTRAP_YES: "sure" is not true or false`, `FLUXSTRAP_SIZE: "tiny"`,
		}},
		"twice":           {"branch: a\nbranch: b", "", []string{"f.yaml:2: branch is set twice (first at f.yaml:1)"}},
		"merge":           {"<<: {branch: a}", "", []string{"f.yaml:1: a merge with <<"}},
		"list for text":   {"branch: [a]", "", []string{"branch: expected text"}},
		"no mapping":      {"acme/fleet", "", []string{"f.yaml:1: expected keys and values"}},
		"syntax":          {"a: b\n\tc: d", "", []string{"f.yaml:2: this line is indented with a tab"}},
		"second document": {"branch: a\n---\nbranch: b", "", []string{"f.yaml:2: a second YAML document"}},
		"too large":       {strings.Repeat("#", maxFileSize+1), "", []string{"at most 1 MiB"}},
		"alias bomb":      {bomb, "", []string{"excessive aliasing"}},
		"conflict":        {"", "--auth=none --token-auth", []string{"--token-auth: conflicts with --auth"}},
		"no core":         {"components: source-controller", "", []string{"cannot sync without kustomize-controller"}},
		"short version":   {"version: 2.9", "", []string{`"2.9" is not a full version`}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(t, tt.file, strings.Fields(tt.words)...)
			var bad *Error
			if !errors.As(err, &bad) || len(bad.Problems) != len(tt.want) {
				t.Fatalf("want %d problems, got %v", len(tt.want), err)
			}
			for i, want := range tt.want {
				if !strings.Contains(bad.Problems[i].Error(), want) {
					t.Errorf("got %q, want %q", bad.Problems[i], want)
				}
			}
		})
	}
}

func TestMarshalRoundTrips(t *testing.T) {
	for _, words := range [][]string{
		nil,
		{"--owner=acme", "--repository=fleet", "--branch=1.10", "--path=/", "--token-auth", "--network-policy=false", "--interval=90s"},
		{"--repo=https://me:hunter2@git.example:8443/a/b", "--gpg-passphrase=hunter2", "--branch=null", "--components-extra=", "--team=a,b:push"},
		{"--commit-message=fix: #1", "--commit-message-appendix=one\ntwo\n", "--ssh-rsa-bits=4096", "--allow=capacity.fit"},
	} {
		want := mustLoad(t, "", words...)
		text, err := want.Marshal()
		if err != nil || strings.Contains(string(text), "hunter2") {
			t.Fatalf("%v: %s", err, text)
		}
		got := mustLoad(t, string(text))
		if sameInFile(t, got, want); got.Source != want.Source {
			t.Errorf("repository = %#v, want %#v", got.Source, want.Source)
		}
	}
}

func TestForceComesOnlyFromTheCommandLine(t *testing.T) {
	t.Setenv("FLUXSTRAP_FORCE", "true")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Bool("force", false, "")
	if c, err := Load("", flags); err != nil || c.Force || c.Allow != nil || len(c.Warnings) != 1 {
		t.Errorf("with the environment variable: got force %t, the warnings %q and %v", c.Force, c.Warnings, err)
	}
	if err := flags.Set("force", "true"); err != nil {
		t.Fatal(err)
	}
	if c, err := Load("", flags); err != nil || !c.Force || c.Warnings != nil {
		t.Errorf("with the flag: got force %t, the warnings %q and %v", c.Force, c.Warnings, err)
	}
}
