package app

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/observe"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// Init writes a commented config from the flags, and from the running install if there is one.
// With layout it writes a starter repository too.
func (a *App) Init(ctx context.Context, file string, layout bool) error {
	o, err := a.observe(ctx, observe.Request{SyncOnly: true, Fallback: observe.Origin(a.Config.Provider)})
	if err != nil {
		return err
	}
	s := o.State
	if err := a.judge(ctx, preflight.Describable(a.Config, s)); err != nil {
		return err
	}
	cfg, err := plan.Describe(a.Config, s)
	if err != nil {
		return err
	}
	if s.Cluster.Err != nil {
		a.progress().Notef("no cluster was read: %v", s.Cluster.Err)
	}
	if err := s.Repo.Head.Err; err != nil && !s.Target.Repo.IsZero() {
		a.progress().Notef("the repository could not be read, so the config describes no install that it may have: %v", err)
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
	files := gitrepo.Edits{}
	if layout {
		if cfg.Path == "" || cfg.Path == "." {
			return config.Errorf("--layout needs a folder for the cluster: add --path clusters/NAME")
		}
		files = render.Layout{Path: cfg.Path, Namespace: s.Install.Namespace}.Starter()
	}
	if files[file], err = cfg.Marshal(); err != nil {
		return err
	}
	if err := a.writeNew(files, filepath.Join(filepath.Dir(file), config.SchemaFile)); err != nil {
		return err
	}
	a.Out.Conclude("See what it would do with: fluxstrap install -f %s --dry-run", file)
	return nil
}

// writeNew writes all the files, or none if one exists. The schema is nobody's to edit, and is written over.
func (a *App) writeNew(files gitrepo.Edits, schemaFile string) (err error) {
	for _, file := range files.Paths() {
		if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
			return config.Errorf("%s exists, and init overwrites nothing", file)
		}
	}
	if files[schemaFile], err = config.Schema(); err != nil {
		return err
	}
	for _, file := range files.Paths() {
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, files[file], 0o644)); err != nil {
			return err
		}
		a.progress().Changef("wrote %s", file)
	}
	return nil
}
