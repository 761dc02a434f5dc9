package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"

	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/process"
)

// shape is the size of a repository. The zero value holds only a README.
type shape struct{ files, commits int }

// remote is a repository on a host of its own.
type remote struct {
	host *githost.Host
	repo *githost.Repo
	// source is the folder that a large repository is pushed from.
	source string
}

// remote returns a repository that holds no Flux and has no keys.
// A large one is put back to that state, not made again.
func (b *bench) remote(ctx context.Context, s shape) (r *remote, err error) {
	if r := b.remotes[s]; r != nil {
		return r, r.reset(ctx)
	}
	r = &remote{}
	if r.host, err = b.lab.NewHost(); err != nil {
		return nil, err
	}
	if s == (shape{}) {
		r.repo, err = r.host.CreateRepo(ctx, githost.RepoOptions{Files: map[string]string{"README.md": "# fleet\n"}})
		return r, err
	}

	_, _ = fmt.Fprintf(b.log, "  making a repository of %d files and %d commits\n", s.files, s.commits)
	if r.repo, err = r.host.CreateRepo(ctx, githost.RepoOptions{}); err != nil {
		return nil, err
	}
	if r.source, err = os.MkdirTemp(b.lab.Dir, "source-"); err != nil {
		return nil, err
	}
	if err := r.git(ctx, nil, "init", "--bare"); err != nil {
		return nil, err
	}
	if err := r.git(ctx, s.history(), "fast-import"); err != nil {
		return nil, err
	}
	b.remotes[s] = r
	return r, r.reset(ctx)
}

func (r *remote) reset(ctx context.Context) error {
	keys, err := r.repo.Keys(ctx)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := r.repo.DeleteKey(ctx, key.ID); err != nil {
			return err
		}
	}
	helper := "credential.helper=!f() { echo username=git; echo password=" + r.host.Token + "; }; f"
	return r.git(ctx, nil, "-c", helper, "push", "--force", r.repo.HTTPSURL(), "main")
}

// git runs in the source folder, without the user's settings.
func (r *remote) git(ctx context.Context, stdin io.Reader, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdin = r.source, stdin
	cmd.Env = []string{
		"GIT_CONFIG_NOSYSTEM=1", "GIT_SSL_CAINFO=" + r.host.CAFile, "HOME=" + r.source, "PATH=" + os.Getenv("PATH"),
	}
	_, err := process.Output(cmd)
	return err
}

// history returns input for git fast-import. The first commit adds every file, outside
// the cluster's path and twenty to a folder. Each later one changes five in one folder.
func (s shape) history() io.Reader {
	const perFolder, perCommit = 20, 5
	random := rand.New(rand.NewPCG(1, 1))
	var stream bytes.Buffer
	for commit := range s.commits {
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter Someone Else <someone@lab.test> %d +0000\ndata 7\nRelease\n",
			1_700_000_000+600*commit)
		first, count := 0, s.files
		if commit > 0 {
			first, count = perCommit*random.IntN(s.files/perCommit), perCommit
		}
		for file := first; file < first+count; file++ {
			folder := file / perFolder
			content := fmt.Sprintf(deployment, folder, file, random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64())
			fmt.Fprintf(&stream, "M 100644 inline apps/team-%d/app-%d/service-%d.yaml\ndata %d\n%s\n", folder/40, folder, file,
				len(content), content)
		}
	}
	return &stream
}

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: service-%[2]d
  namespace: app-%[1]d
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: service-%[2]d
  template:
    metadata:
      labels:
        app.kubernetes.io/name: service-%[2]d
    spec:
      containers:
        - name: service
          image: registry.lab.test/app-%[1]d/service-%[2]d@sha256:%016[3]x%016[4]x%016[5]x%016[6]x
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
`
