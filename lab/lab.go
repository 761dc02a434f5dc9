// Package lab runs real Kubernetes clusters and Git hosts on loopback, with no containers.
//
// Start one Lab for a program or a test binary, and from it as many clusters and hosts as are needed.
package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/release"
	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// Lab is what all clusters and hosts share: the tools, the releases, one etcd and one Gitea.
// It is safe for concurrent use.
type Lab struct {
	Tools *tools.Set
	// Releases holds the Flux releases that every host serves, by version.
	Releases map[string]release.Release
	// Dir is a temporary folder, which Close removes.
	Dir string

	etcd  *cluster.Etcd
	gitea *githost.Gitea

	mu    sync.Mutex
	stops []func()
}

// Start fetches what is not in the cache, with a line to progress for each thing, and starts the shared servers.
// Here and in the methods, the context bounds the start only: things run until Close.
func Start(ctx context.Context, progress io.Writer) (*Lab, error) {
	set, err := tools.Ensure(ctx, progress)
	if err != nil {
		return nil, err
	}
	releases, err := release.Ensure(ctx, set)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "fluxstrap-lab-")
	if err != nil {
		return nil, fmt.Errorf("make the lab's folder: %w", err)
	}
	l := &Lab{Tools: set, Releases: releases, Dir: dir}
	if err := l.startServers(ctx); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Lab) startServers(ctx context.Context) error {
	giteaDir, err := l.folder("gitea")
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if l.etcd, err = cluster.StartEtcd(ctx, l.Tools.Etcd, l.Dir); err == nil {
			l.onClose(l.etcd.Close)
		}
		return err
	})
	group.Go(func() (err error) {
		if l.gitea, err = githost.StartGitea(ctx, l.Tools.Gitea, giteaDir); err == nil {
			l.onClose(l.gitea.Close)
		}
		return err
	})
	return group.Wait()
}

// NewCluster starts a cluster. Close it when done with it, since an idle one still takes CPU time.
func (l *Lab) NewCluster(ctx context.Context, options cluster.Options) (*cluster.Cluster, error) {
	dir, err := l.folder("cluster")
	if err != nil {
		return nil, err
	}
	c, err := cluster.Start(ctx, l.Tools, l.etcd, dir, options)
	if err != nil {
		return nil, err
	}
	l.onClose(c.Close)
	return c, nil
}

// NewHost starts a Git host with no repositories.
func (l *Lab) NewHost() (*githost.Host, error) {
	dir, err := l.folder("host")
	if err != nil {
		return nil, err
	}
	h, err := githost.Start(l.gitea, l.Releases, dir)
	if err != nil {
		return nil, err
	}
	l.onClose(h.Close)
	return h, nil
}

// NewGitLab starts a GitLab host with no projects.
func (l *Lab) NewGitLab() (*githost.GitLab, error) {
	dir, err := l.folder("gitlab")
	if err != nil {
		return nil, err
	}
	g, err := githost.StartGitLab(l.gitea, l.Releases, dir)
	if err != nil {
		return nil, err
	}
	l.onClose(g.Close)
	return g, nil
}

// Close ends everything that the lab started, and removes its folder.
func (l *Lab) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, stop := range slices.Backward(l.stops) {
		stop()
	}
	l.stops = nil
	_ = os.RemoveAll(l.Dir) // What is left lies in the temporary folder.
}

// ToolDirs returns the folders to put on PATH for kubectl and the flux CLI.
func (l *Lab) ToolDirs() []string {
	return []string{filepath.Dir(l.Tools.Kubectl), filepath.Dir(l.Tools.Flux)}
}

// Env returns, as NAME=value, the variables that point fluxstrap at a cluster and a host.
func Env(c *cluster.Cluster, h *githost.Host) []string {
	return []string{
		"KUBECONFIG=" + c.Kubeconfig,
		"GITHUB_TOKEN=" + h.Token,
		"FLUXSTRAP_HOSTNAME=" + h.Hostname,
		"FLUXSTRAP_SSH_HOSTNAME=" + h.SSHHostname,
		"FLUXSTRAP_CA_FILE=" + h.CAFile,
		"FLUXSTRAP_MANIFESTS=" + h.ReleasesURL,
		"FLUXSTRAP_VERSION=" + release.Default,
	}
}

func (l *Lab) folder(name string) (string, error) {
	dir, err := os.MkdirTemp(l.Dir, name+"-")
	if err != nil {
		return "", fmt.Errorf("make a folder for the %s: %w", name, err)
	}
	return dir, nil
}

func (l *Lab) onClose(stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stops = append(l.stops, stop)
}
