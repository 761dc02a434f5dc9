package lab_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"github.com/fluxcd/pkg/tar"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/release"
)

func testReleases(t *testing.T, l *lab.Lab) {
	host, err := l.NewHost()
	check(t, err)
	minimal := install.MakeDefaultOptions()
	minimal.Components = minimal.Components[:2]
	full := install.MakeDefaultOptions()
	full.Components = append(full.Components, "image-reflector-controller", "image-automation-controller")
	unusual := install.MakeDefaultOptions()
	unusual.Components = append(unusual.Components, "source-watcher")
	unusual.Namespace, unusual.ClusterDomain, unusual.LogLevel = "gitops", "corp.internal", "debug"
	unusual.Registry, unusual.ImagePullSecret, unusual.TolerationKeys = "registry.lab.test/flux", "pull", []string{"a", "b"}
	unusual.NetworkPolicy, unusual.WatchAllNamespaces = false, false

	for version, flux := range map[string]string{release.Old: l.Tools.OldFlux, release.Default: l.Tools.Flux} {
		for _, options := range []install.Options{minimal, full, unusual} {
			if generate(t, host, version, options) != mustRun(t, nil, flux, exportArgs(options)...) {
				t.Errorf("the archive of %s differs from flux %q", version, exportArgs(options))
			}
		}
	}

	next := generate(t, host, release.Next, minimal)
	for _, want := range []string{"fluxcd/source-controller:v1.9.5", "serviceAccountName: kustomize-controller", "name: gitrepositories.source", "name: allow-egress"} {
		if !strings.Contains(next, want) {
			t.Errorf("the manifests of %s lack %q", release.Next, want)
		}
	}
}

// generate downloads a release from the mirror, checks its sum, and renders it.
func generate(t *testing.T, host *githost.Host, version string, options install.Options) string {
	t.Helper()
	assets := strings.TrimPrefix(host.ReleasesURL, host.URL()) + "/download/" + version
	archive := ask(t, host, "", http.MethodGet, assets+"/manifests.tar.gz", "").body
	ask(t, host, "", http.MethodGet, assets+"/flux_"+version[1:]+"_checksums.txt", "").
		expect(t, 200, fmt.Sprintf("%x  manifests.tar.gz\n", sha256.Sum256([]byte(archive))))

	dir := t.TempDir()
	check(t, tar.Untar(strings.NewReader(archive), dir))
	options.Version = version
	manifest, err := install.Generate(options, dir)
	check(t, err)
	return manifest.Content
}

func exportArgs(o install.Options) []string {
	return []string{
		"install", "--export", "--components=" + strings.Join(o.Components, ","), "--namespace=" + o.Namespace,
		"--cluster-domain=" + o.ClusterDomain, "--log-level=" + o.LogLevel, "--registry=" + o.Registry,
		"--image-pull-secret=" + o.ImagePullSecret, "--toleration-keys=" + strings.Join(o.TolerationKeys, ","),
		"--network-policy=" + strconv.FormatBool(o.NetworkPolicy), "--watch-all-namespaces=" + strconv.FormatBool(o.WatchAllNamespaces),
	}
}
