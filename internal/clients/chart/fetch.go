package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/version"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/signature"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// indexEntry is one version of a chart in a repository's index.
type indexEntry struct {
	Version string   `json:"version"`
	Created string   `json:"created"`
	URLs    []string `json:"urls"`
}

// repositoryIndex has the versions of each chart in a HelmRepository.
type repositoryIndex struct {
	Entries map[string][]indexEntry `json:"entries"`
}

func (c *Client) readIndex(ctx context.Context, base *url.URL, access Access) (repositoryIndex, error) {
	download := func() (i repositoryIndex, err error) {
		text, err := c.download(ctx, base.JoinPath("index.yaml"), access, true)
		if err == nil && (yaml.Unmarshal(text, &i) != nil || i.Entries == nil) {
			err = fmt.Errorf("%s does not serve the index of a chart repository", printable(base))
		}
		return i, err
	}
	if c.Cache == nil {
		return download()
	}
	return c.Cache.indexes.get(base.String(), download)
}

// fromRepository fetches the newest chart in a range from a HelmRepository of either type.
func (c *Client) fromRepository(ctx context.Context, o Origin) (packaged, error) {
	if strings.HasPrefix(o.URL, ociScheme) {
		return c.pullVersion(ctx, strings.TrimSuffix(o.URL, "/")+"/"+o.Chart, o)
	}
	if o.Verify != nil {
		return packaged{}, notInRegistry(o)
	}
	base, err := url.Parse(o.URL)
	if err != nil {
		return packaged{}, errors.New("the repository's URL is not valid")
	}
	index, err := c.readIndex(ctx, base, o.Access)
	if err != nil {
		return packaged{}, err
	}
	if index.Entries[o.Chart] == nil {
		return packaged{}, fmt.Errorf("%s has no chart %s%s", printable(base), o.Chart,
			config.DidYouMean(o.Chart, slices.Sorted(maps.Keys(index.Entries))))
	}
	chosen, err := selectEntry(index.Entries[o.Chart], o.Version)
	if err != nil {
		return packaged{}, fmt.Errorf("chart %s in %s: %w", o.Chart, printable(base), err)
	}
	address, err := url.Parse(chosen.URLs[0])
	if err != nil {
		return packaged{}, fmt.Errorf("the index of %s has an address for chart %s that is not valid",
			printable(base), o.Chart)
	}
	if !address.IsAbs() {
		address = base.JoinPath("/").ResolveReference(address)
		address.RawQuery = base.RawQuery // it may be a signed token
	}
	if address.Scheme+"://" == ociScheme { // some indexes only point to a registry
		repository, _ := strings.CutSuffix(address.String(), ":"+chosen.Version)
		return c.pullVersion(ctx, repository, Origin{Version: chosen.Version, Access: Access{CA: o.Access.CA}})
	}
	sameHost := address.Scheme == base.Scheme && address.Host == base.Host
	archive, err := c.download(ctx, address, o.Access, sameHost || o.Access.PassCredentials)
	return packaged{Archive: archive}, err
}

// notInRegistry is the error for a spec.verify on a chart that cannot have a signature.
func notInRegistry(o Origin) error {
	return fmt.Errorf("chart %s %w: %w: Flux verifies a chart's signature only in an OCI registry",
		o.Chart, ErrUnverified, signature.ErrPolicy)
}

// selectEntry returns the entry with exactly that version, or else the newest in that range.
func selectEntry(entries []indexEntry, wanted string) (indexEntry, error) {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e indexEntry) bool { return len(e.URLs) == 0 })
	if i := slices.IndexFunc(entries, func(e indexEntry) bool { return e.Version == wanted }); i >= 0 && wanted != "" {
		return entries[i], nil
	}
	// Of versions that differ only in their build metadata, the one that was created last wins.
	slices.SortStableFunc(entries, func(a, b indexEntry) int { return b.createdAt().Compare(a.createdAt()) })
	return highest(entries, wanted, func(e indexEntry) (*semver.Version, error) { return version.ParseVersion(e.Version) })
}

func (e indexEntry) createdAt() time.Time {
	created, _ := time.Parse(time.RFC3339, e.Created) // an entry with no time is the oldest
	return created
}

// highest returns the first item with the highest version in a range. An empty range means any release.
// An item whose version does not parse is ignored.
func highest[T any](items []T, wanted string, versionOf func(T) (*semver.Version, error)) (best T, err error) {
	wanted = cmp.Or(wanted, "*")
	allowed, err := semver.NewConstraint(wanted)
	if err != nil {
		return best, fmt.Errorf("%q is not a version or a range", wanted)
	}
	var top *semver.Version
	for _, item := range items {
		candidate, err := versionOf(item)
		if err == nil && allowed.Check(candidate) && (top == nil || candidate.GreaterThan(top)) {
			best, top = item, candidate
		}
	}
	if top == nil {
		return best, fmt.Errorf("none of its %d versions matches %s", len(items), wanted)
	}
	return best, nil
}
