package chart

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	helmregistry "helm.sh/helm/v4/pkg/registry"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// index serves a chart repository under any path. Each later version was created a day later.
func index(t *testing.T, archivesAt string, versions ...string) http.HandlerFunc {
	files := map[string][]byte{"index.yaml": []byte("entries:\n  app:\n")}
	for day, version := range versions {
		files[version+".tgz"] = pack(t, app(version, nil))
		files["index.yaml"] = fmt.Appendf(files["index.yaml"],
			"  - {version: '%s', created: '2026-01-%02dT00:00:00Z', urls: ['%s%[1]s.tgz']}\n", version, day+1, archivesAt)
	}
	return func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(files[path.Base(r.URL.Path)]) }
}

func TestTheVersionFromAnIndex(t *testing.T) {
	server := serve(t, index(t, "", "1.0.0", "v1.2.0", "1.18", "20240115", "2.0.0-rc.1", "0.5.0+b", "0.5.0+a"))
	for wanted, want := range map[string]string{
		"":          "app v1.2.0",
		"*":         "app v1.2.0",
		">=1.0.0":   "app v1.2.0",
		"1.0.0":     "app 1.0.0",
		"1.18":      "app 1.18",
		">=2.0.0-0": "app 2.0.0-rc.1",
		"0.x":       "app 0.5.0+a",
		"3.x":       "none of its 7 versions matches 3.x",
		"newest":    `"newest" is not a version or a range`,
	} {
		t.Run(wanted, func(t *testing.T) {
			wantText(t, outcome(t, Origin{URL: server.URL, Chart: "app", Version: wanted}), want)
		})
	}
}

func TestTheVersionFromARegistry(t *testing.T) {
	server := serve(t, newRegistry(t, "1.0.0", "1.1.0_build", "v1.2.0", "1.18", "20240115", "2.0.0-rc.1"))
	access := Access{PlainHTTP: true}
	ofHelmRepository := func(version string) Origin {
		return Origin{URL: ociURL(server, "/charts"), Chart: "app", Version: version, Access: access}
	}
	ofOCIRepository := func(ref sourcev1.OCIRepositoryRef, mediaType string) Origin {
		return Origin{URL: ociURL(server, "/charts/app"), Artifact: &ref, MediaType: mediaType, Access: access}
	}
	type ref = sourcev1.OCIRepositoryRef
	for name, c := range map[string]struct {
		origin Origin
		want   string
	}{
		"Helm skips short tags and v":  {ofHelmRepository("*"), "app 1.1.0+build"},
		"a short version is a range":   {ofHelmRepository("1.18"), "none of its 6 versions matches"},
		"an exact version may have v":  {ofHelmRepository("v1.2.0"), "app v1.2.0"},
		"an exact version with +":      {ofHelmRepository("1.1.0+build"), "app 1.1.0+build"},
		"semver skips only short tags": {ofOCIRepository(ref{SemVer: ">=1.0.0"}, ""), "app v1.2.0"},
		"semver is never a tag":        {ofOCIRepository(ref{SemVer: "1.18"}, ""), "none of its 6 versions matches"},
		"_ is not + for any layer":     {ofOCIRepository(ref{SemVer: "<1.2.0"}, ""), "app 1.0.0"},
		"_ is + for a chart's layer": {
			ofOCIRepository(ref{SemVer: "<1.2.0"}, helmregistry.ChartLayerMediaType), "app 1.1.0+build",
		},
		"a filter":           {ofOCIRepository(ref{SemVer: ">=1.0.0-0", SemverFilter: "rc"}, ""), "app 2.0.0-rc.1"},
		"a tag":              {ofOCIRepository(ref{Tag: "1.18"}, ""), "app 1.18"},
		"another media type": {ofOCIRepository(ref{Tag: "1.0.0"}, "text/plain"), "has no layer of type text/plain"},
	} {
		t.Run(name, func(t *testing.T) { wantText(t, outcome(t, c.origin), c.want) })
	}
}

func TestATokenInTheURLIsSentAndNeverShown(t *testing.T) {
	charts := index(t, "archives/", "1.0.0")
	server := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("sig") {
		case "planted-good":
			charts(w, r)
		case "planted-reset":
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	for _, c := range []struct{ token, version, want string }{
		{"planted-good", "1.0.0", "app 1.0.0"},
		{"planted-good", "2.0.0", "none of its 1 versions"},
		{"planted-expired", "1.0.0", ErrDenied.Error()},
		{"planted-reset", "1.0.0", ErrUnreachable.Error()},
	} {
		got := outcome(t, Origin{URL: server.URL + "/stable?sig=" + c.token, Chart: "app", Version: c.version})
		if !strings.Contains(got, c.want) || strings.Contains(got, "planted") {
			t.Errorf("want %q without the token, got %q", c.want, got)
		}
	}
}

func TestThePasswordGoesToAnotherHostOnlyWithPassCredentials(t *testing.T) {
	archives := serve(t, withLogin(index(t, "", "1.0.0")))
	server := serve(t, withLogin(index(t, archives.URL+"/", "1.0.0")))
	o := Origin{URL: server.URL, Chart: "app", Access: Access{Username: "robot", Password: "letmein"}}
	wantText(t, outcome(t, o), archives.Listener.Addr().String()+": access is denied")
	o.Access.PassCredentials = true
	wantText(t, outcome(t, o), "app 1.0.0")
}

func TestTheWaysToReachARegistry(t *testing.T) {
	charts := newRegistry(t, "1.0.0")
	plain, private := serve(t, charts), serve(t, withLogin(charts))
	secure, ca := serveTLS(t, charts)
	// The registry behind the proxy has no chart for those who ask it directly.
	hidden := serve(t, http.NotFoundHandler())
	dockerConfig := func(host string) secret.Value {
		return secret.Value(`{"auths": {"` + host + `": {"username": "robot", "password": "letmein"}}}`)
	}
	logins := []secret.Value{dockerConfig("other.example.com"), dockerConfig(private.Listener.Addr().String())}
	const found = "app 1.0.0"
	for name, c := range map[string]struct {
		url    string
		access Access
		want   string
	}{
		"a private authority":          {ociURL(secure, ""), Access{CA: ca}, found},
		"an unknown authority":         {ociURL(secure, ""), Access{}, "unknown authority"},
		"insecure, with any authority": {ociURL(secure, ""), Access{MayBePlainHTTP: true, AnyCertificate: true}, found},
		"insecure, with the wrong one": {ociURL(secure, ""), Access{MayBePlainHTTP: true}, "unknown authority"},
		"insecure, with no TLS":        {ociURL(plain, ""), Access{MayBePlainHTTP: true}, found},
		"no TLS":                       {ociURL(plain, ""), Access{}, ErrUnreachable.Error()},
		"the second pull Secret":       {ociURL(private, ""), Access{PlainHTTP: true, DockerConfigs: logins}, found},
		"another registry's login": {
			ociURL(private, ""), Access{PlainHTTP: true, DockerConfigs: logins[:1]}, ErrDenied.Error(),
		},
		"a proxy":  {ociURL(hidden, ""), Access{PlainHTTP: true, Proxy: secret.Value(plain.URL)}, found},
		"no proxy": {ociURL(hidden, ""), Access{PlainHTTP: true}, "not found"},
	} {
		t.Run(name, func(t *testing.T) {
			o := Origin{URL: c.url + "/charts/app", Artifact: &sourcev1.OCIRepositoryRef{Tag: "1.0.0"}, Access: c.access}
			wantText(t, outcome(t, o), c.want)
		})
	}
}

func TestFindArtifact(t *testing.T) {
	server := serve(t, withLogin(newRegistry(t, "1.0.0")))
	o := Origin{
		URL: ociURL(server, "/charts/app"), Artifact: &sourcev1.OCIRepositoryRef{SemVer: "1.x"}, Access: Access{PlainHTTP: true},
	}
	if err := (&Client{}).FindArtifact(t.Context(), o); !errors.Is(err, ErrDenied) {
		t.Errorf("want access to be denied without the login, got %v", err)
	}
	o.Access.Username, o.Access.Password = "robot", "letmein"
	check(t, (&Client{}).FindArtifact(t.Context(), o))
}
