// Command fluxstrap puts Flux CD on a Kubernetes cluster and proves that it works.
package main

import (
	"context"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
)

func main() {
	// Only report prints.
	log.SetOutput(io.Discard) // Helm logs values there
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	// A URL must mean here what it will mean in the cluster.
	// With a HostName in ~/.ssh/config, go-git would even drop its port.
	gitssh.DefaultSSHConfig = nil

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first signal cleans up; a second one ends the process
	// The flux CLI runs a program named flux-strap for `flux strap`.
	plugin := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") == "flux-strap"
	os.Exit(run(ctx, os.Args[1:], report.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Plugin: plugin}))
}
