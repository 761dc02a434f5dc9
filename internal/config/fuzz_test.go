package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/spf13/pflag"
)

// planted stands for a secret. An input that holds it by itself proves nothing.
const planted = "hunter2"

// loader returns a Load of a file's content, with no flags and no variables.
func loader(f *testing.F) func(*testing.T, string) (*Config, error) {
	for _, o := range Options() {
		f.Setenv(o.Variable(), "")
	}
	file := filepath.Join(f.TempDir(), "f.yaml")
	return func(t *testing.T, content string) (*Config, error) {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return Load(file, &pflag.FlagSet{})
	}
}

// FuzzLoad holds that a file is refused as a bad config, or each of its clusters is written again with the same meaning.
func FuzzLoad(f *testing.F) {
	examples, err := filepath.Glob("../../configs/*.yaml")
	if err != nil || len(examples) == 0 {
		f.Fatalf("no example configs: %v", err)
	}
	for _, file := range examples {
		content, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(content))
	}
	for _, seed := range []string{
		"", "\ufeffrepo: git@git.example:a/b.git\r\nbranch: 1.10\r\n", `{"path": "/a/./b/", "teams": "a, b:push"}`,
		"branch: &b prod\ncontext: *b\nshards: *b\n", "commitMessageAppendix: |+\n  a\n\n   b\n\n", "lockdown: yes\nstorage: {size: 1Gi}\nnodes: {}\n",
		"controllers: {Helm-Controller: {env: {A: ''}, args: -v}}\nsync: {ignore: ['/*', '!/a'], prune: false}\n",
		"url: git@git.example:a/b/c.git\nshards: a\nclusters: [{name: a, wave: 2}, {name: b, repo: a/b, path: /b}]\n",
		"patches:\n- target: {kind: Deployment}\n  patch: |\n    - op: remove\n      path: /a\n",
	} {
		f.Add(seed)
	}
	load := loader(f)
	f.Fuzz(func(t *testing.T, content string) {
		c, err := load(t, content)
		if err != nil {
			if bad, ok := errors.AsType[*Error](err); !ok || slices.ContainsFunc(bad.Problems, func(p error) bool { return p.Error() == "" }) {
				t.Fatalf("not a config error with its problems: %#v", err)
			}
			return
		}
		members := c.Fleet
		if members == nil {
			members = []Cluster{{Config: c}}
		}
		for _, first := range members {
			written, err := first.Marshal()
			if err != nil {
				t.Fatal(err)
			}
			second, err := load(t, string(written))
			if err != nil {
				t.Fatalf("%v\n%s", err, written)
			}
			sameInFile(t, second, first.Config)
			// Bytes compare the features, in which an empty list and none are the same.
			if again, err := second.Marshal(); err != nil || !bytes.Equal(again, written) {
				t.Errorf("written as\n%s\nand then as\n%s\n%v", written, again, err)
			}
		}
	})
}

// FuzzLoadKeepsSecrets puts a secret where people put one by mistake, with any text around it.
func FuzzLoadKeepsSecrets(f *testing.F) {
	places := []string{
		`repo: "https://me:%s@git.example/a/b"`, `proxy: {url: "http://me:%s@proxy.example"}`, `webhook: {url: "https://me:%s@hooks.example"}`,
		`alerts: {type: slack, addressVariable: "%s"}`, `commitStatus: {tokenVariable: "%s"}`, `sops: {ageKeyVariable: "%s"}`,
		`secrets: [{name: a, fromVariables: {a: "%s"}}]`, `token: "%s"`, `registryCreds: "me:%s"`, `gpgPassphrase: "%s"`,
		`url: "https://me:%s@git.example/a/b"`, `url: "https://%s@git.example/a/b"`, `appPrivateKey: "%s"`, `clusterToken: "%s"`,
	}
	for place := range places {
		f.Add(uint8(place), "", "")
		f.Add(uint8(place), "%", " @")
		f.Add(uint8(place), "#", "")
		f.Add(uint8(place), "1/", "")
	}
	load := loader(f)
	f.Fuzz(func(t *testing.T, place uint8, before, after string) {
		if strings.ContainsAny(before+after, `"\`) { // the secret would leave its place
			return
		}
		c, err := load(t, fmt.Sprintf(places[int(place)%len(places)], before+planted+after))
		written, _ := c.Marshal()
		if err != nil {
			written = []byte(err.Error())
		}
		if bytes.Contains(written, []byte(planted)) {
			t.Errorf("the secret is repeated: %s", written)
		}
	})
}

// FuzzParseRepo holds that the URLs which we write for a repository name that same repository.
func FuzzParseRepo(f *testing.F) {
	for _, seed := range []string{
		"acme/fleet", "gh repo clone acme/fleet", "git@github.com:acme/fleet.git", "ssh://git@ssh.github.com:443/acme/fleet",
		"https://me:pw@Git.Example:8443/acme/.fleet/tree/main?tab=readme#top", "git.example:8443/a/b", "https://[::1]:443/a/b.git", "/!/a/b",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		repo, err := ParseRepo(text)
		if err != nil {
			return
		}
		if repo.IsZero() || !fs.ValidPath(repo.String()) || strings.ContainsAny(repo.Host+repo.String(), "@?#% \\") {
			t.Fatalf("%#v would not stay one repository in a URL", repo)
		}
		forms := map[string]Repo{repo.String(): repo}
		if repo.Host != "" {
			portless := repo
			portless.Host = HostOnly(repo.Host)
			forms = map[string]Repo{repo.HTTPS(): repo, repo.SSH("", portless.Host+":2222"): portless}
		}
		for form, want := range forms {
			if got, err := ParseRepo(form); err != nil || got != want {
				t.Errorf("%s is %#v, %v; want %#v", form, got, err, want)
			}
		}
	})
}

// FuzzParseURL holds that an address which passes has one form, which holds no password and names the same repository over SSH.
func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{
		"https://me@Dev.Example:443/org/a%20b/_git/fleet/", "git clone git@git.example:a/b/c.git", "ssh://me@git.example:2222/~me/fleet", "https://[::1]/fleet.git",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		repo, err := ParseURL(text)
		if err != nil {
			return
		}
		u, err := url.Parse(repo.URL)
		if err != nil {
			t.Fatal(err)
		}
		if _, has := u.User.Password(); has || u.User != nil && !repo.OverSSH() || repo.IsZero() {
			t.Errorf("got %#v", repo)
		}
		if again, err := ParseURL(repo.URL); err != nil || again != repo {
			t.Errorf("%#v became %#v, %v", repo, again, err)
		}
		if ssh, err := ParseURL(repo.SSH("", "ssh.example:2222")); err != nil || ssh.String() != repo.String() {
			t.Errorf("%#v is %#v over SSH, %v", repo, ssh, err)
		}
	})
}

// FuzzCleanPath holds that a path which passes is inside the repository, and in its one form.
func FuzzCleanPath(f *testing.F) {
	for _, seed := range []string{"", "/", "./clusters/edge/", `clusters\edge`, "a/../..", "C:/clusters", "a/.GIT/b", " a b ", "./ a", "\xf2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, folder string) {
		clean, err := CleanPath(folder)
		if err != nil {
			return
		}
		if !fs.ValidPath(clean) || strings.ContainsFunc(clean, unicode.IsControl) || slices.Contains(strings.Split(strings.ToLower(clean), "/"), ".git") {
			t.Errorf("%q is no folder of a repository", clean)
		}
		if again, err := CleanPath(clean); err != nil || again != clean {
			t.Errorf("%q became %q, %v", clean, again, err)
		}
	})
}
