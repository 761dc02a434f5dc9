package lab_test

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// TestLab starts the one lab that its subtests share.
func TestLab(t *testing.T) {
	l, err := lab.Start(t.Context(), os.Stderr)
	check(t, err)
	t.Cleanup(l.Close)
	for name, test := range map[string]func(*testing.T, *lab.Lab){
		"flux bootstrap": testFluxBootstrap,
		"cluster":        testCluster,
		"tokens":         testTokens,
		"repositories":   testRepositories,
		"deploy keys":    testDeployKeys,
		"releases":       testReleases,
		"Apps":           testApps,

		"GitHub's contract":     provider(config.GitHub).testContract,
		"Gitea's contract":      provider(config.Gitea).testContract,
		"GitLab's contract":     provider(config.GitLab).testContract,
		"GitLab's own features": testGitLabOnly,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, l)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func newCluster(t *testing.T, l *lab.Lab, options cluster.Options) *cluster.Cluster {
	t.Helper()
	start := time.Now()
	c, err := l.NewCluster(t.Context(), options)
	check(t, err)
	t.Logf("the cluster started in %s", time.Since(start).Round(time.Millisecond))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs(15))
		}
		c.Close()
	})
	return c
}

// newRepo returns a new host and its private repository, which holds a README.
func newRepo(t *testing.T, l *lab.Lab) (*githost.Host, *githost.Repo) {
	t.Helper()
	host, err := l.NewHost()
	check(t, err)
	t.Cleanup(host.Close)
	repo, err := host.CreateRepo(t.Context(), githost.RepoOptions{Files: map[string]string{"README.md": "# fleet\n"}})
	check(t, err)
	return host, repo
}

// run runs a program with env and none of the user's settings, and returns all that it printed.
func run(t *testing.T, env []string, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append([]string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "KUBECONFIG=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func mustRun(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	out, err := run(t, env, program, args...)
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return out
}

// eventually waits until condition returns nil.
func eventually(t *testing.T, what string, condition func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		err := condition()
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			t.Fatalf("waiting until %s: %v", what, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
