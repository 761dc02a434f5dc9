package app

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/spf13/pflag"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// clustersIn returns the clusters of an existing config file. With --path, it returns only the one with that path.
func (a *App) clustersIn(file string) (clusters []*config.Config, err error) {
	cfg, err := config.Load(file, &pflag.FlagSet{})
	if err != nil {
		return nil, err
	}
	all := cfg.Fleet
	if all == nil {
		all = []config.Cluster{{Config: cfg}}
	}
	for _, c := range all {
		if a.Config.Path != "" && a.Config.Path != c.Path {
			continue
		}
		if a.Config.AgeKeyFile != "" && c.SOPS == nil {
			return nil, config.Errorf("%s does not use SOPS; add `sops: {}` to it, or leave out --sops-age-key-file", file)
		}
		c.AgeKeyFile = a.Config.AgeKeyFile
		clusters = append(clusters, c.Config)
	}
	return clusters, nil
}

// initLayout writes the given files and the starter of each cluster. After an error it has written nothing.
// It never overwrites a file of the starter, because those belong to the user from the first run on.
func (a *App) initLayout(
	ctx context.Context, o *observe.Observer, configFile string, files gitrepo.Edits, clusters []*config.Config,
) error {
	for _, layer := range render.Layers() {
		if entries, _ := os.ReadDir(layer.Dir); len(entries) > 0 && !exists(layer.Base()) {
			return config.Errorf("%s exists and has no base folder, so a cluster may apply everything in it, "+
				"including new overlays; move its manifests to %s first", layer.Dir, layer.Base())
		}
	}
	for _, cfg := range clusters {
		starter, err := desire.Starter(ctx, cfg, o.State, a.Backend.Server(o).Sources)
		if err != nil {
			return err
		}
		if err := a.addStarter(files, starter); err != nil {
			return err
		}
	}
	if len(files) == 0 {
		a.Out.Conclude("The starter files for %s exist already. Nothing was changed.", configFile)
		return nil
	}
	if err := a.writeFiles(files); err != nil {
		return err
	}
	a.Out.Conclude("Commit and push these files, because Flux reads them from Git. Then run: %s",
		a.installCommand(configFile))
	return nil
}

func (a *App) addStarter(files gitrepo.Edits, starter render.Starter) error {
	own := starter.OwnFiles()
	isTaken := func(file string) bool { return exists(file) || files[file] != nil }
	isFree := func(file string) bool { return !isTaken(file) }
	// An overlay that exists without the cluster's Kustomizations is that of another cluster with the same name.
	taken := slices.IndexFunc(own.Paths(), isTaken)
	if taken >= 0 && slices.ContainsFunc(own.Paths(), isFree) {
		return config.Errorf("%s exists, and init does not overwrite it; choose another --path", own.Paths()[taken])
	}
	for _, set := range []gitrepo.Edits{own, starter.SharedFiles()} {
		for file, content := range set {
			if isFree(file) {
				files[file] = content
			}
		}
	}
	if starter.AgeSecret == "" {
		return nil
	}

	for _, layer := range render.Layers() {
		file := path.Join(starter.Path, layer.Name+".yaml")
		if kept, err := os.ReadFile(file); err == nil && !bytes.Contains(kept, []byte("decryption:")) {
			a.progress().Notef("%s exists and cannot decrypt SOPS files; add this to its spec: "+
				"decryption: {provider: sops, secretRef: {name: %s}}", file, starter.AgeSecret)
		}
	}
	before, err := os.ReadFile(render.SOPSFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if planned := files[render.SOPSFile]; planned != nil { // it has the rule of another cluster of this run
		before = planned
	}
	after, err := starter.WithSOPSRule(before)
	if err != nil {
		return config.Errorf("%w", err)
	}
	if !bytes.Equal(before, after) {
		files[render.SOPSFile] = after
	}
	return nil
}
