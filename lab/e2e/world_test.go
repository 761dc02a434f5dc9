package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

const (
	path   = "clusters/lab"
	folder = path + "/flux-system/"
	fluxNS = "flux-system"
)

type files = map[string]string

// world is a cluster, a Git host with one repository, and a workstation.
type world struct {
	testing.TB
	cluster *cluster.Cluster
	host    *githost.Host
	repo    *githost.Repo
	// home is also the working folder.
	home string
	// env is laid over the lab's variables.
	env []string
	// onProgress, if set, sees stderr as it is written.
	onProgress func(text string)
}

// newWorld starts a cluster and a private repository that holds a README and a workload.
func newWorld(t *testing.T, nodes ...cluster.Node) *world {
	t.Helper()
	t.Parallel()
	return startWorld(t, cluster.Options{Nodes: nodes})
}

func startWorld(t testing.TB, options cluster.Options) *world {
	t.Helper()
	w := &world{TB: t}
	return w.onCluster(options).withRepo(githost.RepoOptions{Files: starter(nil)})
}

func starter(more files) files {
	all := files{"README.md": "# fleet\n", path + "/app.yaml": configMap("app")}
	maps.Copy(all, more)
	return all
}

// onCluster returns the same repository and workstation, with a new cluster.
func (w *world) onCluster(options cluster.Options) *world {
	w.Helper()
	next := *w
	next.cluster = must(shared.NewCluster(w.Context(), options))(w)
	w.Cleanup(func() {
		if w.Failed() && os.Getenv("LAB_LOGS") != "" {
			w.Log(next.cluster.Logs(15))
		}
		next.cluster.Close()
	})
	return &next
}

// withRepo returns the same cluster, with a new host, repository and workstation.
func (w *world) withRepo(options githost.RepoOptions) *world {
	w.Helper()
	next := *w
	next.host = must(shared.NewHost())(w)
	w.Cleanup(next.host.Close)
	next.repo, next.home = must(next.host.CreateRepo(w.Context(), options))(w), w.TempDir()
	return &next
}

func (w *world) withFiles(more files) *world {
	w.Helper()
	return w.withRepo(githost.RepoOptions{Files: starter(more)})
}

// with returns the world with more variables set.
func (w *world) with(env ...string) *world {
	next := *w
	next.env = slices.Concat(w.env, env)
	return &next
}

func (w *world) withToken(grant githost.Grant) *world {
	return w.with("GITHUB_TOKEN=" + w.host.NewToken(grant))
}

// as returns the world as a user sees it who has only the given RBAC objects, in which the user is USER.
func (w *world) as(user, rbac string) *world {
	w.Helper()
	if rbac != "" {
		w.apply(strings.ReplaceAll(rbac, "USER", user))
	}
	return w.with("KUBECONFIG=" + must(w.cluster.UserKubeconfig(user))(w))
}

// environment holds nothing of the user's own: no kubeconfig, no token, and no gh on the PATH.
func (w *world) environment() []string {
	own := []string{"HOME=" + w.home, "TMPDIR=" + w.home, "PATH=" + filepath.Join(w.home, "bin")}
	if _, isTest := w.TB.(*testing.T); isTest {
		own = append(own, "GOGC=800") // several hundred runs share two cores; a benchmark gets no such help
	}
	return slices.Concat(own, lab.Env(w.cluster, w.host), w.env)
}

// step is one step of a story. A failed step ends the story, since the next builds on it.
func (w *world) step(name string, do func(w *world)) {
	w.Helper()
	if !w.try(name, do) {
		w.FailNow()
	}
}

// try is a step that the next does not depend on.
func (w *world) try(name string, do func(w *world)) bool {
	w.Helper()
	return w.TB.(*testing.T).Run(name, func(t *testing.T) {
		next := *w
		next.TB = t
		do(&next)
	})
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) expect(holds bool, format string, args ...any) {
	w.Helper()
	if !holds {
		w.Fatalf("expected "+format, args...)
	}
}

// await waits for something that the cluster does by itself.
func (w *world) await(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(100 * time.Millisecond) {
		w.expect(time.Now().Before(deadline), "%s, and waited in vain", what)
	}
}

// write saves a file on the workstation, and returns its path.
func (w *world) write(name, content string) string {
	w.Helper()
	file := filepath.Join(w.home, name)
	w.check(os.MkdirAll(filepath.Dir(file), 0o700))
	w.check(os.WriteFile(file, []byte(content), 0o700))
	return file
}

func (w *world) branch() string { return must(w.repo.DefaultBranch(w.Context()))(w) }
func (w *world) files() files   { return must(w.repo.Files(w.Context(), w.branch()))(w) }
func (w *world) head() string   { return must(w.repo.Head(w.Context(), w.branch()))(w) }

func (w *world) log() []githost.Commit { return must(w.repo.Log(w.Context(), w.branch()))(w) }
func (w *world) keys() []githost.Key   { return must(w.repo.Keys(w.Context()))(w) }

func (w *world) commit(content files, remove ...string) {
	w.Helper()
	must(w.repo.Commit(w.Context(), w.branch(), githost.Change{Message: "Change the fleet", Files: content, Delete: remove}))(w)
}

// edit replaces text in a file of the repository.
func (w *world) edit(file, old, replacement string) {
	w.Helper()
	content := w.files()[file]
	w.expect(strings.Contains(content, old), "%s to hold %q", file, old)
	w.commit(files{file: strings.Replace(content, old, replacement, 1)})
}

func (w *world) revokeKeys() {
	w.Helper()
	for _, key := range w.keys() {
		w.check(w.repo.DeleteKey(w.Context(), key.ID))
	}
}

func (w *world) read(name string) string {
	w.Helper()
	return string(must(os.ReadFile(filepath.Join(w.home, name)))(w))
}
