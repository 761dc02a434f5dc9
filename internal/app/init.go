package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

// Init writes a commented config from the flags, and from the running install if there is one.
// With layout it writes a starter repository too. If the config exists already, the starter is for its clusters.
func (a *App) Init(ctx context.Context, named string, layout bool) error {
	var present string
	if named == "" {
		var err error
		present, err = config.DefaultIn(".")
		if err != nil {
			return err
		}
	}
	o, err := a.observe(ctx, observe.Request{SyncOnly: true, Fallback: observe.Origin(a.Config.Provider)})
	if err != nil {
		return err
	}
	file := cmp.Or(named, present, config.DefaultFile)
	if layout && exists(file) {
		clusters, err := a.clustersIn(file)
		switch {
		case err != nil:
			return err
		case clusters != nil:
			return a.initLayout(ctx, o, file, gitrepo.Edits{}, clusters)
		case named == "": // a second cluster
			file = "fluxstrap-" + render.Starter{Layout: render.Layout{Path: a.Config.Path}}.Overlay() + ".yaml"
		}
	}
	if exists(file) {
		return config.Errorf("%s exists, and init does not overwrite it; name another file: fluxstrap init FILE", file)
	}

	cfg, err := a.describe(ctx, o, file)
	if err != nil {
		return err
	}
	files := gitrepo.Edits{}
	files[file], err = cfg.Marshal()
	if err != nil {
		return err
	}
	if lines := desire.SuggestPrerequisites(ctx, cfg, o.State, a.Backend.Server(o).Sources); lines != nil {
		const why = "If the nodes have no network until Flux installs it, remove the # from these lines."
		files[file] = fmt.Appendf(files[file], "\n# %s\n# %s\n", why, strings.Join(lines, "\n# "))
		a.progress().Notef("the repository has a network plugin, so %s suggests prerequisites in a comment", file)
	}
	// Nobody edits the schema, so it is overwritten.
	files[filepath.Join(filepath.Dir(file), config.SchemaFile)], err = config.Schema()
	if err != nil {
		return err
	}
	if layout {
		return a.initLayout(ctx, o, file, files, []*config.Config{cfg})
	}
	if err := a.writeFiles(files); err != nil {
		return err
	}
	a.Out.Conclude("To see the plan, run: %s --dry-run", a.installCommand(file))
	return nil
}

// describe returns the config to write to a file.
func (a *App) describe(ctx context.Context, o *observe.Observer, file string) (*config.Config, error) {
	s := o.State
	if err := a.judge(ctx, preflight.Describable(a.Config, s)); err != nil {
		return nil, err
	}
	cfg, err := desire.Describe(a.Config, s)
	if err != nil {
		return nil, err
	}
	if s.Cluster.Err != nil {
		a.progress().Notef("the cluster could not be read, so the config does not describe it: %v", s.Cluster.Err)
	}
	if err := s.Repo.Head.Err; err != nil && !s.Target.Repo.IsZero() {
		a.progress().Notef("the repository could not be read, so the config does not describe an install in it: %v", err)
	}
	if cfg.AgeKeyFile != "" {
		cfg.SOPS = cmp.Or(cfg.SOPS, &config.SOPS{})
	}
	if secret.Redact(cfg.Manifests) != cfg.Manifests {
		cfg.Manifests = ""
		a.progress().Notef("the mirror's URL contains a password, so it is left out; set FLUXSTRAP_MANIFESTS instead")
	}
	// The paths in a config are relative to its own folder.
	for _, path := range []*string{&cfg.CAFile, &cfg.Manifests} {
		if *path != "" && filepath.Dir(file) != "." && !strings.Contains(*path, "://") {
			*path, err = filepath.Abs(*path)
			if err != nil {
				return nil, err
			}
		}
	}
	return cfg, nil
}

func (a *App) installCommand(file string) string {
	if a.Config.AgeKeyFile != "" {
		return "fluxstrap install -f " + file + " --sops-age-key-file " + a.Config.AgeKeyFile
	}
	return "fluxstrap install -f " + file
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return !errors.Is(err, fs.ErrNotExist)
}

func (a *App) writeFiles(files gitrepo.Edits) error {
	for _, file := range files.Paths() {
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, files[file], 0o644); err != nil {
			return err
		}
		a.progress().Changef("wrote %s", file)
	}
	return nil
}
