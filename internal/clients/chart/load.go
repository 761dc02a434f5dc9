package chart

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/chartutil"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"
)

// load returns a release's chart as source-controller would package it, and helm-controller would number it.
func (c *Client) load(ctx context.Context, r Release) (chart *helmchart.Chart, err error) {
	o := r.Origin
	read := func(name string) ([]byte, error) { return fileOf(chart, name) }
	switch {
	case o.Artifact != nil:
		var digest string
		chart, digest, err = c.remote(ctx, o)
		if err != nil || r.Gates.DisableChartDigestTracking {
			return chart, err
		}
		return chart, setBuild(chart, digest[:12])
	case o.Files != nil && o.Verify != nil:
		return nil, notInRegistry(o)
	case o.Files != nil:
		read = o.Files.Read
		chart, err = c.fromFiles(ctx, o, inTree(o.Chart))
	default:
		chart, _, err = c.remote(ctx, o)
	}
	if err != nil || len(o.ValuesFiles) == 0 {
		return chart, err
	}

	defaults := map[string]any{}
	for _, name := range o.ValuesFiles {
		text, err := read(inTree(name))
		if err != nil && o.IgnoreMissingValuesFiles {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("valuesFiles: %s does not exist", name)
		}
		values, err := common.ReadValues(text)
		if err != nil {
			return nil, fmt.Errorf("valuesFiles: %s: %w", name, err)
		}
		defaults = chartutil.MergeMaps(defaults, values)
	}
	if len(defaults) > 0 {
		chart.Values = defaults
	}
	return chart, setBuild(chart, firstGeneration)
}

// firstGeneration is the generation of a new HelmChart, which source-controller adds to a chart that has valuesFiles.
const firstGeneration = "1"

// setBuild sets the build metadata of the chart's version. Many charts put that version in the labels of their pods.
func setBuild(chart *helmchart.Chart, build string) error {
	version, err := semver.NewVersion(chart.Metadata.Version)
	if err != nil {
		return fmt.Errorf("the chart's version: %w", err)
	}
	built, err := version.SetMetadata(build)
	chart.Metadata.Version = built.String()
	return err
}

// addCommit numbers a chart from Git as reconcileStrategy: Revision does.
func addCommit(chart *helmchart.Chart, o Origin, commit string) error {
	if !o.AddsCommit {
		return nil
	}
	build := fmt.Sprintf("%.12s", commit)
	if len(o.ValuesFiles) > 0 {
		build += "." + firstGeneration
	}
	return setBuild(chart, build)
}

func fileOf(chart *helmchart.Chart, name string) ([]byte, error) {
	for _, file := range chart.Raw {
		if file.Name == name {
			return file.Data, nil
		}
	}
	return nil, fs.ErrNotExist
}

// inTree cleans a path so that it cannot lead out of the tree. The top is "".
func inTree(name string) string { return strings.TrimPrefix(path.Clean("/"+name), "/") }

// fromFiles loads a chart from Git, and adds the dependencies that it does not contain, as source-controller does.
func (c *Client) fromFiles(ctx context.Context, o Origin, dir string) (*helmchart.Chart, error) {
	chart, isArchive, err := loadLocal(o.Files, dir)
	if err != nil || isArchive {
		return chart, err
	}
	wanted := chart.Metadata.Dependencies
	if chart.Lock != nil {
		wanted = chart.Lock.Dependencies
	}
	if len(wanted) == len(chart.Dependencies()) { // source-controller then compares no names
		return chart, nil
	}
	for _, d := range wanted {
		if slices.ContainsFunc(chart.Dependencies(), func(have *helmchart.Chart) bool { return have.Name() == d.Name }) {
			continue
		}
		var dependency *helmchart.Chart
		if d.Repository == "" || strings.HasPrefix(d.Repository, "file://") {
			dependency, err = localDependency(o.Files, dir, d)
		} else {
			remote := Origin{URL: d.Repository, Chart: d.Name, Version: d.Version, Access: o.Repositories(d.Repository)}
			dependency, _, err = c.remote(ctx, remote)
		}
		if err != nil {
			return nil, fmt.Errorf("dependency %s: %w", d.Name, err)
		}
		chart.AddDependency(dependency)
	}
	return chart, nil
}

// localDependency does not add the dependencies of a dependency, since source-controller does not.
func localDependency(files Files, dir string, d *helmchart.Dependency) (*helmchart.Chart, error) {
	relative := cmp.Or(strings.TrimPrefix(d.Repository, "file://"), path.Join("charts", d.Name))
	chart, _, err := loadLocal(files, inTree(path.Join(dir, relative)))
	if err != nil {
		return nil, err
	}
	constraint, err := semver.NewConstraint(d.Version)
	if err != nil {
		return nil, fmt.Errorf("its version %q: %w", d.Version, err)
	}
	if version, err := semver.NewVersion(chart.Metadata.Version); err != nil || !constraint.Check(version) {
		return nil, fmt.Errorf("the chart asks for version %s, but %s has %s", d.Version, relative, chart.Metadata.Version)
	}
	return chart, nil
}

// loadLocal loads a folder or an archive.
func loadLocal(tree Files, name string) (chart *helmchart.Chart, isArchive bool, err error) {
	if packaged, err := tree.Read(name); err == nil {
		chart, err = loader.LoadArchive(bytes.NewReader(packaged))
		return chart, true, err
	}
	files, err := chartFiles(tree, name)
	if err != nil {
		return nil, false, err
	}
	if chart, err = loader.LoadFiles(files); err != nil {
		return nil, false, fmt.Errorf("./%s is not a chart: %w", name, err)
	}
	return chart, false, nil
}

// chartFiles reads a folder, without what its .helmignore lists.
func chartFiles(tree Files, dir string) (files []*archive.BufferedFile, err error) {
	folder := fstest.MapFS{}
	for _, name := range tree.Paths() {
		if relative, inside := strings.CutPrefix("/"+name, path.Clean("/"+dir+"/")+"/"); inside || dir == "" {
			folder[strings.TrimPrefix(relative, "/")] = &fstest.MapFile{} // only a file that is needed is read
		}
	}
	read := func(name string) ([]byte, error) {
		content, err := tree.Read(path.Join(dir, name))
		return bytes.TrimPrefix(content, []byte("\ufeff")), err
	}
	var ignoreFile []byte
	if folder[ignore.HelmIgnore] != nil {
		if ignoreFile, err = read(ignore.HelmIgnore); err != nil {
			return nil, err
		}
	}
	rules, err := ignore.Parse(bytes.NewReader(ignoreFile))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path.Join(dir, ignore.HelmIgnore), err)
	}
	rules.AddDefaults()
	err = fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case rules.Ignore(name, info) && entry.IsDir():
			return fs.SkipDir
		case !rules.Ignore(name, info) && !entry.IsDir():
			content, err := read(name)
			files = append(files, &archive.BufferedFile{Name: name, Data: content})
			return err
		}
		return nil
	})
	return files, err
}
