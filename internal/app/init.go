package app

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// Init writes a commented config from the flags, and from the running install if there is one.
func (a *App) Init(ctx context.Context, file string) error {
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return config.Errorf("%s exists; remove it, or name another file", file)
	}
	f, err := a.gather(ctx, facts.Request{SyncOnly: true, Fallback: facts.Origin()})
	if err != nil {
		return err
	}
	cfg, err := plan.Describe(f)
	if err != nil {
		return err
	}
	switch {
	case f.Cluster.Err != nil:
		a.progress().Notef("no cluster was read: %v", f.Cluster.Err)
	case f.Install.Root != nil && f.Repo.Head.Err != nil:
		a.progress().Notef("the repository could not be read, so the config leaves the controllers as they are installed: %v", f.Repo.Head.Err)
	}

	if secret.Redact(cfg.Manifests) != cfg.Manifests {
		cfg.Manifests = ""
		a.progress().Notef("the mirror's URL holds a password, so it is left out; keep it in FLUXSTRAP_MANIFESTS")
	}
	// A config's paths are relative to its own folder.
	for _, path := range []*string{&cfg.CAFile, &cfg.Manifests} {
		if *path != "" && filepath.Dir(file) != "." && !strings.Contains(*path, "://") {
			if *path, err = filepath.Abs(*path); err != nil {
				return err
			}
		}
	}
	text, err := cfg.Marshal()
	if err != nil {
		return err
	}
	if err := os.WriteFile(file, text, 0o644); err != nil {
		return err
	}
	a.Out.Conclude("Wrote %s. See what it would do with: fluxstrap install -f %s --dry-run", file, file)
	return nil
}
