package chart

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/fluxcd/pkg/version"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// ErrNotCached marks a chart that is not in the Cache, when that may not use the network.
var ErrNotCached = errors.New("is not in the cache")

// Cache keeps the charts of HelmRepositories and OCIRepositories in a folder. It is safe for concurrent use.
// Its charts are not verified, so nothing is installed from it.
type Cache struct {
	// Dir is empty if there is no such folder. What is fetched is then kept in memory.
	Dir string
	// Fetch lets it download a chart that it lacks, or whose version may have moved.
	Fetch    bool
	Progress finding.Progress

	// Each index and each chart is downloaded once in a run.
	indexes  once[repositoryIndex]
	archives once[packaged]
}

// packaged is a chart's archive. Digest is that of its artifact, if it is from a registry.
type packaged struct {
	Archive []byte
	Digest  string
}

// remote loads the chart of a HelmRepository or an OCIRepository, and also returns its digest.
func (c *Client) remote(ctx context.Context, o Origin) (*helmchart.Chart, string, error) {
	fetch := func() (packaged, error) {
		if o.Artifact != nil {
			return c.pull(ctx, o)
		}
		return c.fromRepository(ctx, o)
	}
	if c.Cache != nil {
		download := fetch
		fetch = func() (packaged, error) { return c.Cache.get(o, download) }
	}
	p, err := fetch()
	if err != nil {
		return nil, "", err
	}
	chart, err := loader.LoadArchive(bytes.NewReader(p.Archive))
	return chart, p.Digest, err
}

func (c *Cache) get(o Origin, download func() (packaged, error)) (packaged, error) {
	name := fmt.Sprintf("%x",
		sha256.Sum256(fmt.Appendf(nil, "%q %q %q %+v %q", o.URL, o.Chart, o.Version, o.Artifact, o.MediaType)))
	file := filepath.Join(c.Dir, name)
	var stored packaged
	var found bool
	if c.Dir != "" {
		stored, found = read(file)
	}
	switch {
	case found && (!c.Fetch || o.isPinned()):
		return stored, nil
	case !c.Fetch:
		return packaged{}, fmt.Errorf("%s %w", o, ErrNotCached)
	}
	return c.archives.get(name, func() (packaged, error) {
		c.Progress.Startf("fetching %s", o)
		p, err := download()
		switch {
		case err == nil && c.Dir != "":
			return p, write(file, p)
		case found && errors.Is(err, ErrUnreachable):
			return stored, nil
		case err != nil && o.Access.Private && !errors.Is(err, ErrUnreachable): // many hosts answer 404 to a stranger
			return p, fmt.Errorf("%s needs a credential: %w", o, ErrDenied)
		}
		return p, err
	})
}

// isPinned reports whether an origin names one version, and so will not select a newer chart.
func (o Origin) isPinned() bool {
	tag := o.Version
	if ref := o.Artifact; ref != nil && ref.Digest != "" {
		return true
	} else if ref != nil && ref.SemVer == "" {
		tag = ref.Tag
	}
	_, err := version.ParseVersion(tag)
	return err == nil
}

// read takes a damaged file for a missing one, so that the next download replaces it.
func read(file string) (p packaged, found bool) {
	content, err := os.ReadFile(file)
	return p, err == nil && gob.NewDecoder(bytes.NewReader(content)).Decode(&p) == nil
}

// ErrCache marks a failure to write the Cache. It says nothing about the chart.
var ErrCache = errors.New("the cache of charts cannot be written")

// write renames a whole file into place, since other runs may share the folder.
func write(file string, p packaged) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return fmt.Errorf("%w: %w", ErrCache, err)
	}
	part, err := os.CreateTemp(filepath.Dir(file), "part-")
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCache, err)
	}
	if err = errors.Join(gob.NewEncoder(part).Encode(p), part.Close()); err == nil {
		err = os.Rename(part.Name(), file)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCache, errors.Join(err, os.Remove(part.Name())))
	}
	return nil
}

// once computes the value of each key one time, also when several goroutines ask for it.
type once[T any] struct{ values sync.Map }

func (o *once[T]) get(key string, compute func() (T, error)) (T, error) {
	value, _ := o.values.LoadOrStore(key, sync.OnceValues(compute))
	return value.(func() (T, error))()
}
