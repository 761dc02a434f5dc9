// Command lab starts a cluster and a Git host to try fluxstrap on by hand, and keeps them up until Ctrl-C.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

func main() {
	small := flag.Bool("small", false, "use a node with 1 CPU, of which system pods have requested 750m")
	envFile := flag.String("env-file", "",
		"write the export lines to this `file` (default: one in the lab's temporary folder)")
	pace := flag.Bool("pace", false, "start and stop pods as slowly as a real node, and run the real helm-controller")
	platform := flag.String("platform", "", fmt.Sprintf("imitate a `platform`, one of %s", cluster.Platforms()))
	flag.Parse()

	options := cluster.Options{Platform: cluster.Platform(*platform)}
	if *small {
		options.Nodes = []cluster.Node{cluster.SmallBusyNode()}
	}
	if *pace {
		options.Pace = cluster.RealPace()
	}
	if err := run(options, *envFile); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(options cluster.Options, envFile string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	l, err := lab.Start(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()

	c, err := l.NewCluster(ctx, options)
	if err != nil {
		return err
	}
	host, err := l.NewHost()
	if err != nil {
		return err
	}
	repo, err := host.CreateRepo(ctx,
		githost.RepoOptions{Name: "fleet", Files: map[string]string{"README.md": "# fleet\n"}})
	if err != nil {
		return err
	}

	if envFile == "" {
		envFile = filepath.Join(l.Dir, "env.sh")
	}
	if envFile, err = filepath.Abs(envFile); err != nil {
		return fmt.Errorf("place the export lines: %w", err)
	}
	lines := exports(lab.Env(c, host), l.ToolDirs())
	if err := os.WriteFile(envFile, []byte(lines), 0o600); err != nil {
		return fmt.Errorf("write the export lines: %w", err)
	}
	defer func() { _ = os.Remove(envFile) }() // Its values are worthless from here on.

	fmt.Printf("The lab is up, with the private repository %s. In another shell:\n\n%s\n", repo.FullName(), lines)
	fmt.Printf("or, for the same:\n\n. %s\n\nTo clone the repository:\n\n%s\n\nCtrl-C ends the lab.\n", quote(envFile),
		cloneCommand(host, repo))
	<-ctx.Done()
	return nil
}

func exports(env, toolDirs []string) string {
	var lines strings.Builder
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&lines, "export %s=%s\n", name, quote(value))
	}
	fmt.Fprintf(&lines, "export PATH=%s:\"$PATH\"\n", quote(strings.Join(toolDirs, ":")))
	return lines.String()
}

// cloneCommand keeps the CA and the token in the clone's own settings, so that origin is a plain URL and a push works.
// GIT_SSL_CAINFO would beat those settings if the user's shell had it.
func cloneCommand(host *githost.Host, repo *githost.Repo) string {
	helper := "!f() { echo username=git; echo password=" + host.Token + "; }; f"
	return fmt.Sprintf("unset GIT_SSL_CAINFO; git clone -c http.sslCAInfo=%s -c credential.helper= -c "+
		"credential.helper=%s %s",
		quote(host.CAFile), quote(helper), repo.HTTPSURL())
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
