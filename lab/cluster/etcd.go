package cluster

import (
	"context"
	"net/http"
	"path/filepath"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
)

// Etcd is one etcd server. Any number of clusters share it, each under a prefix of its own.
type Etcd struct {
	url     string
	process *process.Process
}

// StartEtcd runs etcd with its data and log in dir.
func StartEtcd(ctx context.Context, program, dir string) (*Etcd, error) {
	e := &Etcd{}
	prepare := func() (process.Spec, error) {
		ports, err := loopback.FreePorts(2)
		if err != nil {
			return process.Spec{}, err
		}
		e.url = "http://" + loopback.Addr(ports[0])
		peer := "http://" + loopback.Addr(ports[1])
		return process.Spec{Path: program, Log: filepath.Join(dir, "etcd.log"), Env: []string{lazyGC}, Args: []string{
			"--data-dir=" + filepath.Join(dir, "etcd"),
			"--listen-client-urls=" + e.url, "--advertise-client-urls=" + e.url,
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
			"--unsafe-no-fsync",
			"--log-level=warn",
			// Nothing is compacted, and a long test run makes hundreds of clusters.
			"--quota-backend-bytes=8589934592",
		}}, nil
	}
	var err error
	e.process, err = process.Serve(ctx, prepare, func(ctx context.Context) error {
		return loopback.Probe(ctx, http.DefaultClient, e.url+"/readyz")
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}

// Close stops etcd.
func (e *Etcd) Close() { e.process.Kill() }
