//go:build snapshot

// These tests read dist/, so `make test-release` runs them, after `make snapshot`.

package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
)

const (
	module = "github.com/fluxstrap/fluxstrap"
	dist   = checkout + "/dist"
)

func output(t testing.TB, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), env...)
	return strings.TrimSpace(string(must(process.Output(cmd))(t)))
}

// snapshotVersion is the version that goreleaser gave the snapshot, which must be of this commit.
func snapshotVersion(t testing.TB) string {
	t.Helper()
	var metadata struct{ Version, Commit string }
	if err := json.Unmarshal(must(os.ReadFile(dist+"/metadata.json"))(t), &metadata); err != nil {
		t.Fatal(err)
	}
	if head := output(t, nil, "git", "rev-parse", "HEAD"); metadata.Commit != head {
		t.Fatalf("dist/ is of commit %s, and not of %s: run make snapshot", metadata.Commit, head)
	}
	return metadata.Version
}

// unpack opens an archive or a package with libarchive, which did not make it, and returns the folder.
func unpack(t testing.TB, name string) string {
	t.Helper()
	bsdtar := filepath.Join(must(shared.Tools.Cache.Conda(t.Context(), "libarchive", "3.8.9"))(t), "bsdtar")
	dir := t.TempDir()
	output(t, nil, bsdtar, "-xf", filepath.Join(dist, name), "-C", dir)
	if strings.HasSuffix(name, ".deb") {
		output(t, nil, bsdtar, "-xf", filepath.Join(dir, "data.tar.gz"), "-C", dir)
	}
	return dir
}

func TestReleaseFiles(t *testing.T) {
	version, checksums := snapshotVersion(t), string(must(os.ReadFile(dist+"/checksums.txt"))(t))
	archived := []string{
		"LICENSE", "README.md", "docs/ci.md", "deploy/smoke-test.yaml", "configs/fluxstrap.schema.json", "man/fluxstrap.1.gz", "man/fluxstrap-install.1.gz",
		"completions/fluxstrap.bash", "completions/_fluxstrap", "completions/fluxstrap.fish", "completions/fluxstrap.ps1",
	}
	packaged := []string{
		"usr/share/man/man1/fluxstrap.1.gz", "usr/share/man/man1/fluxstrap-install.1.gz",
		"usr/share/bash-completion/completions/fluxstrap", "usr/share/fish/vendor_completions.d/fluxstrap.fish",
	}
	for _, kind := range []struct {
		os, format, program string
		holds               []string
	}{
		{"linux", "tar.gz", "fluxstrap", archived},
		{"darwin", "tar.gz", "fluxstrap", archived},
		{"windows", "zip", "fluxstrap.exe", archived},
		{"linux", "deb", "usr/bin/fluxstrap", slices.Concat(packaged, []string{"usr/share/zsh/vendor-completions/_fluxstrap", "usr/share/doc/fluxstrap/copyright"})},
		{"linux", "rpm", "usr/bin/fluxstrap", slices.Concat(packaged, []string{"usr/share/zsh/site-functions/_fluxstrap", "usr/share/licenses/fluxstrap/LICENSE"})},
	} {
		for _, arch := range []string{"amd64", "arm64"} {
			name := fmt.Sprintf("fluxstrap_%s_%s_%s.%s", version, kind.os, arch, kind.format)
			t.Run(name, func(t *testing.T) {
				w := &world{TB: t}
				line := fmt.Sprintf("%x  %s\n", sha256.Sum256(must(os.ReadFile(filepath.Join(dist, name)))(t)), name)
				w.expect(strings.Contains(checksums, line), "checksums.txt to hold %q", line)

				dir := unpack(t, name)
				for _, file := range kind.holds {
					info := must(os.Stat(filepath.Join(dir, file)))(t)
					w.expect(info.Size() > 0 && info.Mode()&0o004 != 0, "%s to have content that all may read: %s", file, fs.FormatFileInfo(info))
				}
				program := filepath.Join(dir, kind.program)
				w.expect(must(os.Stat(program))(t).Mode()&0o001 != 0, "a program that all may run")
				build := must(buildinfo.ReadFile(program))(t).String()
				w.expect(containsAll(build, []string{"GOOS=" + kind.os, "GOARCH=" + arch, "CGO_ENABLED=0"}), "a static program for its platform:\n%s", build)
			})
		}
	}
}

// mainJob has a program that lies outside the checkout state its version, install Flux and verify it.
func (w *world) mainJob(program, version string) {
	w.Helper()
	run := func(args ...string) *result { return w.exec(w.command(program, args...), nil) }
	run("version").ok().says("fluxstrap " + version + " (")
	run(w.target("install", "--profile", "minimal", "-o", "json")...).probed("commit")
	w.expect(w.get(workload("app")) != nil, "the workload in the cluster")
	run("verify", "-o", "json").probed("commit")
}

func TestReleaseArchiveRuns(t *testing.T) {
	w, version := newWorld(t), snapshotVersion(t)
	dir := unpack(t, fmt.Sprintf("fluxstrap_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH))
	w.mainJob(filepath.Join(dir, "fluxstrap"), "v"+version)

	page := output(t, nil, "gzip", "-dc", filepath.Join(dir, "man/fluxstrap-install.1.gz"))
	w.expect(containsAll(page, []string{"--profile", "fluxstrap v" + version}), "the flags and the version in the man page:\n%s", page)
	w.expect(!strings.Contains(page, must(os.UserHomeDir())(t)+"/"), "no path of the machine that built it")
}

func TestReleaseHasThePlugin(t *testing.T) {
	dir := unpack(t, fmt.Sprintf("flux-strap_%s_%s_%s.tar.gz", snapshotVersion(t), runtime.GOOS, runtime.GOARCH))
	if help := output(t, nil, filepath.Join(dir, "flux-strap"), "install", "--help"); !strings.Contains(help, "flux strap install") {
		t.Errorf("want the usage of a plugin:\n%s", help)
	}
}

// The commit that is checked out gets a tag in a clone, which stands in for the published repository.
func TestReleaseByGoInstall(t *testing.T) {
	const tag = "v0.99.0"
	w, dir := newWorld(t), t.TempDir()
	clone := filepath.Join(dir, "clone")
	output(t, nil, "git", "clone", "--quiet", "--bare", "--no-tags", checkout, clone)
	output(t, nil, "git", "-C", clone, "update-ref", "refs/tags/"+tag, output(t, nil, "git", "rev-parse", "HEAD"))

	output(t, []string{
		"GIT_CONFIG_GLOBAL=" + w.write("gitconfig", fmt.Sprintf("[url %q]\n\tinsteadOf = https://%s\n", "file://"+clone, module)),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file", "GOPRIVATE=" + module,
		// The other modules come from this machine's cache, and the tag stays out of it.
		"GOPROXY=file://" + output(t, nil, "go", "env", "GOMODCACHE") + "/cache/download", "GOSUMDB=off", "GOMODCACHE=" + filepath.Join(dir, "modules"),
		"GOFLAGS=-modcacherw -trimpath", // -trimpath lets it use what the snapshot has compiled
		"GOBIN=" + dir, "CGO_ENABLED=0",
	}, "go", "install", module+"/cmd/fluxstrap@"+tag)
	w.mainJob(filepath.Join(dir, "fluxstrap"), tag)
}

func TestReleaseIsDownloadedByTheAction(t *testing.T) {
	version, certificate := snapshotVersion(t), must(loopback.NewCertificate(t.TempDir()))(t)
	mux := http.NewServeMux()
	for _, mirror := range []string{"good", "swapped"} {
		prefix := "/" + mirror + "/v" + version + "/"
		mux.Handle(prefix, http.StripPrefix(prefix, http.FileServer(http.Dir(dist))))
	}
	mux.HandleFunc(fmt.Sprintf("/swapped/v%[1]s/fluxstrap_%[1]s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH), func(to http.ResponseWriter, r *http.Request) {
		http.ServeFile(to, r, dist+"/metadata.json")
	})
	server := httptest.NewUnstartedServer(mux)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(certificate.File, certificate.KeyFile))(t)}}
	server.StartTLS()
	defer server.Close()

	w := newWorld(t).with("CURL_CA_BUNDLE=" + certificate.File)
	download := func(mirror, version string) *jobRun {
		return w.action(inputs{"command": "version", "version": version, "releases": server.URL + "/" + mirror}, nil)
	}
	download("good", "v"+version).ok().says("fluxstrap v" + version + " (")
	download("good", "v9.9.9").exits(2).says("cannot download checksums.txt of release v9.9.9")
	download("swapped", "v"+version).exits(2).says("does not have the checksum")
}
