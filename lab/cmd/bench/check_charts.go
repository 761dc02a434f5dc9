package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/fluxstrap/fluxstrap/lab/charts"
	"github.com/fluxstrap/fluxstrap/lab/process"
	"github.com/fluxstrap/fluxstrap/lab/tools"
)

const helmVersion = "4.2.0"

// chartOf makes a tenth of the releases Cilium, a tenth cert-manager, and the others podinfo.
func chartOf(release int) string { return charts.Reals()[min(release%10, 2)].Name }

// addReleases adds a Kustomization with HelmReleases of real charts to a tree, and fills the cache with those charts.
func (b checkBench) addReleases(ctx context.Context, dir string, count int) error {
	index := "entries:\n"
	for _, c := range charts.Reals() {
		archive, err := c.Archive(ctx)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(b.dir, c.Name+".tgz"), archive, 0o600); err != nil {
			return err
		}
		index += fmt.Sprintf("  %[1]s: [{version: 1.0.0, urls: [%[1]s.tgz]}]\n", c.Name)
	}
	server := httptest.NewServer(http.FileServer(http.Dir(b.dir)))
	defer server.Close()

	files := map[string]string{
		filepath.Join(b.dir, "index.yaml"): index,
		filepath.Join(dir, clusterPath, "releases.yaml"): kustomization("releases", "releases",
			"  targetNamespace: default\n"),
		filepath.Join(dir, "releases", "source.yaml"): "{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, " +
			"metadata: {name: charts}, spec: {url: '" + server.URL + "'}}",
	}
	for i := range count {
		files[filepath.Join(dir, "releases", fmt.Sprint(i, ".yaml"))] = fmt.Sprintf(releaseManifest, i, chartOf(i))
	}
	if err := writeFiles(files); err != nil {
		return err
	}
	fetch := exec.CommandContext(ctx, b.fluxstrap, "check", "--fetch")
	fetch.Dir, fetch.Env = dir, []string{"HOME=" + b.dir, "TMPDIR=" + b.dir}
	_, err := process.Output(fetch)
	return err
}

const releaseManifest = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: release-%d
spec:
  interval: 1h
  chart:
    spec: {chart: %s, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}
`

// editRelease changes the values of one release of podinfo.
func editRelease(dir string) error {
	edited := fmt.Sprintf(releaseManifest, 2, chartOf(2)) + "  values: {replicaCount: 2}\n"
	return os.WriteFile(filepath.Join(dir, "releases", "2.yaml"), []byte(edited), 0o600)
}

// thenHelm returns a shell command that runs another one, and then `helm template` for each release, two at a time.
func (b checkBench) thenHelm(ctx context.Context, first string, releases int) (string, error) {
	cache, err := tools.UserCache(b.log)
	if err != nil {
		return "", err
	}
	bin, err := cache.Conda(ctx, "kubernetes-helm", helmVersion)
	var arguments []string
	for i := range releases {
		arguments = append(arguments, fmt.Sprintf("release-%d %s.tgz", i, chartOf(i)))
	}
	return fmt.Sprintf("%s && cd \"$HOME\" && echo %s | xargs -n 2 -P 2 %q template >/dev/null", first,
		strings.Join(arguments, " "), filepath.Join(bin, "helm")), err
}
