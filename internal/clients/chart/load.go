package chart

import (
	"bytes"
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

// maxNesting ends a chain of charts that depend on each other by path.
const maxNesting = 10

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
		chart, err = c.fromFiles(ctx, o, inTree(o.Chart), maxNesting)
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

// fromFiles loads a chart from a folder or an archive in Git, and adds the dependencies that it does not contain.
func (c *Client) fromFiles(ctx context.Context, o Origin, dir string, depth int) (*helmchart.Chart, error) {
	if packaged, err := o.Files.Read(dir); err == nil {
		return loader.LoadArchive(bytes.NewReader(packaged))
	}
	if depth == 0 {
		return nil, fmt.Errorf("the dependencies of %s are nested more than %d deep", dir, maxNesting)
	}
	files, err := chartFiles(o.Files, dir)
	if err != nil {
		return nil, err
	}
	chart, err := loader.LoadFiles(files)
	if err != nil {
		return nil, fmt.Errorf("./%s is not a chart: %w", dir, err)
	}
	wanted := chart.Metadata.Dependencies
	if chart.Lock != nil {
		wanted = chart.Lock.Dependencies
	}
	for _, d := range wanted {
		if slices.ContainsFunc(chart.Dependencies(), func(have *helmchart.Chart) bool { return have.Name() == d.Name }) {
			continue
		}
		var dependency *helmchart.Chart
		if relative, local := strings.CutPrefix(d.Repository, "file://"); local || d.Repository == "" {
			dependency, err = c.fromFiles(ctx, o, inTree(path.Join(dir, relative)), depth-1)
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

// chartFiles reads a folder, without what its .helmignore lists.
func chartFiles(tree Files, dir string) (files []*archive.BufferedFile, err error) {
	folder := fstest.MapFS{}
	for _, name := range tree.Paths() {
		if relative, inside := strings.CutPrefix("/"+name, path.Clean("/"+dir+"/")+"/"); inside || dir == "" {
			content, err := tree.Read(name)
			if err != nil {
				return nil, err
			}
			content = bytes.TrimPrefix(content, []byte("\ufeff"))
			folder[strings.TrimPrefix(relative, "/")] = &fstest.MapFile{Data: content}
		}
	}
	ignoreFile, _ := folder.ReadFile(ignore.HelmIgnore) // a chart need not have one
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
			files = append(files, &archive.BufferedFile{Name: name, Data: folder[name].Data})
		}
		return nil
	})
	return files, err
}
